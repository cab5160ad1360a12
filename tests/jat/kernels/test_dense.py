import pytest
import torch
from torch.nn import functional

from jat.graph.block import Pattern, SparseRows
from jat.kernels import cpu_products
from jat.kernels.dense import (
    dropout,
    dropout_add,
    elu_dropout_,
    gelu_dropout,
    normalize,
    project_heads,
    with_thin_product,
)
from jat.kernels.picked import PickedRows
from jat.runtime.draws import draw_tensor, threshold
from jat.runtime.threads import torch_threads

NODES = torch.arange(300) * 7


def leaves(*shapes):
    generator = torch.Generator().manual_seed(0)
    return [(2 * torch.randn(shape, generator=generator)).requires_grad_() for shape in shapes]


def mask(nodes, width, rate, key=5):
    return (draw_tensor(draw_tensor(key, nodes)[:, None], torch.arange(width)) >= threshold(rate)) / (1 - rate)


def assert_same(fused, plain, inputs, order=1, tolerance=1e-4):
    """Outputs and derivatives, and the same bits on any number of threads."""

    def results(function):
        found = [function(*inputs)]
        for more in range(order)[::-1]:
            loss = sum((each * each.detach().sin()).sum() for each in found)
            found += torch.autograd.grad(loss, inputs, create_graph=bool(more), materialize_grads=True)
        return found

    with torch_threads(1):
        alone = results(fused)
    with torch_threads(3):
        torch.testing.assert_close(results(fused), alone, rtol=0, atol=0)
    for found, expected in zip(alone, results(plain), strict=True):
        torch.testing.assert_close(
            found, expected, rtol=0, atol=tolerance * max(expected.abs().flatten().tolist(), default=0)
        )


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("rate", [0.0, 0.3])
@pytest.mark.parametrize("width", [1, 37, 64])
def test_fused_activations_equal_torchs_under_the_same_mask(width, rate, order):
    inputs, kept, draws = leaves((300, width), width, (300, width)), mask(NODES, width, rate), (NODES, rate, 5)
    for fused, plain in [
        (lambda x, b, _: elu_dropout_(x.clone(), b, *draws), lambda x, b, _: functional.elu(x + b) * kept),
        (lambda x, b, _: gelu_dropout(x, b, *draws), lambda x, b, _: functional.gelu(x + b) * kept),
        (lambda x, b, skip: dropout_add(x, b, skip, *draws), lambda x, b, skip: (x + b) * kept + skip),
    ]:
        assert_same(fused, plain, inputs, order)


def test_activations_are_exact_to_float32_and_keep_nan():
    x = torch.cat([torch.linspace(-100, 100, 20_001), torch.tensor([torch.nan])])[None]
    for fused, plain in ((gelu_dropout, functional.gelu), (elu_dropout_, functional.elu)):
        found = fused(x.clone(), torch.zeros(x.shape[1]), NODES, 0.0, 0)
        torch.testing.assert_close(found, plain(x.double()).float(), rtol=1e-6, atol=1e-6, equal_nan=True)


@pytest.mark.parametrize("width", [5, 37, 128])
def test_normalizing(width):
    assert_same(
        lambda x: normalize(x + 50), lambda x: functional.layer_norm(x + 50, (width,)), leaves((300, width)), 1, 1e-3
    )


@pytest.mark.parametrize(("nodes", "count", "width"), [(0, 2, 5), (1, 1, 1), (1301, 6, 37), (600, 3, 128)])
def test_thin_products(nodes, count, width):
    def fused(x, weight):
        same, product = with_thin_product(x, weight)
        return torch.cat([same * 2, product], 1)

    assert_same(fused, lambda x, weight: torch.cat([x * 2, x @ weight.T], 1), leaves((nodes, width), (count, width)))


@pytest.mark.parametrize(
    ("nodes", "heads", "given", "width"),
    [(0, 2, 3, 64), (97, 1, 1, 64), (2051, 3, 128, 50), (301, 1, 307, 128), (0, 1, 7, 5)],
)
def test_products_by_head(nodes, heads, given, width, monkeypatch):
    monkeypatch.setattr(cpu_products, "BEATS_BLAS", True)  # They run on any CPU.
    inputs = leaves((nodes, heads, given), (heads, width, given))
    assert_same(lambda *a: project_heads(*a) / 40, lambda *a: torch.einsum("thi,hoi->tho", *a).flatten(1) / 40, inputs)


@pytest.mark.parametrize("rate", [0.0, 0.4])
@pytest.mark.parametrize(("heads", "width"), [(1, 3), (3, 128), (4, 77)])
def test_rows_read_in_place_act_as_their_copy(heads, width, rate):
    generator = torch.Generator().manual_seed(1)
    matrix, rows = torch.randn(2000, width, generator=generator), torch.randperm(2000, generator=generator)[:701]
    pattern = Pattern(torch.tensor([0, 0, 1, 400, 900]), torch.randint(701, (900,), generator=generator), 701)
    picked, copy = dropout(PickedRows(matrix, rows), rows, rate, 5), matrix[rows] * mask(rows, width, rate)

    def fused(vectors, weights):
        return torch.cat([picked.product(vectors).flatten(), picked.aggregate(pattern, weights).flatten()]) / 20

    def plain(vectors, weights):
        messages = weights[:, :, None] * copy[pattern.sources, None]
        sums = torch.zeros(4, heads, width).index_add(0, pattern.targets, messages)
        return torch.cat([(copy @ vectors.T).flatten(), sums.flatten()]) / 20

    assert_same(fused, plain, leaves((2 * heads, width), (900, heads)))
    torch.testing.assert_close(picked.copy(9), copy[:9])


def test_a_nodes_mask_is_the_same_in_any_batch_and_either_layout():
    whole = dropout(torch.ones(300, 8), NODES, 0.5, 1)
    rows = SparseRows(Pattern(torch.tensor([0, 8, 16]), torch.arange(8).repeat(2), 8), torch.ones(16))
    assert torch.equal(dropout(rows, NODES[[9, 2]], 0.5, 1).values, whole[[9, 2]].flatten())
    assert not torch.equal(dropout(torch.ones(300, 8), NODES, 0.5, 2), whole)
