"""The default network's block, for PyG code."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import dropout, gelu, layer_norm

from jat.kernels.dense import NORM_EPSILON, with_thin_product
from jat.nn.attention import in_type_of
from jat.nn.deep import ResidualBlock
from jat.nn.edges import Edges, check_length, edge_list
from jat.nn.passing import Passing


class JATBlock(ResidualBlock, Passing):
    """With z = W LayerNorm(h), and for each head over node i's neighbours and itself:

        alpha_ij = softmax of LeakyReLU(a_src . z_j + a_dst . z_i) + 3 w . e_ij,    m_i = sum of alpha_ij z_j
        h_i + dropout(linear(dropout(GELU(linear([z_i, m_i])))))

    e_ij is an edge's `edge_dim` channels: the six of `AddSelfExpression(channels=True)`, or standardised ones of your
    own. Their weights w start at zero. `heads` must divide `channels`, the width of h.
    """

    def __init__(
        self, channels: int, heads: int = 4, edge_dim: int | None = None, dropout: float = 0.0, backend: str = "auto"
    ) -> None:
        if heads < 1 or channels % heads:
            raise ValueError(f"heads must divide channels, and {heads} does not divide {channels}")
        if not 0 <= dropout < 1:
            raise ValueError(f"dropout must be at least 0 and below 1, not {dropout}")
        super().__init__(channels // heads, heads, edge_dim or 0, backend)
        self.edge_dim, self.rate = edge_dim, dropout

    def reset_parameters(self) -> None:
        super().reset_parameters()
        for layer in (self.lin, self.inner, self.outer):
            layer.reset_parameters()

    def forward(
        self, x: Tensor, edge_index: Any, edge_attr: Tensor | None = None, loop_attr: Tensor | None = None
    ) -> Tensor:
        """[N, channels] from x [N, channels], `edge_attr` [E, edge_dim] and the self-loops' `loop_attr` [N, edge_dim].

        Without `loop_attr`, a self-loop has the channels that `edge_index` lists it with, or zeros.
        """
        if not isinstance(x, Tensor) or x.ndim != 2 or x.shape[1] != self.width:
            raise ValueError(f"x must be one tensor [N, {self.width}]; for several kinds of node, use to_homogeneous()")
        count = x.shape[0]
        edges, c = Edges(edge_list(edge_index)[0], count, count, self_loops=True), None
        if self.edge_dim:
            if edge_attr is None:
                raise ValueError("this block has edge_dim, so it needs edge_attr")
            check_length("edge_attr", edge_attr, edges.edge_index.shape[1], "column of edge_index", (self.edge_dim,))
            check_length("loop_attr", loop_attr, count, "row of x", (self.edge_dim,))
            c = edges.entries(edge_attr, loop_attr)
        elif edge_attr is not None:
            raise ValueError("this block would ignore edge_attr: give it edge_dim")
        z = self.lin(layer_norm(x, (self.width,), eps=NORM_EPSILON))
        values, node_scores = with_thin_product(z, self.score_vectors())
        node_ids = torch.arange(count, device=x.device)
        scores = self.scores_of(node_ids, edges.indptr.diff(), node_scores, c)
        sums, _ = self.attend(edges, scores, values.unflatten(1, (self.heads, self.width // self.heads)), node_ids)
        inner = gelu(self.inner(torch.cat([z, in_type_of(self.lin.weight, sums.flatten(1))], 1)))
        return x + dropout(self.outer(dropout(inner, self.rate, self.training)), self.rate, self.training)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.width}, heads={self.heads}, edge_dim={self.edge_dim})"
