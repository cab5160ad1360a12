import pytest
import torch

from jat.graph.block import Pattern, SparseRows
from jat.kernels.dense import dropout, elu_dropout_

NODES = torch.arange(300) * 7


def test_fused_elu_and_dropout_equal_torchs_under_the_same_mask():
    torch.manual_seed(0)
    x, bias, upstream = (
        (3 * torch.randn(300, 37)).requires_grad_(),
        torch.randn(37, requires_grad=True),
        torch.randn(300, 37),
    )
    mask = dropout(torch.ones(300, 37), NODES, 0.3, 5)
    assert (mask == 0).float().mean() == pytest.approx(0.3, abs=0.02)
    outs = elu_dropout_(x.clone(), bias, NODES, 0.3, 5), torch.nn.functional.elu(x + bias) * mask
    found, expected = ([out, *torch.autograd.grad(out, [x, bias], upstream)] for out in outs)
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)


def test_a_nodes_mask_is_the_same_in_any_batch_and_either_layout():
    whole = dropout(torch.ones(300, 8), NODES, 0.5, 1)
    rows = SparseRows(Pattern(torch.tensor([0, 8, 16]), torch.arange(8).repeat(2), 8), torch.ones(16))
    assert torch.equal(dropout(rows, NODES[[9, 2]], 0.5, 1).values, whole[[9, 2]].flatten())
    assert not torch.equal(dropout(torch.ones(300, 8), NODES, 0.5, 2), whole)
