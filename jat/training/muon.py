"""Muon (Jordan et al. 2024). torch's own is newer than our oldest torch, and works in bfloat16 on any CPU."""

from collections.abc import Mapping

import torch
from torch import Tensor

MOMENTUM = 0.9
_QUINTIC, _ITERATIONS = (3.4445, -4.775, 2.0315), 5


class Muon:
    """Moves each matrix along its Nesterov momentum U S V^T with the singular values S set to about one."""

    def __init__(self, matrices: Mapping[str, Tensor], lr: float, weight_decay: float) -> None:
        self.matrices, self.lr, self.weight_decay = matrices, lr, weight_decay
        self.state = {f"momentum/{name}": torch.zeros_like(matrix) for name, matrix in matrices.items()}

    @torch.no_grad()
    def step(self) -> None:
        by_shape: dict[torch.Size, list[tuple[Tensor, Tensor]]] = {}
        for matrix, momentum in zip(self.matrices.values(), self.state.values(), strict=True):
            if matrix.grad is not None:
                momentum.lerp_(matrix.grad, 1 - MOMENTUM)
                by_shape.setdefault(matrix.shape, []).append((matrix, matrix.grad.lerp(momentum, MOMENTUM)))
        for pairs in by_shape.values():
            matrices, directions = zip(*pairs, strict=True)
            for matrix, direction in zip(matrices, orthogonalized(torch.stack(directions)), strict=True):
                matrix.mul_(1 - self.lr * self.weight_decay).sub_(direction, alpha=self.lr)


def orthogonalized(x: Tensor) -> Tensor:
    """Newton-Schulz steps on [B, rows, columns]. They keep the singular vectors and lift the values to about one."""
    first, third, fifth = _QUINTIC
    x = x / (torch.linalg.matrix_norm(x, keepdim=True) + 1e-7)
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=third, alpha=fifth), x, beta=first)
    return x
