"""This process's place among the workers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import Tensor


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    count: int = 1

    def sum_(self, tensor: Tensor) -> Tensor:
        if self.count > 1:
            dist.all_reduce(tensor)
        return tensor

    @contextmanager
    def adding_gradients(self, parameters: Sequence[Tensor]) -> Iterator[None]:
        """After the block, which runs meanwhile, each parameter's gradient is the sum over the workers."""
        if self.count == 1:
            yield
            return
        flat = torch.cat([(torch.zeros_like(p) if p.grad is None else p.grad).flatten() for p in parameters])
        exchange = dist.all_reduce(flat, async_op=True)
        yield
        exchange.wait()
        for parameter, part in zip(parameters, flat.split([p.numel() for p in parameters]), strict=True):
            parameter.grad = part.view_as(parameter)

    def broadcast_(self, tensor: Tensor, owner: int) -> Tensor:
        if self.count > 1:
            dist.broadcast(tensor, owner)
        return tensor

    def agree_on(self, number: int, device: torch.device) -> int:
        """Returns the first worker's `number`. `device` is where the workers exchange their tensors."""
        return number if self.count == 1 else int(self.broadcast_(torch.tensor(number, device=device), 0))
