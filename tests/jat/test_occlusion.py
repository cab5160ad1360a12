import numpy as np
import pytest
import torch
from scipy import sparse

from jat import JAT
from jat.inference.evaluation import Evaluation
from jat.inference.occlusion import NOBODY, Occlusion
from jat.nn.deep import Deep
from jat.nn.multi_hop import MultiHop
from jat.training.inputs import Inputs
from jat.training.loader import GraphLoader
from tests.support import equations
from tests.support.graphs import dense
from tests.support.training import EDGE_CHANNELS, FEATURES, GRAPH, C

NODES = np.array([3, 77, 149])
NETWORKS = {
    "paper": lambda: (JAT(8, 4, 3, 2, heads=2, epsilon=0.3), C),
    "deep": lambda: (Deep(8, 4, 3, 3, channels=6, heads=2), EDGE_CHANNELS),
    "multi-hop": lambda: (MultiHop(8, 4, 3, 3, heads=2), C),
}


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("name", NETWORKS)
def test_with_nothing_changed_it_is_exact_inference(name, is_sparse):
    network, c = NETWORKS[name]()
    network = equations.shaken(network).eval()
    loader = GraphLoader(GRAPH, Inputs(sparse.csr_array(FEATURES) if is_sparse else FEATURES), c)
    occlusion = Occlusion(network, loader, NODES)
    found = [occlusion.logits(node, sparse.csr_array(FEATURES[[node]]), np.array([NOBODY])) for node in NODES]
    torch.testing.assert_close(torch.cat(found), Evaluation(network, loader, NODES).logits(), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("node", NODES)
def test_one_layer_equals_the_equation_without_that_edge_and_with_those_inputs(node):
    network = equations.shaken(JAT(8, 4, 3, 1, attention="feature")).eval()
    occlusion = Occlusion(network, GraphLoader(GRAPH, Inputs(FEATURES), None), NODES)
    neighbors = occlusion.neighbors(node)
    assert sorted(neighbors) == np.flatnonzero(dense(GRAPH)[node]).tolist()
    rows = np.random.default_rng(0).standard_normal((len(neighbors), 8), np.float32)
    for row, neighbor, found in zip(
        rows, neighbors, occlusion.logits(node, sparse.csr_array(rows), neighbors), strict=True
    ):
        adjacency, x = torch.tensor(dense(GRAPH)).float(), torch.tensor(FEATURES)
        adjacency[node, neighbor], x[node] = 0, torch.tensor(row)
        expected = equations.layer(network.convs[0], x, adjacency, torch.zeros_like(adjacency))[node]
        torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-4)
