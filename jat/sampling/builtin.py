"""The compiled sampler. A node's draw depends on the key and the node alone."""

import numpy as np
import torch
from torch import Tensor

from jat.graph.csr import Graph
from jat.runtime.compiled import kernel
from jat.runtime.draws import draw, draw_below
from jat.runtime.simd import prefetch
from jat.sampling.sampler import Sampler

_AHEAD = 64


class BuiltinSampler(Sampler):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self._places = np.zeros(graph.num_nodes, np.int32)

    def _draw(self, targets: Tensor, fanout: int, key: int) -> tuple[Tensor, ...]:
        graph = self.graph
        arrays = sample_hop(graph.indptr, graph.indices, targets.contiguous().numpy(), 0, fanout, key, self._places)
        return tuple(map(torch.from_numpy, arrays))


@kernel
def sample_hop(
    indptr: np.ndarray, indices: np.ndarray, targets: np.ndarray, done: int, fanout: int, key: int, places: np.ndarray
) -> tuple[np.ndarray, ...]:
    """A block's (indptr, sources, node_ids, edge_ids), in which the first `done` targets get only their self-loops.

    `places` [N] must be zero, and is left so. Separate passes let the cache misses overlap.
    """
    starts = np.zeros(len(targets) + 1, np.int64)
    for row, node in enumerate(targets):
        degree = (indptr[node + 1] - indptr[node]) * (row >= done)
        starts[row + 1] = starts[row] + 1 + (degree if fanout < 0 else min(degree, fanout))

    edge_ids = np.empty(starts[-1], np.int64)
    for row, node in enumerate(targets):
        first, degree = indptr[node], (indptr[node + 1] - indptr[node]) * (row >= done)
        edge_ids[starts[row]] = len(indices) + node
        chosen = edge_ids[starts[row] + 1 : starts[row + 1]]
        if len(chosen) == degree:
            for offset in range(degree):
                chosen[offset] = first + offset
            continue
        node_key = draw(key, node)
        for step in range(fanout):  # Floyd's algorithm.
            last = degree - fanout + step
            edge = first + draw_below(node_key, step, last + 1)
            taken = False
            for earlier in range(step):
                taken |= chosen[earlier] == edge
            chosen[step] = first + last if taken else edge

    sources = np.empty(len(edge_ids), np.int64)
    for entry, edge in enumerate(edge_ids):
        prefetch(indices, edge_ids[min(entry + _AHEAD, len(edge_ids) - 1)])
        sources[entry] = indices[np.uint64(edge)] if edge < len(indices) else edge - len(indices)

    node_ids = np.empty(min(len(sources), len(targets) + len(places)) + 1, np.int64)
    count = len(targets)
    for row, node in enumerate(targets):
        node_ids[row], places[node] = node, row + 1
    for entry in range(len(sources)):
        node = sources[entry]
        place = places[np.uint64(node)]
        is_new = int(place == 0)
        node_ids[count] = node
        count += is_new
        place += is_new * count
        places[np.uint64(node)], sources[entry] = place, place - 1
    for node in node_ids[:count]:
        places[np.uint64(node)] = 0
    return starts, sources, node_ids[:count], edge_ids
