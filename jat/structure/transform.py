"""Self-expression as a PyG transform."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.transforms import BaseTransform

from jat.graph.csr import Graph
from jat.structure.channels import edge_channels
from jat.structure.edges import along_edges, graph_of, solve


class AddSelfExpression(BaseTransform):
    """Stores `self_expression`'s result as `c` [E], and each node's number of neighbours as `degree` [N].

    With `channels`, it also stores what `JATBlock` reads: `edge_channels` [E, 6] and `loop_channels` [N, 6],
    standardised on this graph. All kinds of a `HeteroData` are solved as one graph. There `self_loops` is on unless you
    set it, since two kinds have no triangles and so C would be empty.
    """

    def __init__(
        self,
        beta: float = 5.0,
        *,
        tolerance: float = 0.01,
        self_loops: bool | None = None,
        support: str = "neighbors",
        channels: bool = False,
    ) -> None:
        self.beta, self.tolerance, self.self_loops, self.support = beta, tolerance, self_loops, support
        self.channels = channels

    def forward(self, data: Any) -> Any:
        if not data.edge_stores or any("edge_index" not in store for store in data.edge_stores):
            raise ValueError("AddSelfExpression needs edge_index: apply it before ToSparseTensor")
        has_kinds = isinstance(data, HeteroData)
        lists = [store.edge_index for store in data.edge_stores]
        if has_kinds:
            firsts = data.node_offsets
            ends = [[[firsts[source]], [firsts[target]]] for source, _, target in data.edge_types]
            lists = [edges + edges.new_tensor(first) for edges, first in zip(lists, ends, strict=True)]
        edge_index = torch.cat(lists, 1)
        graph = graph_of(edge_index, data.num_nodes)
        self_loops = has_kinds if self.self_loops is None else self.self_loops
        c = solve(graph, self.beta, self.tolerance, self_loops, self.support)
        of_edges = {"c": along_edges(graph, c, edge_index)}
        of_nodes = {"degree": _degrees(graph, edge_index.device)}
        if self.channels:
            channels = edge_channels(graph, c).astype(np.float32)
            of_edges["edge_channels"] = along_edges(graph, channels, edge_index)
            of_nodes["loop_channels"] = torch.tensor(channels[len(graph.indices) :], device=edge_index.device)
        _share_out(of_edges, data.edge_stores, [edges.shape[1] for edges in lists])
        _share_out(of_nodes, data.node_stores, [store.num_nodes for store in data.node_stores])
        return data

    def __repr__(self) -> str:
        """PyG compares this to notice that a data set was processed in another way."""
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"


def _degrees(graph: Graph, device: torch.device) -> Tensor:
    return torch.tensor(graph.degrees(), dtype=torch.int64, device=device)


def _share_out(values: dict[str, Tensor], stores: list[Any], sizes: list[int]) -> None:
    for name, whole in values.items():
        for store, part in zip(stores, whole.split(sizes), strict=True):
            store[name] = part
