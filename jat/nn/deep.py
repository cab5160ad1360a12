"""Residual blocks of joint attention, in which each head learns what an edge's channels mean."""

from functools import partial
from typing import cast

import torch
from torch import Tensor, nn

from jat.kernels.backends import select
from jat.kernels.dense import dropout_add, gelu_dropout, normalize, project, with_first_rows, with_thin_product
from jat.nn.attention import ChannelAttention, in_type_of, linear
from jat.nn.network import Network
from jat.nn.steps import BlockStep, Dropout, Hop, Nodes, Rows, Step, embedding
from jat.runtime.keys import subkey


class Deep(Network):
    """h = dropout(GELU(W x + b)), then `num_blocks` of `ResidualBlock`, then logits = linear(LayerNorm(h)).

    Its c is [E, `channels`], as `jat.structure.channels` makes them; with no channels it reads none. The
    LayerNorms have no weights of their own, since a linear map follows each. `input_dropout` acts on the first
    `features` columns: dropping structure or labels would only make training unlike prediction.
    """

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        num_blocks: int = 3,
        *,
        channels: int,
        heads: int = 4,
        dropout: float = 0.0,
        input_dropout: float = 0.0,
        features: int | None = None,
        backend: str = "auto",
    ) -> None:
        super().__init__()
        self.dropout, self.input_dropout, self.features = dropout, input_dropout, features
        self.backend = backend
        self.fuses_bfloat16 = backend != "reference"
        self.lin = nn.Linear(in_channels, heads * hidden_channels)
        self.blocks = nn.ModuleList(ResidualBlock(hidden_channels, heads, channels, backend) for _ in range(num_blocks))
        self.classifier = nn.Linear(heads * hidden_channels, out_channels)

    def steps(self) -> list[Step]:
        blocks = [_Attend(cast(ResidualBlock, block), number) for number, block in enumerate(self.blocks)]
        steps: list[Step] = [Dropout(self.input_dropout, "input", self.features), self._start]
        for step in blocks:
            steps += [step, partial(step.attention.finish, step.number, self.dropout)]
        return [*steps, _normalized, embedding, self._classify]

    def _start(self, rows: Rows, nodes: Nodes) -> Rows:
        projected = linear(rows[0], self.lin.weight, self.backend)
        if nodes.bfloat16:  # Each later kernel writes the type that it reads.
            projected = projected.bfloat16()
        rate = self.dropout * nodes.training
        return (gelu_dropout(projected, self.lin.bias, nodes.ids, rate, subkey(nodes.key, "start")),)

    def _classify(self, rows: Rows, nodes: Nodes) -> Rows:
        return (self.classifier(in_type_of(self.classifier.weight, rows[0])),)


def _normalized(rows: Rows, nodes: Nodes) -> Rows:
    return (normalize(rows[0]),)


class ResidualBlock(ChannelAttention):
    """With z = W LayerNorm(h), and for each head:

    alpha_ij = softmax over j of LeakyReLU(a_src . z_j + a_dst . z_i) + 3 w . c_ij,    m_i = sum of alpha_ij z_j
    h_i + dropout(linear(dropout(GELU(linear([z_i, m_i])))))
    """

    def __init__(self, hidden_channels: int, heads: int, channels: int, backend: str) -> None:
        super().__init__(hidden_channels, heads, channels, 0.0, 0.0, backend)
        self.width = heads * hidden_channels
        self.lin = nn.Linear(self.width, self.width, bias=False)
        self.inner, self.outer = nn.Linear(2 * self.width, self.width), nn.Linear(self.width, self.width)
        ChannelAttention.reset_parameters(self)

    def project(self, h: Tensor) -> tuple[Tensor, Tensor]:
        """(z, its `score`)"""
        return with_thin_product(project(normalize(h), self.lin.weight), self.score_vectors())

    def finish(self, number: int, dropout: float, rows: Rows, nodes: Nodes) -> Rows:
        """From (h, [z, m]) to the next h."""
        (h, joined), rate = rows, dropout * nodes.training
        inner = project(joined, self.inner.weight)
        inner = gelu_dropout(inner, self.inner.bias, nodes.ids, rate, subkey(nodes.key, "inner", number))
        outer = project(inner, self.outer.weight)
        return (dropout_add(outer, self.outer.bias, h, nodes.ids, rate, subkey(nodes.key, "outer", number)),)


class _Attend(BlockStep):
    """From the sources' (h,) to the targets' (h, [z, m])."""

    attention: ResidualBlock

    def __init__(self, block: ResidualBlock, number: int) -> None:
        self.attention, self.number, self.title = block, number, f"block {number + 1}"
        self.widths, self.floats_a_target = (block.width,), 8 * block.width

    def __call__(self, rows: Rows, hop: Hop) -> Rows:
        h, own = with_first_rows(rows[0], hop.block.num_targets)
        return self._attend(own.clone(), *self.attention.project(h), hop)  # The copy frees the other rows of h.

    def _attend(self, own: Tensor, z: Tensor, node_scores: Tensor, hop: Hop) -> Rows:
        attention, block = self.attention, hop.block
        z, own_z = with_first_rows(z, block.num_targets)
        weights = attention.weigh(block, node_scores, hop.c, hop.key)
        sums = select(attention.backend, z).aggregate(block, weights, z.unflatten(1, (attention.heads, -1)))
        return own, torch.cat([own_z, sums.flatten(1).to(z.dtype)], dim=1)

    def node_scores(self, rows: Rows) -> Tensor:
        return self.attention.project(rows[0])[1]

    def for_inference(self, sparse: bool) -> list[Step]:
        block = self.attention
        return [lambda rows, nodes: (rows[0], *block.project(rows[0])), _AttendProjected(block, self.number)]


class _AttendProjected(_Attend):
    """Takes (h, z, z's scores)."""

    of_targets_only = (0,)

    def __init__(self, block: ResidualBlock, number: int) -> None:
        super().__init__(block, number)
        self.widths = (block.width, block.width, 2 * block.heads)

    def __call__(self, rows: Rows, hop: Hop) -> Rows:
        h, z, node_scores = rows
        return self._attend(h[: hop.block.num_targets], z, node_scores, hop)

    def node_scores(self, rows: Rows) -> Tensor:
        return rows[2]
