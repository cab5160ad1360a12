"""Sorting a PyG edge list into rows, in shapes that do not depend on its values."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from jat.runtime.compiled import kernel


class ByTarget(NamedTuple):
    """E edges and L new self-loops. Each of the first L rows starts with its loop.

    The new loops replace those that the edges list, which end up as spare entries after the last row.
    """

    indptr: Tensor  # [T + 1]
    sources: Tensor  # [E + L]
    places: Tensor  # [E + L]: each entry's column in the edge list, or E + i for node i's loop.
    listed: Tensor  # [L]: the first column that lists the node's loop, or E.


def by_target(edge_index: Tensor, num_sources: int, num_targets: int, self_loops: bool) -> ByTarget:
    """A row keeps the edges' order. Raises for a node that does not exist, since the kernels trust their indices."""
    source, target = edge_index.long().contiguous()
    for ends, count in ((source, num_sources), (target, num_targets)):
        if len(ends) and (ends.min() < 0 or ends.max() >= count):
            raise ValueError(f"edge_index names nodes outside 0 to {count - 1}, the rows of x")
    loops = min(num_sources, num_targets) * self_loops
    if edge_index.device.type == "cpu":
        return ByTarget(*map(torch.from_numpy, _count_out(source.numpy(), target.numpy(), num_targets, loops)))
    return sorted_in_torch(source, target, num_targets, loops)


def sorted_in_torch(source: Tensor, target: Tensor, num_targets: int, loops: int) -> ByTarget:
    nodes, columns = (torch.arange(count, device=source.device) for count in (loops, len(source)))
    replaced = (source == target) & (loops > 0)
    rows, order = torch.cat([nodes, target.masked_fill(replaced, num_targets)]).sort(stable=True)
    listed = source.new_full((loops + 1,), len(source)).scatter_reduce_(
        0, target.where(replaced, loops), columns, "amin"
    )
    indptr = torch.searchsorted(rows, torch.arange(num_targets + 1, device=source.device))
    return ByTarget(
        indptr, torch.cat([nodes, source])[order], torch.cat([nodes + len(source), columns])[order], listed[:-1]
    )


@kernel
def _count_out(source: np.ndarray, target: np.ndarray, num_targets: int, loops: int) -> tuple[np.ndarray, ...]:
    edges, starts = len(source), np.zeros(num_targets + 3, np.int64)
    sources, places = np.empty(edges + loops, np.int64), np.empty(edges + loops, np.int64)
    listed = np.empty(loops, np.int64)
    for edge in range(edges):
        starts[2 + (num_targets if loops and source[edge] == target[edge] else target[edge])] += 1
    for row in range(num_targets):
        starts[row + 2] += starts[row + 1] + (row < loops)
    for node in range(loops):
        sources[starts[node + 1]], places[starts[node + 1]], listed[node] = node, edges + node, edges
        starts[node + 1] += 1
    for edge in range(edges):
        row = target[edge]
        if loops and source[edge] == row:
            listed[row], row = min(listed[row], edge), num_targets
        sources[starts[row + 1]], places[starts[row + 1]] = source[edge], edge
        starts[row + 1] += 1
    return starts[:-2], sources, places, listed
