"""Our sampler as a PyG loader, which needs neither pyg-lib nor torch-sparse."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.loader import NodeLoader
from torch_geometric.sampler import BaseSampler, NodeSamplerInput, SamplerOutput

from jat.graph.by_target import by_target
from jat.runtime.compiled import read_only
from jat.sampling.builtin import sample_hop


class NeighborLoader(NodeLoader):
    """Batches as PyG's `NeighborLoader` makes them by default, for a `Data` with an `edge_index`.

    Hop k draws `num_neighbors[k]` incoming edges of each new node without replacement; -1 takes them all. A batch has
    its `batch_size` input nodes first, `n_id` and `e_id`, and its share of every node and edge attribute. The draws
    follow `torch.manual_seed`. Further keywords go to `NodeLoader` and `DataLoader`.
    """

    def __init__(self, data: Data, num_neighbors: Sequence[int], input_nodes: Any = None, **kwargs: Any) -> None:
        if not isinstance(data, Data) or data.edge_index is None:
            raise ValueError("jat.NeighborLoader needs a Data with edge_index; a HeteroData has to_homogeneous()")
        if any(count < -1 for count in num_neighbors):
            raise ValueError(f"num_neighbors are counts, or -1 for all, not {list(num_neighbors)}")
        super().__init__(data, _Sampler(data.edge_index, data.num_nodes or 0, num_neighbors), input_nodes, **kwargs)
        seeds = self.input_data.node
        if len(seeds) and not 0 <= seeds.min() <= seeds.max() < data.num_nodes:
            raise ValueError(f"input_nodes names nodes outside 0 to {data.num_nodes - 1}")


class _Sampler(BaseSampler):
    def __init__(self, edge_index: Tensor, num_nodes: int, fanouts: Sequence[int]) -> None:
        rows = by_target(edge_index.cpu(), num_nodes, num_nodes, self_loops=False)
        self._indptr, self._indices = read_only(rows.indptr.numpy()), read_only(rows.sources.numpy(), np.int32)
        self._columns, self._fanouts, self._places = rows.places, list(fanouts), np.zeros(num_nodes, np.int32)

    def sample_from_nodes(self, index: NodeSamplerInput, **kwargs: Any) -> SamplerOutput:
        nodes, done = np.array(index.node.cpu().numpy(), np.int64), 0
        hops, new_nodes = [np.empty((3, 0), np.int64)], [len(nodes)]
        for fanout, key in zip(self._fanouts, torch.randint(2**31, (len(self._fanouts),)).tolist(), strict=True):
            starts, sources, reached, entries = sample_hop(
                self._indptr, self._indices, nodes, done, fanout, key, self._places
            )
            targets = np.repeat(np.arange(len(nodes)), np.diff(starts))
            hops.append(np.stack([sources, targets, entries])[:, entries < len(self._indices)])  # Without its loops.
            new_nodes.append(len(reached) - len(nodes))
            nodes, done = reached, len(nodes)
        row, col, entries = torch.from_numpy(np.concatenate(hops, 1))
        return SamplerOutput(
            torch.from_numpy(nodes),
            row,
            col,
            self._columns[entries],
            num_sampled_nodes=new_nodes,
            num_sampled_edges=[hop.shape[1] for hop in hops[1:]],
            metadata=(index.input_id, index.time),
        )

    def sample_from_edges(self, index: Any, neg_sampling: Any = None) -> SamplerOutput:
        raise NotImplementedError("this sampler starts from nodes")
