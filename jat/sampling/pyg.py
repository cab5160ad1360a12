"""pyg-lib's sampler. It draws from torch's generator, so its samples depend on the whole batch."""

import torch
from torch import Tensor

from jat.graph.block import as_tensor
from jat.graph.csr import Graph
from jat.sampling.sampler import Sampler


class PygLibSampler(Sampler):
    def __init__(self, graph: Graph) -> None:
        from pyg_lib.sampler import neighbor_sample

        super().__init__(graph)
        self._neighbor_sample = neighbor_sample
        self._indices = as_tensor(graph.indices).long()

    def _draw(self, targets: Tensor, fanout: int, key: int) -> tuple[Tensor, ...]:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(key)
            rows, sources, node_ids, edge_ids, *_ = self._neighbor_sample(
                self.indptr, self._indices, targets, [fanout], replace=False, return_edge_id=True
            )
        indptr, sources, edge_ids = self._with_self_loops(targets, rows, sources, edge_ids)
        return indptr, sources, node_ids, edge_ids
