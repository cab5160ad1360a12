"""The paper's network, for PyG code."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import dropout, elu

from jat.graph.block import block_from_edges
from jat.nn.attention import fresh_key
from jat.nn.conv import JATConv
from jat.nn.edges import check_edge_list, check_length
from jat.nn.paper import Paper


class JAT(Paper):
    """`num_layers` of `JATConv`, with ELU between them and dropout on the input of each.

    Hidden layers concatenate `heads` heads of `hidden_channels`; the last averages `output_heads` heads
    and gives logits. `input_dropout` defaults to `dropout`. `JATConv` explains the other arguments.
    """

    layer = JATConv

    def forward(
        self,
        x: Tensor,
        edge_index: Any,
        c: Tensor | None = None,
        *,
        degree: Tensor | None = None,
        n_id: Tensor | None = None,
    ) -> Tensor:
        """Logits [N, out_channels]. The arguments are `JATConv.forward`'s."""
        if not self._can_fuse(edge_index):
            for number, conv in enumerate(self.convs):
                x = (
                    dropout(elu(x), self.dropout, self.training)
                    if number
                    else dropout(x, self.input_dropout, self.training)
                )
                x = conv(x, edge_index, c, degree=degree, n_id=n_id)
            return x
        if x.ndim != 2:
            raise ValueError(f"x must have shape [N, in_channels], not {list(x.shape)}")
        check_edge_list(edge_index)
        check_length("c", c, edge_index.shape[1], "column of edge_index")
        check_length("degree", degree, len(x), "row of x")
        check_length("n_id", n_id, len(x), "row of x")
        block, first = block_from_edges(edge_index, len(x), degree, n_id), self._conv(0)
        if first.needs_c and c is None:
            raise ValueError(f"attention={first.attention!r} needs c: pass self_expression(edge_index, num_nodes)")
        c = None if c is None else torch.cat([c, c.new_zeros(1)])[block.edge_ids]
        return self.run(x, [block] * len(self.convs), [c] * len(self.convs), fresh_key() if self.training else 0)

    def _can_fuse(self, edge_index: Any) -> bool:
        """Whether the edges may be sorted once for all layers, and bias, ELU and dropout be one pass."""
        if torch.compiler.is_compiling() or type(edge_index) is not Tensor or edge_index.layout != torch.strided:
            return False
        convs: Any = self.convs
        return not any(conv.builds_messages or conv.in_channels == -1 for conv in convs)
