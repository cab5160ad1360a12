"""The built-in sampler's draws in torch operations, for a graph that lives on a GPU."""

import torch
from torch import Tensor

from jat.graph.block import as_tensor
from jat.graph.csr import Graph
from jat.runtime.draws import draw_tensor
from jat.sampling.sampler import ALL, Sampler


class TorchSampler(Sampler):
    """Waits for the device twice a layer: for the number of edges, and for the number of new nodes."""

    def __init__(self, graph: Graph, device: torch.device) -> None:
        super().__init__(graph, device)
        self.indices = as_tensor(graph.indices).to(device)
        self._order = torch.arange(graph.num_nodes, device=device, dtype=torch.int32)

    def _draw(self, targets: Tensor, fanout: int, key: int) -> tuple[Tensor, ...]:
        firsts = self.indptr[targets]
        degrees = self.indptr[targets + 1] - firsts
        counts = degrees if fanout == ALL else degrees.clamp(max=fanout)
        rows = torch.repeat_interleave(counts)
        offsets = torch.arange(len(rows), device=rows.device) - (counts.cumsum(0) - counts)[rows]
        if fanout > 0:
            offsets = _floyd(targets, degrees.clamp(min=fanout), fanout, key)[rows, offsets].where(
                degrees[rows] > fanout, offsets
            )
        edge_ids = firsts[rows] + offsets

        # Shifting the targets below zero numbers them first, in their own order.
        order = self._order
        order[targets] = torch.arange(-len(targets), 0, device=rows.device, dtype=torch.int32)
        shifted, places = torch.cat([order[targets], order[self.indices[edge_ids]]]).unique(return_inverse=True)
        order[targets] = targets.int()
        indptr, sources, edge_ids = self._with_self_loops(targets, rows, places[len(targets) :], edge_ids)
        return indptr, sources, torch.cat([targets, shifted[len(targets) :].long()]), edge_ids


def _floyd(nodes: Tensor, degrees: Tensor, fanout: int, key: int) -> Tensor:
    """[T, fanout] distinct offsets below each degree."""
    steps = torch.arange(fanout, device=nodes.device)
    lasts = degrees[:, None] - fanout + steps
    chosen = (draw_tensor(draw_tensor(key, nodes)[:, None], steps) * (lasts + 1)) >> 32
    for step in range(1, fanout):
        taken = (chosen[:, :step] == chosen[:, step, None]).any(1)
        chosen[:, step] = torch.where(taken, lasts[:, step], chosen[:, step])
    return chosen
