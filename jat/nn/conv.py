"""The joint attention layer."""

import torch
from torch import Tensor, nn

from jat.graph.block import Block, SparseRows
from jat.kernels.backends import select
from jat.kernels.dense import project_heads, with_thin_product
from jat.nn.attention import JointAttention, fresh_key, glorot_, linear
from jat.runtime.keys import Key

# A multiplication in an aggregation waits for memory, and costs about this many in a matrix product.
_SPARSE_COST = 8


class JATConv(JointAttention):
    """One layer of a Graph Joint Attention Network (Eqs. 4 to 10).

        h_i = sum over j in N_i of alpha_ij W x_j  +  epsilon / |N_i| W x_i  +  bias

    N_i is i's neighbours and i itself. With f = softmax(LeakyReLU(a_src . W x_j + a_dst . W x_i)) and
    s = softmax(C_ij), both over N_i, `attention` sets alpha:

        implicit    r f + (1 - r) s, where (r, 1 - r) = softmax(gate)
        explicit    f s, normalised to sum to one
        node-wise   implicit, with `node_gate[i]` added to g_f; needs `num_nodes`
        equal       (f + s) / 2
        structure   s
        feature     f, which is GATConv and loads its weights
        uniform     1 / |N_i|

    `epsilon` is a number, or "learned" for sigmoid(`epsilon_logit`). `dropout` falls on alpha. Heads are
    concatenated, or averaged unless `concat`. `residual` adds a linear map of x_i, as GATConv's does.
    `backend` is "numba" (CPU), "triton" (GPU), "reference" (plain torch) or "auto".
    """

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
    ) -> None:
        super().__init__(out_channels, heads, attention, epsilon, dropout, backend, num_nodes)
        if in_channels < 1:
            raise ValueError(f"in_channels must be the width of x, not {in_channels}")
        self.in_channels, self.out_channels, self.concat = in_channels, out_channels, concat
        width = heads * out_channels if concat else out_channels
        self.lin = nn.Linear(in_channels, heads * out_channels, bias=False)
        self.res = nn.Linear(in_channels, width, bias=False) if residual else None
        self.bias = nn.Parameter(torch.empty(width)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        for layer in self.children():
            glorot_(layer.get_parameter("weight"))

    def extra_repr(self) -> str:
        return f"{self.in_channels}, {self.out_channels}, heads={self.heads}, attention={self.attention!r}"

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor,
        c: Tensor | None = None,
        *,
        degree: Tensor | None = None,
        n_id: Tensor | None = None,
        return_attention_weights: bool | None = False,
    ) -> Tensor | tuple[Tensor, tuple[Tensor, Tensor]]:
        """[N, heads * out_channels], or [N, out_channels] unless `concat`.

        x: [N, in_channels]. edge_index: [2, E], sources then targets. c: [E], C[target, source]. Each node
        gets one self-loop, whose c is 0 unless `edge_index` lists it. On a sampled subgraph, pass `degree`
        [N], the nodes' numbers of neighbours in the whole graph, for epsilon, and `n_id` [N], their
        numbers there, for node-wise attention. `return_attention_weights` adds (edges [2, E'], weights
        [E', heads]): by target, with the self-loops, and with epsilon's term in them.
        """
        block, c = self.whole_graph(x, edge_index, c, degree, n_id)
        key = fresh_key() if self.training and self.dropout else 0
        out, weights = self.convolve(x, block, c, key)
        out = out if self.bias is None else out + self.bias
        out = out if torch.is_autocast_enabled(x.device.type) else out.to(x.dtype)
        return (out, (torch.stack([block.sources, block.targets]), weights)) if return_attention_weights else out

    @property
    def projected_width(self) -> int:
        return self.lin.out_features + (0 if self.res is None else self.res.out_features)

    def project(self, x: Tensor | SparseRows) -> Tensor:
        """[S, projected_width]: all that the layer needs of each node."""
        weight = self.lin.weight if self.res is None else torch.cat([self.lin.weight, self.res.weight])
        return linear(x, weight, self.backend)

    def convolve(self, x: Tensor | SparseRows, block: Block, c: Tensor | None, key: Key) -> tuple[Tensor, Tensor]:
        """The targets' output before the bias, and the attention weights, in the cheaper order."""
        sparse = _SPARSE_COST * len(block.sources) * self.heads
        dense = self.in_channels * self.projected_width
        project_first = block.num_sources * dense + sparse * self.out_channels
        aggregate_first = block.num_targets * dense + sparse * self.in_channels
        if isinstance(x, Tensor) and aggregate_first < project_first:
            return self._aggregate_first(x, block, c, key)
        return self.convolve_projected(self.project(x), block, c, key)

    def convolve_projected(self, rows: Tensor, block: Block, c: Tensor | None, key: Key) -> tuple[Tensor, Tensor]:
        values = rows if self.res is None else rows[:, : self.lin.out_features].contiguous()
        weights = self.weigh(block, self.score(values), c, key)
        sums = select(self.backend, values).aggregate(block, weights, values.unflatten(1, (self.heads, -1)))
        out = self._join_heads(sums.flatten(1))
        return out if self.res is None else out + rows[: block.num_targets, self.lin.out_features :], weights

    def score_inputs(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """(x, `score(W x)`) without W x, since a . W x = (W^T a) . x."""
        if self.att_src is None:
            return x, x.new_zeros(len(x), 2 * self.heads)
        # The layout of this thin matrix decides that of its gradient's product, and the other is far slower.
        return with_thin_product(x, self.score(self.lin.weight.T).T.contiguous())

    def _aggregate_first(self, x: Tensor, block: Block, c: Tensor | None, key: Key) -> tuple[Tensor, Tensor]:
        values, node_scores = self.score_inputs(x)
        weights = self.weigh(block, node_scores, c, key)
        sums = select(self.backend, x).aggregate(block, weights, values[:, None])
        weight = self.lin.weight.unflatten(0, (self.heads, -1))
        out = self._join_heads(project_heads(sums.to(weight.dtype), weight))
        return out if self.res is None else out + self.res(x[: block.num_targets]), weights

    def _join_heads(self, out: Tensor) -> Tensor:
        return out if self.concat or self.heads == 1 else out.unflatten(1, (self.heads, -1)).mean(1)
