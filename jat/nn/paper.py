"""The paper's network."""

from functools import partial
from typing import cast

from torch import Tensor, nn

from jat.kernels.dense import elu_dropout_
from jat.nn.attention import in_type_of
from jat.nn.convolution import Convolution
from jat.nn.network import Network
from jat.nn.steps import BlockStep, Dropout, Hop, Nodes, Rows, Step, embedding
from jat.runtime.keys import subkey


class Paper(Network):
    """`JAT` on blocks."""

    reads_in_place = True
    layer: type[Convolution] = Convolution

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
        self.convs = nn.ModuleList()
        for layer in range(num_layers):
            last = layer == num_layers - 1
            conv = self.layer(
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

    def steps(self) -> list[Step]:
        steps: list[Step] = [Dropout(self.input_dropout, "input")]
        last = len(self.convs) - 1
        for layer in range(last + 1):
            steps.append(Convolve(self._conv(layer), layer))
            steps.append(self._logits if layer == last else partial(self._activate, layer))
            if layer == max(last - 1, 0):
                steps.append(embedding)
        return steps

    def _conv(self, layer: int) -> Convolution:
        return cast(Convolution, self.convs[layer])

    def _activate(self, layer: int, rows: Rows, nodes: Nodes) -> Rows:
        bias, rate = cast(Tensor, self._conv(layer).bias), self.dropout * nodes.training
        return (elu_dropout_(rows[0], bias, nodes.ids, rate, subkey(nodes.key, "hidden", layer)),)

    def _logits(self, rows: Rows, nodes: Nodes) -> Rows:
        return (rows[0] + self._conv(-1).bias,)


class Convolve(BlockStep):
    """A layer without its bias. It projects before or after it aggregates, whichever the block makes cheaper."""

    attention: Convolution

    def __init__(self, conv: Convolution, layer: int) -> None:
        self.attention, self.layer, self.title = conv, layer, f"layer {layer + 1}"
        self.widths = (conv.in_channels,)
        self.floats_a_target = conv.heads * conv.in_channels + conv.projected_width

    def __call__(self, rows: Rows, hop: Hop) -> Rows:
        out, _ = self.attention.convolve(rows[0], hop.block, hop.c, subkey(hop.key, "attention", self.layer))
        return (in_type_of(self.attention.lin.weight, out),)

    def node_scores(self, rows: Rows) -> Tensor:
        return self.attention.score_inputs(rows[0])[1]

    def for_inference(self, sparse: bool) -> list[Step]:
        conv = self.attention
        if sparse or conv.projected_width <= conv.in_channels:
            return [lambda rows, nodes: (conv.project(rows[0]),), _ConvolveProjected(conv, self.layer)]
        return [self]


class _ConvolveProjected(Convolve):
    def __init__(self, conv: Convolution, layer: int) -> None:
        super().__init__(conv, layer)
        self.widths, self.floats_a_target = (conv.projected_width,), conv.projected_width

    def __call__(self, rows: Rows, hop: Hop) -> Rows:
        out, _ = self.attention.convolve_projected(rows[0], hop.block, hop.c, hop.key)
        return (in_type_of(self.attention.lin.weight, out),)

    def node_scores(self, rows: Rows) -> Tensor:
        return self.attention.score(rows[0][:, : self.attention.lin.out_features])
