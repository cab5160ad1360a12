"""A network that applies one joint attention over many hops."""

import torch
from torch import Tensor, nn

from jat.kernels.backends import select
from jat.nn.attention import ChannelAttention, JointAttention, glorot_, in_type_of, linear
from jat.nn.network import Network
from jat.nn.steps import BlockStep, Dropout, Hop, Nodes, Rows, Step, embedding
from jat.runtime.keys import subkey


class MultiHop(Network):
    """With Z = X W, alpha the joint attention that Z gives, and D the sizes of the neighbourhoods:

        H = ReLU(sum over k = 0..hops of w_k D^(1/2) alpha^k D^(-1/2) Z + bias),    logits = classifier(H)

    w_k is proportional to `hop_decay`^k and sums to one. Training drops whole rows of Z (`node_dropout`).

    With edge `channels`, attention reads those, and the `own` columns after the first `features` also reach H by a
    linear map of their own: they describe one node's edges, and the hops would blur them.
    """

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        hops: int,
        *,
        heads: int = 1,
        attention: str = "implicit",
        epsilon: float | str = 0.0,
        hop_decay: float = 1.0,
        dropout: float = 0.0,
        input_dropout: float = 0.0,
        node_dropout: float = 0.0,
        attention_dropout: float = 0.0,
        num_nodes: int | None = None,
        backend: str = "auto",
        channels: int = 0,
        features: int | None = None,
        own: int = 0,
    ) -> None:
        super().__init__()
        self.width = heads * hidden_channels
        self.dropout, self.input_dropout, self.node_dropout = dropout, input_dropout, node_dropout
        total = sum(hop_decay**hop for hop in range(hops + 1))
        self.hop_weights = [hop_decay**hop / total for hop in range(hops + 1)]
        self.lin = nn.Linear(in_channels, self.width, bias=False)
        options = epsilon, attention_dropout, backend
        self.attend = (
            ChannelAttention(hidden_channels, heads, channels, *options)
            if channels
            else JointAttention(hidden_channels, heads, attention, *options, num_nodes)
        )
        self.features, self.own = features, nn.Linear(own, self.width, bias=False) if own else None
        self.bias = nn.Parameter(torch.zeros(self.width))
        self.classifier = nn.Linear(self.width, out_channels)
        self.attend.reset_parameters()
        glorot_(self.lin.weight)
        glorot_(self.classifier.weight)
        nn.init.zeros_(self.classifier.bias)

    def steps(self) -> list[Step]:
        return [
            Dropout(self.input_dropout, "input", self.features),
            self._start,
            *(_Spread(self.attend, self.width, weight) for weight in self.hop_weights[1:]),
            self._hidden,
            embedding,
            Dropout(self.dropout, "hidden"),
            lambda rows, nodes: (self.classifier(rows[0]),),
        ]

    def _start(self, rows: Rows, nodes: Nodes) -> Rows:
        z = linear(rows[0], self.lin.weight, self.attend.backend)
        node_scores = self.attend.score(z)
        spread = z * nodes.dropout(nodes.size.rsqrt()[:, None], self.node_dropout, "node")
        total = self.hop_weights[0] * spread
        if self.own is not None:
            before = self.features or 0
            weight = nn.functional.pad(self.own.weight, (before, self.lin.in_features - before - self.own.in_features))
            total = total + linear(rows[0], weight, self.attend.backend) * nodes.size.rsqrt()[:, None]
        return spread, total, node_scores

    def _hidden(self, rows: Rows, nodes: Nodes) -> Rows:
        _, total, _ = rows
        return (in_type_of(self.bias, torch.relu(total * nodes.size[:, None].sqrt() + self.bias)),)


class _Spread(BlockStep):
    """One hop. Its rows are (alpha^k D^(-1/2) Z, the weighted sum so far, Z's scores)."""

    title = "every hop"

    def __init__(self, attention: JointAttention, width: int, hop_weight: float) -> None:
        self.attention, self.hop_weight = attention, hop_weight
        self.widths, self.floats_a_target = (width, width, 2 * attention.heads), 4 * width

    def __call__(self, rows: Rows, hop: Hop) -> Rows:
        spread, total, node_scores = rows
        attention, block = self.attention, hop.block
        if attention not in hop.weights:
            hop.weights[attention] = attention.weigh(block, node_scores, hop.c, subkey(hop.key, "edge"))
        values = spread.unflatten(1, (attention.heads, -1))
        spread = select(attention.backend, spread).aggregate(block, hop.weights[attention], values).flatten(1)
        total = _first(total, block.num_targets).add(spread, alpha=self.hop_weight)
        return spread, total, _first(node_scores, block.num_targets)

    def node_scores(self, rows: Rows) -> Tensor:
        return rows[2]


def _first(rows: Tensor, count: int) -> Tensor:
    """`rows[:count]`, sparing autograd a copy when that is all of them."""
    return rows if len(rows) == count else rows[:count]
