import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jat.graph import spectral
from jat.graph.csr import Graph, cut_by_cost
from jat.graph.generate import citation_graph
from tests.support.graphs import dense, from_pairs, random_graph


@given(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7)), max_size=40))
def test_edges_become_a_clean_symmetric_matrix(pairs):
    ends = np.array(pairs, np.int64).reshape(-1, 2)
    graph, dropped = Graph.from_edges(ends[:, 0], ends[:, 1], 9)
    distinct = {frozenset(pair) for pair in pairs if pair[0] != pair[1]}
    expected = sorted((i, j) for pair in distinct for i in pair for j in pair if i != j)
    assert list(zip(graph.rows(), graph.indices, strict=True)) == expected
    assert dropped.self_loops == sum(i == j for i, j in pairs)
    assert dropped.self_loops + dropped.duplicates + len(distinct) == len(pairs)
    np.testing.assert_array_equal(dense(graph.with_diagonal()), dense(graph, self_loops=True))


def test_more_nodes_than_a_32_bit_product_holds():
    graph = Graph.from_edges(np.int32([69_999, 46_341]), np.int32([69_998, 46_342]), 70_000)[0]
    assert graph.indptr.dtype == np.int64
    assert graph.positions(np.int32([69_999, 46_341, 5]), np.int32([69_998, 46_342, 6])).tolist() == [3, 0, -1]


def test_an_edge_outside_the_graph_is_refused():
    with pytest.raises(ValueError, match="node 5"):
        from_pairs([(0, 5)], 5)


@given(st.lists(st.integers(1, 50), min_size=1, max_size=30), st.integers(1, 80))
def test_cuts_cover_everything_within_the_budget(costs, budget):
    cuts = cut_by_cost(np.array(costs), budget)
    assert [item for start, stop in cuts for item in range(start, stop)] == list(range(len(costs)))
    assert all(sum(costs[start : stop - 1]) < budget for start, stop in cuts)


def test_generated_graphs_have_hubs_triangles_and_homophily():
    papers = citation_graph(20_000, 7.0, 40)
    graph = Graph.from_edges(papers.citing, papers.cited, 20_000)[0]
    a = graph.matrix()
    assert graph.degrees().max() > 50 * np.median(graph.degrees())
    assert ((a @ a) * a).sum() / 6 > graph.num_edges / 2
    assert 0.55 < np.mean(papers.labels[graph.rows()] == papers.labels[graph.indices]) < 0.75


def test_eigenvectors_solve_their_equation_and_extend_to_a_hidden_node():
    graph = random_graph(500, 3000)
    values, vectors, tau = spectral.eigenvectors(graph, 6)
    scale = (graph.degrees() + tau) ** -0.5
    matrix = scale[:, None] * dense(graph) * scale
    np.testing.assert_allclose(values, np.linalg.eigvalsh(matrix)[::-1][:6], atol=1e-3)
    np.testing.assert_allclose(matrix @ vectors, vectors * values, atol=1e-3)
    extended = spectral.extend(graph, values, vectors, np.arange(500) != 7, tau)
    np.testing.assert_allclose(extended, vectors, atol=2e-3)
