"""Every module in every float type, against the same weights in float64."""

from copy import deepcopy

import pytest
import torch

from jat import JAT, JATConv
from jat.graph.block import block_from_edges
from jat.nn.deep import Deep
from jat.nn.multi_hop import MultiHop
from tests.support.graphs import edge_index, random_graph, star

NODES, WIDTH = 60, 12
EDGES = edge_index(random_graph(NODES, 200))
MODULES = {
    "conv": lambda: JATConv(WIDTH, 4, 2, epsilon="learned"),
    "jat": lambda: JAT(WIDTH, 4, 3, 3, heads=2, epsilon="learned", residual=True),
    "jat-wide": lambda: JAT(WIDTH, 64, 3, heads=2, attention="node-wise", epsilon=0.3, num_nodes=NODES),
    "jat-reference": lambda: JAT(WIDTH, 4, 3, heads=2, attention="explicit", backend="reference"),
    "deep": lambda: Deep(WIDTH, 4, 3, 2, channels=1, heads=2),
    "multi-hop": lambda: MultiHop(WIDTH, 32, 3, 2),
}


def outputs(module, x, c, autocast=None):
    with torch.autocast("cpu", autocast, enabled=autocast is not None):
        if isinstance(module, JAT | JATConv):
            out = module(x, EDGES, c)
        else:
            block = block_from_edges(EDGES, NODES)
            c = torch.cat([c, c.new_zeros(1)])[block.edge_ids]
            out = module.run(x, [block] * 2, [c[:, None] if isinstance(module, Deep) else c] * 2, 0)
    out.double().square().sum().backward()
    return out, torch.cat([parameter.grad.flatten() for parameter in module.parameters()])


def relative_error(found, expected):
    return float(((found.double() - expected).norm() / expected.norm()).detach())


@pytest.mark.parametrize("name", MODULES)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("how", ["converted", "autocast", "both"])
def test_half_precision_agrees_with_float64(name, dtype, how):
    torch.manual_seed(0)
    stored = torch.float32 if how == "autocast" else dtype
    module, x, c = MODULES[name]().to(stored), torch.randn(NODES, WIDTH).to(stored), torch.randn(EDGES.shape[1])
    expected = outputs(deepcopy(module).double(), x.double(), c)
    found = outputs(module, x, c, None if how == "converted" else dtype)
    assert expected[0].dtype == torch.float64
    assert how != "converted" or found[0].dtype == dtype
    assert max(map(relative_error, found, expected)) < 8 * torch.finfo(dtype).eps


@pytest.mark.parametrize("backend", ["numba", "reference"])
def test_a_hubs_gradient_is_summed_in_float32(backend):
    conv = JATConv(1, 1, attention="uniform", backend=backend).to(torch.bfloat16)
    torch.nn.init.ones_(conv.lin.weight)
    x = torch.ones(2001, 1, dtype=torch.bfloat16, requires_grad=True)
    conv(x, edge_index(star(2000))).sum().backward()
    assert float(x.grad[0]) == pytest.approx(2000 / 2, rel=0.01)  # It is half of each leaf's mean.
