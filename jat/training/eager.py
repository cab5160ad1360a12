"""Steps that the host leads through, operation by operation. They run on any device, with any setting."""

from collections.abc import Callable

import torch

from jat.runtime.allocator import HeapGuard
from jat.training.objective import Objective
from jat.training.optimizer import Optimizer


class EagerSteps:
    """Workers add up their gradients in one exchange, during which each prepares its next batch.

    torch's `DistributedDataParallel` cannot do the second, and loads the compiler, which takes each worker seconds.
    """

    name = "eager"

    def __init__(self, objective: Objective, optimizer: Optimizer) -> None:
        self.objective, self.optimizer, self.batches = objective, optimizer, objective.batches
        self._parameters, self._heap = list(objective.parameters()), HeapGuard()

    def run(self, epoch: int, on_step: Callable[[float], None]) -> float:
        batches, ranks = self.batches, self.batches.ranks
        if epoch > 1:
            self._heap.after_step()  # Validation's rows are free now, and may be far larger than a step's.
        total, coming = torch.zeros((), device=batches.device), batches.epoch(epoch)
        current, done = next(coming, None), 0
        while current:
            step, batch = current
            if batches.device.type != "cpu" or (batches.hyper.bf16 and not batches.in_bfloat16):
                torch.manual_seed(step.key + ranks.rank)  # These may use torch's own dropout.
            self.optimizer.zero_grad()
            loss, supervised = self.objective(step, batch, epoch)
            loss.backward()
            with ranks.adding_gradients(self._parameters):
                current, done = next(coming, None), done + 1
            self.optimizer.step()
            total += supervised
            self._heap.after_step()
            on_step(done / batches.num_steps)
        return float(ranks.sum_(total))
