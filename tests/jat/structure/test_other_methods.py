import numpy as np
import pytest
import torch
from sklearn.metrics import pairwise_distances

from jat.nn.learned_structure import LearnedEdges, LearnedFactors
from jat.structure import low_rank
from jat.structure.similarity import InnerProducts, Overlap
from tests.support.graphs import dense, dense_c, random_graph

GRAPH = random_graph(30, 130)
A, READ = dense(GRAPH), dense(GRAPH, self_loops=True)


def low_rank_loss(v, method):
    a = torch.tensor(A, dtype=v.dtype)
    return (a - (v @ v.T if method == low_rank.FACTORIZATION else v @ v.T @ a)).square().sum()


@pytest.mark.parametrize("self_loops", [False, True])
@pytest.mark.parametrize("method", ["cosine", "jaccard"])
def test_similarities_equal_scikit_learns(method, self_loops):
    expected = 1 - pairwise_distances(dense(GRAPH, self_loops) > 0, metric=method)
    found = dense_c(Overlap(GRAPH, method, self_loops).solve(0, 30), 30)
    np.testing.assert_allclose(found, expected * READ, atol=1e-6)


def test_inner_products_include_the_diagonal():
    v = np.random.default_rng(0).standard_normal((30, 4))
    np.testing.assert_allclose(dense_c(InnerProducts(GRAPH, v).solve(0, 30), 30), v @ v.T * READ, atol=1e-5)


@pytest.mark.parametrize("method", low_rank.METHODS)
def test_descent_finds_no_better_factors(method):
    v = (0.1 * torch.randn(30, 3, generator=torch.Generator().manual_seed(0), dtype=torch.float64)).requires_grad_()
    optimizer = torch.optim.LBFGS([v], max_iter=500, line_search_fn="strong_wolfe")

    def closure():
        optimizer.zero_grad()
        (loss := low_rank_loss(v, method)).backward()
        return loss.detach()

    optimizer.step(closure)
    ours = low_rank_loss(torch.tensor(low_rank.factor(GRAPH, method, 3)), method)
    assert ours.item() == pytest.approx(closure().item(), rel=1e-4)


@pytest.mark.parametrize("method", low_rank.METHODS)
def test_the_factors_loss_and_gradient_equal_the_dense_ones(method):
    start = np.random.default_rng(0).standard_normal((30, 3), np.float32) / 3
    module = LearnedFactors(GRAPH, start, method, np.arange(30))
    losses = module.loss(np.arange(30), 1, 1), low_rank_loss(module.factors, method)
    found, expected = ([loss, *torch.autograd.grad(loss, module.factors)] for loss in losses)
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-3)


def test_batches_of_rows_average_to_equation_2():
    start = np.random.default_rng(0).standard_normal(len(GRAPH.indices) + 30, np.float32)
    module, a = LearnedEdges(GRAPH, start, 5.0, False), torch.tensor(A).float()
    c = torch.zeros(30, 30).index_put((torch.tensor(GRAPH.rows()), torch.tensor(GRAPH.indices)), module.values)
    batches = sum(module.loss(rows, 3, 1) for rows in np.array_split(np.arange(30), 3)) / 3
    losses = batches, c.abs().sum() + 5 * (a - c @ a).square().sum()
    found, expected = ([loss, *torch.autograd.grad(loss, module.values)] for loss in losses)
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-3)
