import numpy as np
import pytest
import torch

from jat.training.adam import Adam, Group
from jat.training.muon import MOMENTUM, Muon, orthogonalized
from tests.support.training import make_trainer


@pytest.mark.parametrize("decoupled", [False, True])
def test_our_adam_takes_torchs_steps(decoupled):
    ours, theirs = ([torch.nn.Parameter(torch.linspace(-1, n, 4)) for n in range(3)] for _ in range(2))
    groups = [{"params": theirs[:2], "weight_decay": 0.5}, {"params": theirs[2:], "lr": 0.3, "weight_decay": 0}]
    sides = {
        Adam([Group(ours[:2], 0.1, 0.5), Group([], 1, 0), Group(ours[2:], 0.3, 0)], decoupled): ours,
        (torch.optim.AdamW if decoupled else torch.optim.Adam)(groups, 0.1): theirs,
    }
    for optimizer, (first, second, third) in sides.items():
        for step in range(4):
            first.grad = second.grad = third.grad = None
            (first.exp() + (third.sin() * second if step % 2 else 0)).sum().backward()
            optimizer.step()
    torch.testing.assert_close(ours, theirs)


def test_orthogonalizing_keeps_the_singular_vectors_and_evens_the_values():
    torch.manual_seed(0)
    matrix = torch.randn(6, 12) * torch.logspace(-1, 0, 6)[:, None]
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    values = left.T @ orthogonalized(matrix[None])[0] @ right.T
    torch.testing.assert_close(values, values.diag().diag(), atol=1e-3, rtol=0)
    assert values.diag().min() > 0.65 and values.diag().max() < 1.25


@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="this torch has no Muon")
def test_our_muon_takes_torchs_steps():
    torch.manual_seed(0)
    start, goal = torch.randn(2, 6, 12)
    ours, theirs = (torch.nn.Parameter(start.clone()) for _ in range(2))
    sides = {Muon({"w": ours}, 0.1, 0.2): ours, torch.optim.Muon([theirs], 0.1, 0.2, MOMENTUM): theirs}
    for optimizer, matrix in sides.items():
        for _ in range(5):
            matrix.grad = (matrix - goal).detach() ** 3
            optimizer.step()
    assert (ours - theirs).norm() < 0.03 * (ours - start).norm()  # torch's works in bfloat16.


def test_the_mean_of_the_weights_is_kept_and_changes_no_step():
    options = {"model": {"blocks": 2}, "batch_size": 15, "optimizer": "muon"}
    plain, averaged, steps = make_trainer(**options), make_trainer(averaging=True, **options), []
    plain.run_epoch(lambda _: steps.append(plain.objective.network.lin.weight.detach().clone()))
    averaged.run_epoch()
    shares = np.array([1, 9, 45, 165]) / 220  # Step t of 4 weighs as the binomial coefficient (t + 7, 8).
    expected = sum(share * weights for share, weights in zip(shares, steps, strict=True))
    torch.testing.assert_close(averaged.best_weights["network.lin.weight"], expected)
    assert torch.equal(averaged.objective.network.lin.weight, steps[-1])
