"""Steps that the host leads through, operation by operation. They run on any device, with any setting."""

from collections.abc import Callable

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from jat.runtime.allocator import HeapGuard
from jat.training.batches import Step
from jat.training.objective import Objective
from jat.training.optimizer import Optimizer


class EagerSteps:
    name = "eager"

    def __init__(self, objective: Objective, optimizer: Optimizer) -> None:
        self.objective, self.optimizer, self.batches = objective, optimizer, objective.batches
        self._loss: nn.Module = self._distribute() if self.batches.ranks.count > 1 else objective
        self._heap = HeapGuard()

    def run(self, epoch: int, on_step: Callable[[float], None]) -> float:
        batches, ranks = self.batches, self.batches.ranks
        total = torch.zeros((), device=batches.device)
        for done, (step, batch) in enumerate(batches.epoch(epoch), 1):
            if batches.device.type != "cpu" or batches.hyper.bf16:
                torch.manual_seed(step.key + ranks.rank)  # These may use torch's own dropout.
            self.optimizer.zero_grad()
            loss, supervised = self._loss(step, batch, epoch)
            (loss * ranks.count).backward()  # DDP averages, and the parts must add.
            self.optimizer.step()
            total += supervised
            self._heap.after_step()
            on_step(done / batches.num_steps)
        return float(ranks.sum_(total))

    def _distribute(self) -> nn.Module:
        devices = [self.batches.device] if self.batches.device.type == "cuda" else None
        wrapped = DistributedDataParallel(self.objective, device_ids=devices, broadcast_buffers=False)
        # DDP regroups its buckets after the first step, which changes how sums round. Spending that step on
        # no nodes makes a resumed run round as an undisturbed one does.
        none = self.batches.train[:0]
        step = Step(0, none, none, none)
        wrapped(step, self.batches.prepare(step), 0)[0].backward()
        return wrapped
