"""One layer's forward and backward pass over a whole graph: `JATConv` and `GATConv`, given the same tensors."""

from typing import Any

import torch
from scipy import sparse
from torch_geometric.nn import GATConv

from benchmarks.measuring import timed
from benchmarks.speed.case import Case
from benchmarks.speed.ours import fill_with_shared_weights
from benchmarks.speed.rows import Outcome
from jat import JATConv
from jat.runtime.allocator import reusing_memory

_WORK_A_REPEAT = 10**6  # Edges. A small graph's pass is repeated until it can be timed.


@reusing_memory()
def _passes(case: Case, is_ours: bool, is_hidden: bool) -> Outcome:
    """8 heads of 8 up to 50,000 nodes, as in the GAT paper, and above that 4 of 32.

    A hidden layer reads dense rows of its own width, and also gives their gradient. Ours is timed with joint attention;
    the answer comes from the same layer with the peer's.
    """
    features, edges, topology = case.graph.features(), case.edge_index(), case.graph.topology()
    heads, width = (8, 8) if topology.num_nodes <= 50_000 else (4, 32)
    generator = torch.Generator().manual_seed(0)
    if is_hidden:
        x = torch.randn(topology.num_nodes, heads * width, generator=generator).requires_grad_()
    else:
        x = torch.tensor(features.toarray() if isinstance(features, sparse.sparray) else features)
    upstream, sizes = torch.randn(len(x), heads * width, generator=generator), (x.shape[1], width, heads)
    c = torch.tensor(case.coefficients.aligned(topology)[: edges.shape[1]])

    def one_pass(layer: Any, *more: torch.Tensor) -> torch.Tensor:
        wanted = [layer.lin.weight, layer.att_src, *([x] if is_hidden else [])]
        return torch.autograd.grad(layer(x, edges, *more), wanted, upstream)[0]

    plain = JATConv(*sizes, attention="feature") if is_ours else GATConv(*sizes)
    fill_with_shared_weights(plain)
    layer, more = (JATConv(*sizes), [c]) if is_ours else (plain, [])
    if case.compiled:
        layer.compile(fullgraph=True)
    count = max(1, _WORK_A_REPEAT // edges.shape[1])
    seconds, _ = timed(lambda: [float(one_pass(layer, *more)[0, 0]) for _ in range(count)], case.repeats)
    return Outcome([value / count for value in seconds], one_pass(plain).flatten()[::97].tolist(), edges.shape[1])


def our_first(case: Case) -> Outcome:
    return _passes(case, is_ours=True, is_hidden=False)


def our_hidden(case: Case) -> Outcome:
    return _passes(case, is_ours=True, is_hidden=True)


def pyg_first(case: Case) -> Outcome:
    return _passes(case, is_ours=False, is_hidden=False)


def pyg_hidden(case: Case) -> Outcome:
    return _passes(case, is_ours=False, is_hidden=True)
