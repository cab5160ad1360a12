"""A network that applies one joint attention over many hops."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from jat.graph.block import Block, SparseRows
from jat.kernels.backends import select
from jat.kernels.dense import dropout
from jat.nn.attention import JointAttention, glorot_, linear
from jat.nn.network import Network
from jat.runtime.draws import derive


class MultiHop(Network):
    """With Z = X W, alpha the joint attention that Z gives, and D the sizes of the neighbourhoods:

        H = ReLU(sum over k = 0..hops of w_k D^(1/2) alpha^k D^(-1/2) Z + bias),    logits = classifier(H)

    w_k is proportional to `hop_decay`^k and sums to one. Training drops whole rows of Z (`node_dropout`).
    Between hops, inference keeps [alpha^k D^(-1/2) Z | the sum so far | Z's scores] for each node.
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
    ) -> None:
        super().__init__()
        self.depth, self.embedding_layer, self.width = hops, hops - 1, heads * hidden_channels
        self.dropout, self.input_dropout, self.node_dropout = dropout, input_dropout, node_dropout
        total = sum(hop_decay**hop for hop in range(hops + 1))
        self.hop_weights = [hop_decay**hop / total for hop in range(hops + 1)]
        self.lin = nn.Linear(in_channels, self.width, bias=False)
        self.attend = JointAttention(hidden_channels, heads, attention, epsilon, attention_dropout, backend, num_nodes)
        self.bias = nn.Parameter(torch.zeros(self.width))
        self.classifier = nn.Linear(self.width, out_channels)
        self.attend.reset_parameters()
        glorot_(self.lin.weight)
        glorot_(self.classifier.weight)
        nn.init.zeros_(self.classifier.bias)

    def run(self, x: Tensor | SparseRows, blocks: Sequence[Block], c: Sequence[Tensor | None], key: int) -> Tensor:
        nodes, count = blocks[0].node_ids, blocks[-1].num_targets
        z = self.encode(dropout(x, nodes, self.input_dropout * self.training, derive(key, "input")))
        scores = self.attend.score(z)
        scale = blocks[0].size.rsqrt()[:, None]
        spread = z * dropout(scale, nodes, self.node_dropout * self.training, derive(key, "node"))
        total = self.hop_weights[0] * _first(spread, count)
        for hop, block in enumerate(blocks):
            if not hop or block is not blocks[hop - 1]:
                weights = self.attend.weigh(block, _first(scores, block.num_sources), c[hop], derive(key, "edge"))
            spread = self._spread(block, weights, spread)
            total = total.add(_first(spread, count), alpha=self.hop_weights[hop + 1])
        hidden = self._hidden(total, blocks[-1])
        return self.classifier(dropout(hidden, nodes, self.dropout * self.training, derive(key, "hidden")))

    def must_encode(self, sparse: bool) -> bool:
        return True

    def encode(self, x: Tensor | SparseRows) -> Tensor:
        return linear(x, self.lin.weight, self.attend.backend)

    def advance(self, layer: int, rows: Tensor, block: Block, c: Tensor | None, encoded: bool) -> tuple[Tensor, Tensor]:
        count, (_, scores) = block.num_targets, self.attention_inputs(layer, rows, encoded)
        if layer:
            spread, total = rows[:, : self.width], rows[:count, self.width : 2 * self.width]
        else:
            spread = rows * block.size.rsqrt()[:, None]
            total = self.hop_weights[0] * spread[:count]
        spread = self._spread(block, self.attend.weigh(block, scores, c, 0), spread)
        total = total.add(spread, alpha=self.hop_weights[layer + 1])
        if layer < self.depth - 1:
            return torch.cat([spread, total, scores[:count]], dim=1), total
        hidden = self._hidden(total, block)
        return self.classifier(hidden), hidden

    def attention_inputs(self, layer: int, rows: Tensor, encoded: bool) -> tuple[JointAttention, Tensor]:
        return self.attend, rows[:, 2 * self.width :] if layer else self.attend.score(rows)

    def widths(self, layer: int, encoded: bool) -> tuple[int, int]:
        return 3 * self.width, 4 * self.width

    def _spread(self, block: Block, weights: Tensor, rows: Tensor) -> Tensor:
        values = rows.unflatten(1, (self.attend.heads, -1))
        return select(self.attend.backend, rows).aggregate(block, weights, values).flatten(1)

    def _hidden(self, total: Tensor, block: Block) -> Tensor:
        return torch.relu(total * block.size[: len(total), None].sqrt() + self.bias)


def _first(rows: Tensor, count: int) -> Tensor:
    """`rows[:count]`, sparing autograd a copy when that is all of them."""
    return rows if len(rows) == count else rows[:count]
