import pytest
import torch
from torch.library import opcheck

from jat.graph.by_target import by_target, sorted_in_torch
from jat.kernels import library

SOURCES, TARGETS, HEADS = 7, 5, 2
EDGES = torch.tensor([[6, 1, 0, 3, 1, 2, 2, 4], [0, 1, 3, 0, 1, 0, 0, 3]])  # Two entries end up spare.


@pytest.mark.parametrize("loops", [True, False])
def test_sorting_by_target(loops):
    found = by_target(EDGES, SOURCES, TARGETS, loops)
    torch.testing.assert_close(found, sorted_in_torch(*EDGES, TARGETS, TARGETS * loops))
    rows = [row.tolist() for row in found.sources[: found.indptr[-1]].split(found.indptr.diff().tolist())]
    assert rows == ([[0, 6, 3, 2, 2], [1], [2], [3, 0, 4], [4]] if loops else [[6, 3, 2, 2], [1, 1], [], [0, 4], []])
    opcheck(library.by_target, (EDGES, SOURCES, TARGETS, loops))


@pytest.mark.parametrize("has_all", [True, False])
def test_the_operators_pass_opcheck(fused, has_all):
    generator = torch.Generator().manual_seed(0)

    def leaf(*shape):
        return torch.randn(shape, generator=generator).to(fused.device).requires_grad_()

    def plain(arguments):
        return tuple(each.detach() if isinstance(each, torch.Tensor) else each for each in arguments)

    indptr, sources, *_ = by_target(EDGES.to(fused.device), SOURCES, TARGETS, has_all)
    entries, ids = len(sources), torch.arange(SOURCES, device=fused.device)
    others = (leaf(entries), leaf(TARGETS), leaf(TARGETS), leaf(entries, HEADS)) if has_all else (None,) * 4
    weighing = leaf(SOURCES, 2 * HEADS), *others, 0.2, indptr, sources, ids, torch.tensor(5), 0.3, fused.name
    summing = leaf(entries, HEADS), leaf(SOURCES, HEADS, 3), indptr, sources, fused.name
    opcheck(library.weigh, weighing)
    opcheck(library.weigh_backward, plain((*weighing, *library.weigh(*weighing)[1:], leaf(entries, HEADS))))
    opcheck(library.aggregate, summing)
    opcheck(library.aggregate_backward, plain((*summing, leaf(TARGETS, HEADS, 3), [has_all, True])))
