import networkx as nx
import numpy as np

from jat.structure.channels import Measures, edge_channels
from tests.support.graphs import dense, from_pairs
from tests.support.training import EDGE_CHANNELS, GRAPH, NODES, C


def test_channels_follow_their_definitions():
    a, own = dense(GRAPH), np.eye(NODES)
    pairs = tuple(np.concatenate([ends, np.arange(NODES)]) for ends in (GRAPH.rows(), GRAPH.indices))
    root, degrees, common = np.zeros_like(a), a.sum(1), a @ a * a
    root[pairs] = np.sign(C) * np.sqrt(np.abs(C))
    union = np.maximum(degrees[:, None] + degrees - common, 1)
    matrices = root, root.T, common / union, np.log1p(common), np.log1p(degrees) + 0 * a, own
    expected = np.stack([matrix[pairs] for matrix in matrices], 1)
    np.testing.assert_allclose(EDGE_CHANNELS, (expected - expected.mean(0)) / expected.std(0), rtol=2e-3, atol=1e-3)


def test_node_measures_follow_their_definitions():
    a, c = dense(GRAPH), np.zeros((NODES, NODES))
    c[GRAPH.rows(), GRAPH.indices] = given = np.where(C[:-NODES] > 0.5, 0, C[:-NODES])
    network, degrees = nx.from_numpy_array(a), a.sum(1)
    triangles, clustering = (list(measure(network).values()) for measure in (nx.triangles, nx.clustering))
    expected = [np.log1p(degrees), a @ np.log1p(degrees) / np.maximum(degrees, 1), np.log1p(triangles), clustering]
    expected += [np.log1p(abs(c).sum(1)), np.log1p(abs(c).sum(0)), (c != 0).sum(1) / np.maximum(degrees, 1)]
    found = Measures(GRAPH, np.concatenate([given, C[-NODES:]])).nodes()
    np.testing.assert_allclose(found, np.stack(expected, 1), atol=1e-5)


def test_channels_that_never_vary_are_zero():
    assert not edge_channels(from_pairs([], 3), np.zeros(3, np.float32)).any()
