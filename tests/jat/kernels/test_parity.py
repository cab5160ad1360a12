"""The compiled back ends against the reference: outputs and every gradient."""

import os

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from jat.graph.block import Pattern, block_from_edges
from jat.kernels.backends import select
from jat.kernels.scores import Scores


def block_with(lengths, num_sources, device):
    """Targets with these numbers of neighbours, among more sources."""
    generator = torch.Generator().manual_seed(0)
    sources = [torch.randperm(num_sources - 1, generator=generator)[:length] for length in lengths]
    sources = torch.cat([torch.empty(0, dtype=torch.long)] + [s + (s >= t) for t, s in enumerate(sources)])
    targets = torch.arange(len(lengths)).repeat_interleave(torch.tensor(lengths, dtype=torch.long))
    block = block_from_edges(torch.stack([sources, targets]), num_sources)
    block.indptr = block.indptr[: len(lengths) + 1]
    block.sources = block.sources[: block.indptr[-1]]
    block.boost = torch.rand(len(lengths), generator=generator)
    block.node_ids = torch.randperm(num_sources, generator=generator) + 2**31 - 1 - num_sources
    return block.to(device)


def outputs_and_gradients(name, block, heads, width, mode, dropout=0.0, shared=False, spread=1.0):
    generator, device = torch.Generator().manual_seed(1), block.indptr.device
    s, t, e = block.num_sources, block.num_targets, len(block.sources)

    def leaf(*shape, scale=1.0):
        return (scale * torch.randn(shape, generator=generator)).to(device).requires_grad_()

    c_shape = (e, heads) if mode == "by-head" else (e,)
    inputs = [leaf(s, 2 * heads, scale=spread), leaf(*c_shape, scale=spread), leaf(t), leaf(t)]
    nodes, c, mix, bonus = inputs
    values = leaf(s, 1 if shared else heads, width)
    scores = {
        "feature": Scores(nodes, None, None, None),
        "product": Scores(nodes, c, None, bonus),
        "by-head": Scores(nodes, c, None, None),
        "mixture": Scores(nodes, c, mix.sigmoid(), bonus),
    }[mode]
    backend = select(name, values)
    weights = backend.weigh(block, scores, dropout, 12345)
    out = backend.aggregate(block, weights, values)
    gradients = torch.autograd.grad(out, [*inputs, values], leaf(t, heads, width), materialize_grads=True)
    return [weights, out, *gradients]


def assert_agrees(name, *args, **options):
    found, expected = (outputs_and_gradients(backend, *args, **options) for backend in (name, "reference"))
    torch.testing.assert_close(found, expected, rtol=2e-4, atol=5e-5)


@pytest.mark.parametrize("dropout", [0.0, 0.6])
@pytest.mark.parametrize("mode", ["feature", "product", "by-head", "mixture"])
def test_every_mode(fused, mode, dropout):
    assert_agrees(fused.name, block_with([0, 1, 5, 63, 64, 130], 140, fused.device), 3, 7, mode, dropout)


@pytest.mark.parametrize(("mode", "shared"), [("by-head", False), ("mixture", True)])
def test_rows_that_are_known_to_be_short(fused, mode, shared):
    block = block_with([0, 1, 5, 15], 20, fused.device)
    block.longest = 16
    assert_agrees(fused.name, block, 4, 7, mode, 0.3, shared)


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(("heads", "width"), [(1, 1), (8, 8), (2, 27), (5, 131), (19, 2)])
def test_awkward_widths(fused, heads, width, shared):
    assert_agrees(fused.name, block_with([2, 0, 7], 9, fused.device), heads, width, "mixture", 0.3, shared)


@pytest.mark.parametrize("mode", ["product", "mixture"])
def test_a_row_of_13000_neighbors(fused, mode):
    if fused.interpreted and (mode == "product" or os.environ.get("JAT_SLOW") != "1"):
        pytest.skip("takes the interpreter a minute: set JAT_SLOW=1 for the mixture")
    if fused.interpreted:
        # The interpreter is slow for each source, so the long row repeats a few.
        block = block_with([3, 8], 12, fused.device)
        block.sources = torch.cat([block.sources, 2 + torch.arange(13_000) % 10])
        block.indptr[-1] = len(block.sources)
    else:
        block = block_with([3, 13_000, 0], 13_500, fused.device)
    assert_agrees(fused.name, block, 1 if fused.interpreted else 3, 5, mode, 0.1)


@pytest.mark.parametrize("mode", ["product", "by-head"])
def test_more_heads_than_a_vector_holds(mode):
    assert_agrees("numba", block_with([2, 0, 7], 9, torch.device("cpu")), 35, 2, mode, 0.3)


def test_a_million_weights_sum_to_one():
    block = block_with([10**6], 10**6 + 1, torch.device("cpu"))
    nodes = torch.zeros(block.num_sources, 2).index_fill(0, torch.tensor([5]), 1.0)
    assert select("numba", nodes).weigh(block, Scores(nodes, None, None, None), 0, 0).double().sum() == pytest.approx(1)


def test_no_targets(fused):
    assert_agrees(fused.name, block_with([], 3, fused.device), 2, 4, "mixture")


def test_huge_logits_do_not_overflow(fused):
    assert_agrees(fused.name, block_with([4, 70], 80, fused.device), 2, 4, "mixture", spread=200.0)


def test_rows_without_entries_sum_to_zero(fused):
    pattern = Pattern(torch.tensor([0, 0, 2, 2]), torch.tensor([1, 0]), 3).to(fused.device)
    values = torch.tensor([[[1.0]], [[10.0]], [[100.0]]], device=fused.device, requires_grad=True)
    weights = torch.tensor([[2.0], [3.0]], device=fused.device)
    out = select(fused.name, values).aggregate(pattern, weights, values)
    assert out.flatten().tolist() == [0, 23, 0]
    assert torch.autograd.grad(out.sum(), values)[0].flatten().tolist() == [3, 2, 0]


def test_bf16_values_accumulate_in_float32(fused):
    pattern = Pattern(torch.tensor([0, 1000]), torch.zeros(1000, dtype=torch.long), 1).to(fused.device)
    values = torch.ones(1, 1, 3, dtype=torch.bfloat16, device=fused.device)
    out = select(fused.name, values).aggregate(pattern, torch.full((1000, 1), 1.001, device=fused.device), values)
    torch.testing.assert_close(out.cpu(), torch.full((1, 1, 3), 1001.0), rtol=1e-4, atol=0)


class LargestTensor(TorchDispatchMode):
    size = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if isinstance(result, torch.Tensor) and result.is_floating_point():
            self.size = max(self.size, result.numel())
        return result


def test_only_the_reference_builds_edges_by_width(fused):
    block, sizes = block_with([15] * 16, 16, fused.device), {}
    for name in (fused.name, "reference"):
        with LargestTensor() as largest:
            outputs_and_gradients(name, block, 1, 64, "mixture")
        sizes[name] = largest.size
    assert sizes == {fused.name: 16 * 64, "reference": 256 * 64}


def test_dropout_keeps_the_right_share_and_the_mean():
    block = block_with([200] * 200, 300, torch.device("cpu"))
    scores = Scores(torch.zeros(300, 4), None, None, None)
    weights = select("numba", scores.source).weigh(block, scores, 0.6, 1)
    assert (weights == 0).float().mean() == pytest.approx(0.6, abs=0.01)
    assert weights.sum() / 400 == pytest.approx(1, abs=0.02)
    assert ((weights[:, 0] == 0) & (weights[:, 1] == 0)).float().mean() == pytest.approx(0.36, abs=0.01)


def test_threads_change_no_bit():
    block, results, before = block_with([150] * 300, 900, torch.device("cpu")), [], torch.get_num_threads()
    for threads in (1, 2):
        torch.set_num_threads(threads)
        results.append(outputs_and_gradients("numba", block, 3, 20, "mixture", 0.5))
    torch.set_num_threads(before)
    torch.testing.assert_close(*results, rtol=0, atol=0)
