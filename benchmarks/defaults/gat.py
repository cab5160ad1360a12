"""PyG's GATConv with residual maps and LayerNorm, which Luo et al. 2024 found to make it strong.

It is trained exactly as our default is, with the same width, batches, optimiser and averaging.
"""

from functools import partial

import torch
from torch import nn
from torch.nn.functional import gelu
from torch_geometric.nn import GATConv

from jat.nn.attention import linear
from jat.nn.network import Network
from jat.nn.steps import BlockStep, Hop, Nodes, Rows, Step


class Gat(Network):
    def __init__(self, features: int, hidden: int, classes: int, layers: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.width, self.dropout = heads * hidden, dropout
        self.lin = nn.Linear(features, self.width, bias=False)
        conv = partial(GATConv, self.width, hidden, heads, add_self_loops=False, residual=True)
        self.convs = nn.ModuleList(conv() for _ in range(layers))
        self.norms = nn.ModuleList(nn.LayerNorm(self.width) for _ in range(layers))
        self.classifier = nn.Linear(self.width, classes)

    def hidden_matrices(self) -> dict[str, torch.Tensor]:
        return {name: p for name, p in self.named_parameters() if name.startswith("convs") and p.ndim == 2}

    def steps(self) -> list[Step]:
        steps: list[Step] = [lambda rows, nodes: (linear(rows[0], self.lin.weight, "auto"),)]
        for layer, conv in enumerate(self.convs):
            steps += [partial(self._drop, layer), _Convolve(conv, self.width), partial(self._activate, layer)]
        return [*steps, partial(self._drop, len(self.convs)), lambda rows, nodes: (self.classifier(rows[0]),)]

    def _drop(self, layer: int, rows: Rows, nodes: Nodes) -> Rows:
        return (nodes.dropout(rows[0], self.dropout, f"layer {layer}"),)

    def _activate(self, layer: int, rows: Rows, nodes: Nodes) -> Rows:
        return (gelu(self.norms[layer](rows[0])),)


class _Convolve(BlockStep):
    def __init__(self, conv: nn.Module, width: int) -> None:
        self.conv, self.widths, self.floats_a_target = conv, (width,), 8 * width

    def __call__(self, rows: Rows, hop: Hop) -> Rows:
        block = hop.block
        return (self.conv((rows[0], rows[0][: block.num_targets]), torch.stack([block.sources, block.targets])),)

    def node_scores(self, rows: Rows) -> torch.Tensor:
        raise NotImplementedError("GATConv keeps its scores to itself")
