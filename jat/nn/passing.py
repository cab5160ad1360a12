"""Joint attention as a PyG layer, which is what `to_hetero` and the explainers look for."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import MessagePassing

from jat.kernels import library
from jat.kernels.backends import resolve
from jat.kernels.scores import Scores
from jat.nn.attention import JointAttention
from jat.nn.edges import Edges
from jat.nn.pyg_internals import has_message_hooks


class Passing(JointAttention, MessagePassing):
    """Runs the fused kernels, and builds a message for each edge only while something needs to see them."""

    propagate: Any

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, node_dim=0, **options)

    @property
    def builds_messages(self) -> bool:
        return bool(self.explain) or self.aggr not in ("sum", "add") or has_message_hooks(self)

    def attend(self, edges: Edges, scores: Scores, values: Tensor, node_ids: Tensor) -> tuple[Tensor, Tensor]:
        """(sums [T, H, F] of `values` [S, H, F], each entry's weights). Scores and ids have max(S, T) rows."""
        backend, rate = resolve(self.backend, scores.nodes), self.dropout if self.training else 0.0
        key = torch.randint(2**31, (), device="cpu") if rate else torch.zeros((), dtype=torch.int64, device="cpu")
        if backend == "reference":
            weights = library.plain_weigh(scores, edges.indptr, edges.sources, node_ids, key, rate)
        else:
            tensors = [None if score is None else score.float() for score in scores.tensors]
            layout = edges.indptr, edges.sources, node_ids
            weights, _, _ = library.weigh(*tensors, scores.slope, *layout, key, rate, backend)
        if self.builds_messages:
            return self._pass_messages(edges, weights, values), weights
        if backend == "reference":
            return library.plain_aggregate(weights, values, edges.indptr, edges.sources), weights
        return library.aggregate(weights, values.float(), edges.indptr, edges.sources, backend), weights

    def _pass_messages(self, edges: Edges, weights: Tensor, values: Tensor) -> Tensor:
        (pairs, alpha), size = edges.with_weights(weights), (edges.num_sources, edges.num_targets)
        if self.flow == "target_to_source":
            return self.propagate(pairs.flip(0), x=(values, values), alpha=alpha, size=size)
        return self.propagate(pairs, x=(values, None), alpha=alpha, size=size)

    def message(self, x_j: Tensor, alpha: Tensor) -> Tensor:
        return alpha[:, :, None] * x_j
