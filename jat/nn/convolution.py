"""The joint attention layer, as the networks use it."""

from typing import Any, cast

import torch
from torch import Tensor, nn

from jat.graph.block import Block, SparseRows
from jat.kernels.backends import select
from jat.kernels.dense import project_heads, with_thin_product
from jat.kernels.picked import PickedRows
from jat.nn.attention import JointAttention, glorot_, linear
from jat.runtime.keys import Key

# A multiplication in an aggregation waits for memory, and costs about this many in a matrix product.
_SPARSE_COST = 8


class Convolution(JointAttention):
    """`JATConv` on blocks. The pipeline uses this part alone, since importing PyG takes every process seconds."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        heads: int = 1,
        concat: bool = True,
        attention: str = "implicit",
        epsilon: float | str = 0.0,
        backend: str = "auto",
        *,
        dropout: float = 0.0,
        bias: bool = True,
        residual: bool = False,
        num_nodes: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__(out_channels, heads, attention, epsilon, dropout, backend, num_nodes, **options)
        self.in_channels, self.out_channels, self.concat = in_channels, out_channels, concat
        width = heads * out_channels if concat else out_channels
        self.lin = self.new_map(in_channels, heads * out_channels)
        self.res = self.new_map(in_channels, width) if residual else None
        self.bias = nn.Parameter(torch.empty(width)) if bias else None
        self.reset_parameters()

    def new_map(self, in_channels: int, out_channels: int) -> nn.Linear:
        return nn.Linear(in_channels, out_channels, bias=False)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        for layer in self.children():
            if isinstance(layer, nn.Linear):
                glorot_(layer.weight)
            else:
                cast(Any, layer).reset_parameters()

    @property
    def projected_width(self) -> int:
        return self.lin.out_features + (0 if self.res is None else self.res.out_features)

    def project(self, x: Tensor | SparseRows) -> Tensor:
        """[S, projected_width]: all that the layer needs of each node."""
        weight = self.lin.weight if self.res is None else torch.cat([self.lin.weight, self.res.weight])
        return linear(x, weight, self.backend)

    def convolve(
        self, x: Tensor | SparseRows | PickedRows, block: Block, c: Tensor | None, key: Key
    ) -> tuple[Tensor, Tensor]:
        """The targets' output before the bias, and the attention weights, in the cheaper order."""
        sparse = _SPARSE_COST * len(block.sources) * self.heads
        dense = self.in_channels * self.projected_width
        project_first = block.num_sources * dense + sparse * self.out_channels
        aggregate_first = block.num_targets * dense + sparse * self.in_channels < project_first
        if isinstance(x, PickedRows):
            if aggregate_first and self._can_read_in_place():
                return self._aggregate_in_place(x, block, c, key)
            x = x.copy()
        if isinstance(x, Tensor) and aggregate_first:
            return self._aggregate_first(x, block, c, key)
        return self.convolve_projected(self.project(x), block, c, key)

    def convolve_projected(self, rows: Tensor, block: Block, c: Tensor | None, key: Key) -> tuple[Tensor, Tensor]:
        values = rows if self.res is None else rows[:, : self.lin.out_features].contiguous()
        values, node_scores = self.with_scores(values)
        weights = self.weigh(block, node_scores, c, key)
        sums = select(self.backend, values).aggregate(block, weights, values.unflatten(1, (self.heads, -1)))
        out = self._join_heads(sums.flatten(1))
        return out if self.res is None else out + rows[: block.num_targets, self.lin.out_features :], weights

    def with_scores(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """(values, their `score`). Pass the first on to one operation only."""
        if self.att_src is None or self.backend == "reference":
            return values, self.score(values)
        return with_thin_product(values, self.score_vectors())

    def score_inputs(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """(x, `score(W x)`) without W x."""
        if self.att_src is None:
            return x, x.new_zeros(len(x), 2 * self.heads)
        return with_thin_product(x, self._input_vectors())

    def _input_vectors(self) -> Tensor:
        """[2H, in_channels]: W^T a, since a . W x = (W^T a) . x."""
        return self.score_vectors() @ self.lin.weight

    def _aggregate_first(self, x: Tensor, block: Block, c: Tensor | None, key: Key) -> tuple[Tensor, Tensor]:
        values, node_scores = self.score_inputs(x)
        weights = self.weigh(block, node_scores, c, key)
        out = self._project_sums(select(self.backend, x).aggregate(block, weights, values[:, None]))
        return out if self.res is None else out + self.res(x[: block.num_targets]), weights

    def _can_read_in_place(self) -> bool:
        is_plain = self.lin.weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        return is_plain and self.att_src is not None and self.backend in ("auto", "numba")

    def _aggregate_in_place(self, x: PickedRows, block: Block, c: Tensor | None, key: Key) -> tuple[Tensor, Tensor]:
        weights = self.weigh(block, x.product(self._input_vectors()), c, key)
        out = self._project_sums(x.aggregate(block, weights))
        return out if self.res is None else out + self.res(x.copy(block.num_targets)), weights

    def _project_sums(self, sums: Tensor) -> Tensor:
        weight = self.lin.weight.unflatten(0, (self.heads, -1))
        return self._join_heads(project_heads(sums.to(weight.dtype), weight))

    def _join_heads(self, out: Tensor) -> Tensor:
        return out if self.concat or self.heads == 1 else out.unflatten(1, (self.heads, -1)).mean(1)
