"""A node's logits with other inputs of its own, or without one of its neighbours."""

from functools import partial
from itertools import islice

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from jat.graph.block import Block, Pattern, SparseRows
from jat.inference.evaluation import Evaluation
from jat.inference.layerwise import Lookup
from jat.nn.network import Network
from jat.nn.steps import Hop, Nodes, Rows, walk
from jat.training.loader import GraphLoader

NOBODY = -1
_ENTRIES_AT_ONCE = 2**20


class Occlusion:
    """On the CPU, for any of `nodes`. Only the node's own path through the layers is computed again.

    Its neighbours keep the hidden rows that they have in the whole graph, so one inference serves all questions.
    What this misses is the echo: the part of a node's inputs that comes back to it through a neighbour.
    """

    def __init__(self, network: Network, loader: GraphLoader, nodes: np.ndarray) -> None:
        evaluation = Evaluation(network, loader, np.unique(nodes))
        self.layerwise, self.loader = evaluation.layerwise, loader
        self._near = loader.tensor(np.sort(loader.graph.neighborhood(np.unique(nodes))))
        lookups = islice(evaluation.lookups(), 1, len(self.layerwise.passes))
        self._rows = [torch.empty(0), *(lookup(self._near) for lookup in lookups)]  # By the pass that reads them.

    def _block(self, node: int) -> Block:
        return self.loader.sampler.block(self.loader.tensor(np.array([node])))

    def _source_rows(self, number: int, block: Block) -> Rows:
        earlier = Lookup(self._rows[number], partial(torch.searchsorted, self._near))
        return self.layerwise.source_rows(number, block, earlier)

    @torch.no_grad()
    def neighbors(self, node: int) -> np.ndarray:
        """Those with the most attention, over all layers and heads, come first."""
        block = self._block(node)
        total = torch.zeros(len(block.sources))
        for number, each in enumerate(self.layerwise.passes):
            if step := each.block_step:
                scores = step.node_scores(self._source_rows(number, block)).contiguous()
                total += step.attention.weigh(block, scores, self.loader.c(block), 0).mean(1)
        return block.node_ids[block.sources[1:]][total[1:].argsort(descending=True, stable=True)].numpy()

    @torch.no_grad()
    def logits(self, node: int, inputs: sparse.csr_array, without: np.ndarray) -> Tensor:
        """[V, K] for the node with each row of `inputs` [V, width], and `without` [V] that neighbour or `NOBODY`."""
        block = self._block(node)
        step = max(1, _ENTRIES_AT_ONCE // len(block.sources))
        parts = (slice(start, start + step) for start in range(0, len(without), step))
        return torch.cat([self._logits(block, inputs[part], torch.from_numpy(without[part])) for part in parts])

    def _logits(self, block: Block, inputs: sparse.csr_array, without: Tensor) -> Tensor:
        copies, count = _copies(block, without), len(without)
        rows: Rows = (_as_sparse_rows(inputs) if self.loader.inputs.is_sparse else torch.from_numpy(inputs.toarray()),)
        for number, each in enumerate(self.layerwise.passes):
            if each.block_step is None:
                rows, _ = walk(each.steps, rows, Nodes(copies.node_ids[:count], copies.size[:count]), [])
                continue
            theirs = self._source_rows(number, block)
            rows = tuple(torch.cat([own, other[1:]]) for own, other in zip(rows, theirs, strict=True))
            hop = Hop(copies, self.loader.c(copies))
            rows, _ = walk(each.steps, rows, Nodes(copies.node_ids, copies.size), [hop])
        return rows[0]


def _copies(block: Block, without: Tensor) -> Block:
    """From one target's block: a copy of that target for each of `without`, all over the same neighbours."""
    count = len(without)
    sources = (block.sources + count - 1).repeat(count, 1)
    sources[:, 0] = torch.arange(count)
    kept = block.node_ids[block.sources] != without[:, None]
    originals = torch.cat([torch.zeros(count, dtype=torch.int64), torch.arange(1, block.num_sources)])
    return Block(
        indptr=torch.nn.functional.pad(kept.sum(1).cumsum(0), (1, 0)),
        sources=sources[kept],
        num_sources=len(originals),
        node_ids=block.node_ids[originals],
        edge_ids=block.edge_ids.expand(count, -1)[kept],
        size=block.size[originals],
        boost=torch.zeros(count),
    )


def _as_sparse_rows(matrix: sparse.csr_array) -> SparseRows:
    indptr, columns = (torch.from_numpy(array.astype(np.int64)) for array in (matrix.indptr, matrix.indices))
    return SparseRows(Pattern(indptr, columns, matrix.shape[1]), torch.from_numpy(matrix.data))
