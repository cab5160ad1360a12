"""A caller's edges, in any of PyG's forms, sorted for the kernels; and results put back in PyG's order."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.utils import is_sparse, scatter, to_edge_index

from jat.kernels import library


def check_edge_list(edge_index: Tensor) -> None:
    if edge_index.ndim != 2 or edge_index.shape[0] != 2 or edge_index.is_floating_point():
        raise ValueError(f"edge_index must be integers [2, E], not {edge_index.dtype} {list(edge_index.shape)}")


def check_length(name: str, given: Tensor | None, count: int, each: str, width: tuple[int, ...] = ()) -> None:
    if given is not None and given.shape != (count, *width):
        raise ValueError(f"{name} must have one value for each {each}: {[count, *width]}, not {list(given.shape)}")


def edge_list(adjacency: Any) -> tuple[Tensor, Tensor | None, tuple[int | None, int | None]]:
    """(edge_index, an adjacency matrix's values, as much of (sources, targets) as this form knows)"""
    if isinstance(adjacency, EdgeIndex):
        return adjacency.as_tensor(), None, (adjacency.num_rows, adjacency.num_cols)
    if is_sparse(adjacency):
        is_coo = isinstance(adjacency, Tensor) and adjacency.layout == torch.sparse_coo
        entries, values = to_edge_index(adjacency.coalesce() if is_coo else adjacency)
        return entries.flip(0), values, (adjacency.size(1), adjacency.size(0))
    check_edge_list(adjacency)
    return adjacency, None, (None, None)


class Edges:
    """The fields of `ByTarget`, for `edge_index` [2, E] of sources and then targets."""

    def __init__(self, edge_index: Tensor, num_sources: int, num_targets: int, self_loops: bool) -> None:
        self.edge_index, self.self_loops = edge_index.long(), self_loops
        self.num_sources, self.num_targets = num_sources, num_targets
        self.indptr, self.sources, self.places, self.listed = library.by_target(
            edge_index, num_sources, num_targets, self_loops
        )

    def entries(self, of_edges: Tensor, of_loops: Tensor | None = None) -> Tensor:
        """A value for each entry. Without `of_loops`, a self-loop has the value that it was listed with, or zero."""
        if not self.self_loops:
            return of_edges.index_select(0, self.places)
        if of_loops is None:
            of_loops = torch.cat([of_edges, of_edges.new_zeros(1, *of_edges.shape[1:])]).index_select(0, self.listed)
        return torch.cat([of_edges, of_loops]).index_select(0, self.places)

    def filled_loops(self, edge_attr: Tensor, fill_value: float | Tensor | str | None, end: int) -> Tensor:
        """[L, D]: a constant, or a reduction of the other edges that have the node in row `end` of the list."""
        loops, nodes = self.listed.shape[0], self.edge_index[end]
        if isinstance(fill_value, str):
            counts = (self.edge_index[0] != self.edge_index[1]) & (nodes < loops)
            return scatter(edge_attr, torch.where(counts, nodes, loops), 0, loops + 1, fill_value)[:-1]
        if isinstance(fill_value, Tensor):
            return fill_value.to(edge_attr).expand(loops, edge_attr.shape[1])
        return edge_attr.new_full((loops, edge_attr.shape[1]), 1.0 if fill_value is None else fill_value)

    def with_weights(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the edges [2, E'] and their weights, as they were listed and then the new self-loops."""
        nodes = torch.arange(self.listed.shape[0], device=weights.device)
        pairs = torch.cat([self.edge_index, nodes.expand(2, -1)], 1)
        kept = torch.cat([self.edge_index[0] != self.edge_index[1], nodes >= 0])
        weights = torch.zeros_like(weights).index_copy(0, self.places, weights)
        return (pairs[:, kept], weights[kept]) if self.self_loops else (pairs, weights)


def as_adjacency(like: Any, pairs: Tensor, weights: Tensor) -> Any:
    """Attention weights as `GATConv` returns them for a sparse adjacency matrix `like`."""
    shape = like.size(0), like.size(1)
    if not isinstance(like, Tensor):
        return type(like)(row=pairs[1], col=pairs[0], value=weights, sparse_sizes=shape)
    matrix = torch.sparse_coo_tensor(pairs.flip(0), weights, (*shape, weights.shape[1]), check_invariants=False)
    matrix = matrix.coalesce() if like.layout == torch.sparse_coo else matrix.coalesce().to_sparse(layout=like.layout)
    return matrix, matrix.values()
