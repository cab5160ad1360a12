"""The paper's network."""

from collections.abc import Sequence
from typing import cast

from torch import Tensor, nn

from jat.graph.block import Block, SparseRows
from jat.kernels.dense import dropout, elu_dropout_
from jat.nn.attention import JointAttention, fresh_key
from jat.nn.conv import JATConv
from jat.nn.network import Network
from jat.runtime.draws import derive


class JAT(Network):
    """`num_layers` of `JATConv`, with ELU between them and dropout on the input of each.

    Hidden layers concatenate `heads` heads of `hidden_channels`; the last averages `output_heads` heads
    and gives logits. `input_dropout` defaults to `dropout`. `JATConv` explains the other arguments.
    """

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        num_layers: int = 2,
        *,
        heads: int = 8,
        output_heads: int = 1,
        attention: str = "implicit",
        epsilon: float | str = 0.0,
        dropout: float = 0.0,
        input_dropout: float | None = None,
        attention_dropout: float = 0.0,
        residual: bool = False,
        num_nodes: int | None = None,
        backend: str = "auto",
    ) -> None:
        super().__init__()
        self.dropout, self.input_dropout = dropout, dropout if input_dropout is None else input_dropout
        if num_layers < 1:
            raise ValueError(f"num_layers must be at least 1, not {num_layers}")
        if not (0 <= self.dropout < 1 and 0 <= self.input_dropout < 1):
            raise ValueError(f"dropout must be at least 0 and below 1, not {dropout} and {input_dropout}")
        self.depth, self.embedding_layer = num_layers, max(num_layers - 2, 0)
        self.convs = nn.ModuleList()
        for layer in range(num_layers):
            last = layer == num_layers - 1
            conv = JATConv(
                hidden_channels * heads if layer else in_channels,
                out_channels if last else hidden_channels,
                heads=output_heads if last else heads,
                concat=not last,
                attention=attention,
                epsilon=epsilon,
                backend=backend,
                dropout=attention_dropout,
                residual=residual,
                num_nodes=num_nodes,
            )
            self.convs.append(conv)

    def reset_parameters(self) -> None:
        for attention in self.attentions():
            attention.reset_parameters()

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor,
        c: Tensor | None = None,
        *,
        degree: Tensor | None = None,
        n_id: Tensor | None = None,
    ) -> Tensor:
        """Logits [N, out_channels]. The arguments are `JATConv.forward`'s."""
        block, c = self._conv(0).whole_graph(x, edge_index, c, degree, n_id)
        return self.run(x, [block] * self.depth, [c] * self.depth, fresh_key() if self.training else 0)

    def run(self, x: Tensor | SparseRows, blocks: Sequence[Block], c: Sequence[Tensor | None], key: int) -> Tensor:
        out = dropout(x, blocks[0].node_ids, self.input_dropout * self.training, derive(key, "input"))
        for layer, block in enumerate(blocks):
            out, _ = self._conv(layer).convolve(out, block, c[layer], derive(key, "attention", layer))
            out = self._activate(layer, out, block, derive(key, "hidden", layer))
        return out

    def must_encode(self, sparse: bool) -> bool:
        return sparse or self._narrows(0)

    def encode(self, x: Tensor | SparseRows) -> Tensor:
        return self._conv(0).project(x)

    def advance(self, layer: int, rows: Tensor, block: Block, c: Tensor | None, encoded: bool) -> tuple[Tensor, Tensor]:
        conv = self._conv(layer)
        convolve = conv.convolve_projected if self._is_projected(layer, encoded) else conv.convolve
        out = self._activate(layer, convolve(rows, block, c, 0)[0], block, 0)
        narrows = layer + 1 < self.depth and self._narrows(layer + 1)
        return self._conv(layer + 1).project(out) if narrows else out, out

    def attention_inputs(self, layer: int, rows: Tensor, encoded: bool) -> tuple[JointAttention, Tensor]:
        conv = self._conv(layer)
        if self._is_projected(layer, encoded):
            return conv, conv.score(rows[:, : conv.lin.out_features])
        return conv, conv.score_inputs(rows)[1]

    def widths(self, layer: int, encoded: bool) -> tuple[int, int]:
        conv = self._conv(layer)
        if self._is_projected(layer, encoded):
            return conv.projected_width, conv.projected_width
        return conv.in_channels, conv.heads * conv.in_channels + conv.projected_width

    def _conv(self, layer: int) -> JATConv:
        return cast(JATConv, self.convs[layer])

    def _narrows(self, layer: int) -> bool:
        return self._conv(layer).projected_width <= self._conv(layer).in_channels

    def _is_projected(self, layer: int, encoded: bool) -> bool:
        return self._narrows(layer) if layer else encoded

    def _activate(self, layer: int, out: Tensor, block: Block, key: int) -> Tensor:
        bias = cast(Tensor, self._conv(layer).bias)
        if layer == self.depth - 1:
            return out + bias
        return elu_dropout_(out, bias, block.node_ids, self.dropout * self.training, key)
