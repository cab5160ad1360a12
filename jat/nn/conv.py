"""The joint attention layer, for PyG code."""

import weakref
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from torch_geometric.nn import GATConv
from torch_geometric.nn import Linear as LazyLinear

from jat.kernels.scores import NEGATIVE_SLOPE, Scores, at_least_float32
from jat.nn.convolution import Convolution
from jat.nn.edges import Edges, as_adjacency, check_length, edge_list
from jat.nn.linear import Linear
from jat.nn.passing import Passing

ByNode = Tensor | tuple[Tensor | None, Tensor | None]  # One tensor, or (the sources', the targets').


class JATConv(Convolution, Passing):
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

    `epsilon` is a number, or "learned" for sigmoid(`epsilon_logit`). `backend` is "numba" (CPU), "triton" (GPU),
    "reference" (plain torch) or "auto".

    The positional arguments are GATConv's, in its order. `in_channels` may be -1, or a pair for sources and targets.
    With `edge_dim`, f's logit gains a_edge . W_edge e_ij inside the LeakyReLU. Further keywords go to `MessagePassing`.
    """

    lin: Any  # None for a pair of widths.
    lin_dst: Any

    def __init__(
        self,
        in_channels: int | tuple[int, int],
        out_channels: int,
        heads: int = 1,
        concat: bool = True,
        negative_slope: float = NEGATIVE_SLOPE,
        dropout: float = 0.0,
        add_self_loops: bool = True,
        edge_dim: int | None = None,
        fill_value: float | Tensor | str = "mean",
        bias: bool = True,
        residual: bool = False,
        *,
        attention: str = "implicit",
        epsilon: float | str = 0.0,
        backend: str = "auto",
        num_nodes: int | None = None,
        **kwargs: Any,
    ) -> None:
        if isinstance(negative_slope, str):
            raise TypeError(f"the fifth argument is negative_slope, as in GATConv: write attention={negative_slope!r}")
        pair = in_channels if isinstance(in_channels, tuple | list) else None
        of_targets: Any = pair[1] if pair else in_channels
        kwargs |= {"dropout": dropout, "bias": bias, "residual": residual, "num_nodes": num_nodes}
        super().__init__(of_targets, out_channels, heads, concat, attention, epsilon, backend, **kwargs)
        if epsilon and not add_self_loops:
            raise ValueError("epsilon is added to each node's self-loop, so it needs add_self_loops=True")
        if edge_dim is not None and self.att_src is None:
            raise ValueError(f"attention={attention!r} reads no features, of edges either: leave out edge_dim")
        self.in_channels = in_channels  # type: ignore[assignment]
        self.negative_slope = negative_slope
        self.add_self_loops = add_self_loops
        self.edge_dim = edge_dim
        self.fill_value = fill_value
        self.residual = residual
        self.lin_src = self.new_map(pair[0], heads * out_channels) if pair else None
        self.lin_dst = self.lin if pair else None
        self.lin = None if pair else self.lin
        self.lin_edge = None if edge_dim is None else self.new_map(edge_dim, heads * out_channels)
        self.att_edge = None if edge_dim is None else nn.Parameter(torch.empty(1, heads, out_channels))
        if pair or edge_dim is not None:
            self.reset_parameters()

    def new_map(self, in_channels: int, out_channels: int) -> Any:
        if in_channels == -1:
            return LazyLinear(-1, out_channels, bias=False, weight_initializer="glorot")
        if in_channels < 1:
            raise ValueError(f"in_channels must be the width of x, or -1, not {in_channels}")
        return (nn.Linear if self.backend == "reference" else Linear)(in_channels, out_channels, bias=False)

    def forward(
        self,
        x: Tensor | tuple[Tensor, Tensor | None],
        edge_index: Any,
        by_edge: Tensor | None = None,
        size: tuple[int | None, int | None] | None = None,
        return_attention_weights: bool | None = None,
        *,
        c: Tensor | None = None,
        edge_attr: Tensor | None = None,
        degree: ByNode | None = None,
        n_id: ByNode | None = None,
    ) -> Any:
        """[T, heads * out_channels], or [T, out_channels] unless `concat`.

        x: [N, in_channels], or (the sources' rows, the targets' or None).
        edge_index: [2, E], sources then targets; or a sparse matrix [targets, sources] of E entries.
        by_edge: `edge_attr` [E, edge_dim], as in GATConv. A layer without `edge_dim` has no use for that, and takes it
            for `c` unless `c` is given by name.
        c: [E], C[target, source]. A self-loop's is 0 unless `edge_index` lists it.
        degree, n_id: [T], for a sampled subgraph. The targets' numbers of neighbours in the whole graph, for epsilon,
            and their numbers there, for node-wise attention.
        return_attention_weights: adds (edges [2, E'], weights [E', heads]) in GATConv's order: the listed edges and
            then the self-loops, whose weights include epsilon's term.
        """
        if by_edge is not None and self.edge_dim is not None:
            if edge_attr is not None:
                raise TypeError("edge_attr was given twice: it is this layer's third argument")
            edge_attr = by_edge
        elif c is None:
            c = by_edge
        x_src, x_dst = (x, x) if isinstance(x, Tensor) else x
        pairs, stored, known = edge_list(edge_index)
        if edge_attr is None and stored is not None and (stored.ndim > 1 or not isinstance(edge_index, Tensor)):
            edge_attr = stored
        counts = _counts(x_src, x_dst, known, size or (None, None))
        values, nodes = self._project(x_src, x_dst, counts[1])
        if self.flow == "target_to_source":
            if stored is not None or not isinstance(x, Tensor):
                raise ValueError("flow='target_to_source' needs one x and an edge list; otherwise reverse the edges")
            pairs = pairs.flip(0)
        edges = Edges(pairs, counts[0], counts[1], self.add_self_loops)
        scores, node_ids = self._scores(edges, nodes, c, edge_attr, degree, n_id)
        sums, weights = self.attend(edges, scores, values.unflatten(1, (self.heads, self.out_channels)), node_ids)

        out = self._join_heads(sums.flatten(1))
        out = out if self.res is None or x_dst is None else out + self.res(x_dst)
        out = out if self.bias is None else out + self.bias
        out = out if torch.is_autocast_enabled(out.device.type) else out.to(x_src.dtype)
        if not return_attention_weights:
            return out
        if stored is not None:
            return out, as_adjacency(edge_index, *edges.with_weights(weights))
        pairs, weights = edges.with_weights(weights)
        return out, (pairs.flip(0) if self.flow == "target_to_source" else pairs, weights)

    def _project(self, x_src: Tensor, x_dst: Tensor | None, targets: int) -> tuple[Tensor, Tensor]:
        """(W x_src, `Scores.nodes` with a row for every source and every target)"""
        for_sources, for_targets = (self.lin_src, self.lin_dst) if self.lin is None else (self.lin, self.lin)
        assert for_sources is not None and for_targets is not None
        values, scores = self.with_scores(for_sources(x_src))
        if x_dst is x_src and for_sources is for_targets:
            return values, scores
        others = scores.new_zeros(targets, 2 * self.heads) if x_dst is None else self.score(for_targets(x_dst))
        halves, rows = (scores[:, : self.heads], others[:, self.heads :]), max(x_src.shape[0], targets)
        return values, torch.cat([pad(half, (0, 0, 0, rows - half.shape[0])) for half in halves], 1)

    def _scores(
        self,
        edges: Edges,
        nodes: Tensor,
        c: Tensor | None,
        edge_attr: Tensor | None,
        degree: ByNode | None,
        n_id: ByNode | None,
    ) -> tuple[Scores, Tensor]:
        """(the scores, the ids that dropout is drawn from), each with a row for every source and every target."""
        targets, rows = edges.num_targets, nodes.shape[0]
        degree, n_id = (each[1] if isinstance(each, tuple) else each for each in (degree, n_id))
        check_length("degree", degree, targets, "row of x")
        check_length("n_id", n_id, targets, "row of x")
        if self.needs_c:
            if c is None or isinstance(c, tuple):  # What `to_hetero` passes if it takes c to be by node.
                raise ValueError(
                    f"attention={self.attention!r} needs c: pass self_expression(edge_index, num_nodes). "
                    "If to_hetero should pass it on, give that input_map={'c': 'edge'}"
                )
            check_length("c", c, edges.edge_index.shape[1], "column of edge_index")
            c = edges.entries(c)
        if self.epsilon and targets > edges.num_sources:
            raise ValueError("epsilon needs a self-loop on every target, and there are more targets than sources")
        node_ids = torch.arange(rows, device=nodes.device)
        node_ids = node_ids if n_id is None else torch.cat([n_id.long(), node_ids[targets:]])
        size = (edges.indptr.diff() if degree is None else degree + 1).float()
        joint, of_edges = self.scores_of(node_ids[:targets], size, nodes, c), self._edge_scores(edges, edge_attr)
        return replace(joint, edges=of_edges, slope=self.negative_slope), node_ids

    def _edge_scores(self, edges: Edges, edge_attr: Tensor | None) -> Tensor | None:
        """[entries, H] without a row of features for each, since a . W e = (W^T a) . e."""
        if edge_attr is None or self.lin_edge is None or self.att_edge is None:
            return None
        edge_attr = edge_attr[:, None] if edge_attr.ndim == 1 else edge_attr
        edge_attr = edge_attr if edge_attr.is_floating_point() else edge_attr.to(self.att_edge.dtype)
        width = edge_attr.shape[-1]
        check_length("edge_attr", edge_attr, edges.edge_index.shape[1], "column of edge_index", (width,))
        columns = self.lin_edge(torch.eye(width, dtype=edge_attr.dtype, device=edge_attr.device))
        vectors = (columns.unflatten(1, (self.heads, self.out_channels)) * self.att_edge).sum(2)
        end = int(self.flow == "source_to_target")  # GATConv reduces by the list's second row, whatever the flow.
        loops = edges.filled_loops(edge_attr, self.fill_value, end) @ vectors if self.add_self_loops else None
        return at_least_float32(edges.entries(edge_attr @ vectors, loops))

    def __prepare_scriptable__(self) -> GATConv:
        """TorchScript runs without Python, and so without our kernels: it gets a GATConv with these parameters."""
        if self.attention != "feature" or self.epsilon:
            raise NotImplementedError("TorchScript needs attention='feature' and no epsilon; use torch.export instead")
        names = "heads", "concat", "negative_slope", "dropout", "add_self_loops", "edge_dim", "fill_value", "residual"
        options = {name: getattr(self, name) for name in (*names, "aggr", "flow")}
        with torch.device("meta"):
            twin = GATConv(self.in_channels, self.out_channels, bias=self.bias is not None, **options)
        for name, parameter in self.named_parameters():
            owner, _, leaf = name.rpartition(".")
            twin.get_submodule(owner).register_parameter(leaf, parameter)
        # torch remembers this layer by its id, which a later twin's part could take if this one were freed.
        weakref.finalize(twin, id, self)
        return twin.train(self.training)

    def __repr__(self) -> str:
        head = f"{self.in_channels}, {self.out_channels}, heads={self.heads}, attention={self.attention!r}"
        maps = [f"({name}): {layer!r}" for name, layer in self.named_children() if layer is not self.aggr_module]
        return "\n  ".join([f"{type(self).__name__}(", head, *maps]) + "\n)"


def _counts(x_src: Tensor, x_dst: Tensor | None, *claims: tuple[int | None, int | None]) -> tuple[int, int]:
    """The numbers of sources and of targets, on which x and all `claims` must agree."""
    counts: list[Any] = []
    for end, rows in enumerate((x_src, x_dst)):
        if rows is not None and rows.ndim != 2:
            raise ValueError(f"x must have shape [N, in_channels], not {list(rows.shape)}")
        count = None if rows is None else rows.shape[0]
        for claim in claims:
            if count is not None and claim[end] is not None and claim[end] != count:
                raise ValueError(f"there are {count} {('sources', 'targets')[end]}, but the size says {claim[end]}")
            count = claim[end] if count is None else count
        counts.append(counts[0] if count is None else count)
    return counts[0], counts[1]
