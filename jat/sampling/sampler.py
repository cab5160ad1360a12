"""What all samplers share: layers, and the blocks made of them."""

from collections.abc import Sequence

import torch
from torch import Tensor

from jat.graph.block import Block, as_tensor
from jat.graph.csr import Graph
from jat.runtime.draws import derive
from jat.runtime.forks import keep_torch_serial_in_children

ALL = -1


class Sampler:
    """Takes `fanout` neighbours of each target, uniformly and without replacement, and its self-loop.

    `edge_ids` index the array that `jat.structure.rows.align` makes.
    """

    def __init__(self, graph: Graph, device: torch.device | None = None) -> None:
        keep_torch_serial_in_children()
        self.graph = graph
        self.indptr = as_tensor(graph.indptr).to(device)

    def sample(self, seeds: Tensor, fanouts: Sequence[int], key: int) -> list[Block]:
        """Blocks, outermost first, around distinct `seeds`. `fanouts` has the nearest hop first."""
        blocks: list[Block] = []
        for hop, fanout in enumerate(fanouts):
            closed = hop and fanout == fanouts[hop - 1] == ALL and blocks[-1].num_targets == len(seeds)
            blocks.append(blocks[-1] if closed else self.block(seeds, fanout, derive(key, "sample", hop)))
            seeds = blocks[-1].node_ids
        return blocks[::-1]

    def block(self, targets: Tensor, fanout: int = ALL, key: int = 0) -> Block:
        indptr, sources, node_ids, edge_ids = self._draw(targets, fanout, key)
        degrees = self.degrees(node_ids)
        # Each of k neighbours out of d stands for d / k of them in the softmax.
        boost = (degrees[: len(targets)] / (indptr.diff() - 1).clamp(min=1)).clamp(min=1).log()
        return Block(indptr, sources, len(node_ids), node_ids, edge_ids, degrees + 1, boost)

    def degrees(self, nodes: Tensor) -> Tensor:
        return (self.indptr[1:].index_select(0, nodes) - self.indptr.index_select(0, nodes)).float()

    def _draw(self, targets: Tensor, fanout: int, key: int) -> tuple[Tensor, ...]:
        """A block's (indptr, sources, node_ids, edge_ids)."""
        raise NotImplementedError

    def _with_self_loops(self, targets: Tensor, rows: Tensor, sources: Tensor, edge_ids: Tensor) -> tuple[Tensor, ...]:
        """(indptr, sources, edge_ids) from the neighbours' entries, whose `rows` ascend."""
        own = torch.arange(len(targets) + 1, device=targets.device)
        indptr = torch.searchsorted(rows, own) + own
        places = torch.cat([indptr[:-1], torch.arange(len(rows), device=rows.device) + rows + 1])
        entries = torch.cat([own[:-1], sources]), torch.cat([targets + len(self.graph.indices), edge_ids])
        return indptr, *(torch.empty_like(values).scatter_(0, places, values) for values in entries)
