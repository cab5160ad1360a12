import numpy as np
from scipy import sparse

from jat.graph.csr import Graph
from jat.shallow.table import Means, NodeTable, fit_projection
from jat.training.inputs import Inputs

RANDOM = np.random.default_rng(0)


def test_a_row_without_a_neighbour_has_the_means_of_the_others():
    graph = Graph.from_edges(*RANDOM.integers(30, size=(2, 90)), 30)[0]
    x, structure = RANDOM.normal(size=(30, 3)).astype(np.float32), RANDOM.normal(size=(30, 2)).astype(np.float32)
    table, node = NodeTable(graph, Inputs(x), None, structure), np.array([4])
    gone, *others = table.neighbors(4)
    same, without = table.altered_rows(4, table.own_inputs(node.repeat(2)), np.array([-1, gone]))
    np.testing.assert_allclose(same, table.rows(node)[0], atol=1e-6)
    adjacency = graph.matrix().toarray()
    one_hop = adjacency @ x / np.maximum(adjacency.sum(1, keepdims=True), 1)
    np.testing.assert_allclose(without[:9], np.r_[x[4], x[others].mean(0), one_hop[others].mean(0)], atol=1e-5)


def test_means_are_scipys_to_the_last_bit():
    graph = Graph.from_edges(*RANDOM.integers(300, size=(2, 2000)), 310)[0]
    x = RANDOM.normal(size=(310, 37)).astype(np.float32)
    mean = graph.matrix()
    mean.data /= graph.degrees().repeat(graph.degrees()).astype(np.float32)
    one_hop, two_hops = Means(graph, x).of(np.arange(310))
    assert np.array_equal(one_hop, mean @ x) and np.array_equal(two_hops, mean @ (mean @ x))


def test_a_tables_own_columns_are_not_lost_among_words():
    amounts = RANDOM.normal(size=(200, 2)).astype(np.float32)
    x = sparse.csr_array(
        sparse.hstack([amounts, sparse.random_array((200, 500), density=0.05, rng=0, dtype=np.float32)])
    )
    projection = fit_projection(Inputs(x), np.arange(200), np.arange(2))
    assert projection.shape == (502, 50) and np.array_equal((x @ projection)[:, :2], amounts)
