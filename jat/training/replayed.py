"""Steps of a fixed shape, each replayed as one CUDA graph: sampling, forward, backward and the update."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, cast

import torch
from torch import Tensor

from jat.runtime.keys import LateKey
from jat.runtime.recording import Recorder
from jat.runtime.room import Room
from jat.sampling.on_device import TorchSampler
from jat.sampling.padded import PaddedSampler
from jat.training.batches import Batch, Step
from jat.training.objective import Objective
from jat.training.optimizer import Optimizer
from jat.training.orders import Orders

_STEPS_MEASURED = 8


class _Shape(NamedTuple):
    """A worker's numbers of nodes in the two losses. Each varies by at most one, and each pair has its recording."""

    labelled: int
    consistent: int


class ReplayedSteps:
    """Buffers are sized by a few trial samples. If one proves too small, the epoch is undone and run again with a
    larger one, so the sizes never change a result. Workers add up their gradients between replays.
    """

    name = "cuda-graph"

    def __init__(self, objective: Objective, optimizer: Optimizer) -> None:
        """Needs no other worker, so one may fail here while the others wait."""
        self.objective, self.optimizer, self.batches = objective, optimizer, objective.batches
        steps, self._is_alone = self.batches.steps(1), self.batches.ranks.count == 1
        self.orders, self.room = Orders(objective, steps), Room()
        self.sampler = PaddedSampler(cast(TorchSampler, self.batches.loader.sampler), self.room)
        self._parameters = list(objective.parameters())
        self._gradients = torch.zeros(sum(p.numel() for p in self._parameters), device=self.batches.device)
        self._total = self._gradients.new_zeros(())

        # The eager step goes first, because a recording keeps a step's memory to itself.
        self.objective.train()
        expected = self._flat_gradient(objective(steps[0], self.batches.prepare(steps[0]), 1)[0])
        self._measure(steps)
        self.record()
        self._check(steps[0], expected)

    def _measure(self, steps: list[Step]) -> None:
        """Sizes the buffers. The rehearsed steps must fit too, since one that overflows leaves the sampler dirty."""
        numbers = {*range(min(len(steps), _STEPS_MEASURED)), *self._first_of_each_shape(steps).values()}
        sizes = None
        # The first round finds which keys there are. A buffer that grows can also make a later one grow.
        while sizes != self.room.sizes:
            sizes = dict(self.room.sizes)
            for number in sorted(numbers):
                self.orders.send(number, steps[number], 1)
                self._batch(self._shape(steps[number]))
        self.room.measuring = False

    def _first_of_each_shape(self, steps: list[Step]) -> dict[_Shape, int]:
        numbers: dict[_Shape, int] = {}
        for number, step in enumerate(steps):
            numbers.setdefault(self._shape(step), number)
        return numbers

    def record(self) -> None:
        """Changes no weight."""
        self._replays: dict[_Shape, Callable[[], None]] = {}
        recorder, steps = Recorder(self.batches.device), self.batches.steps(1)
        self.objective.train()
        for parameter, part in zip(self._parameters, self._by_parameter(self._gradients), strict=True):
            parameter.grad = part.view_as(parameter)
        for shape, number in self._first_of_each_shape(steps).items():
            self.orders.send(number, steps[number], 1)
            self._replays[shape] = recorder.record(partial(self._step, shape), partial(self._differentiate, shape))

    def run(self, epoch: int, on_step: Callable[[float], None]) -> float:
        steps, ranks = self.batches.steps(epoch), self.batches.ranks
        undo = self._remember()
        while True:
            self._total.zero_()
            for number, step in enumerate(steps):
                self.orders.send(number, step, epoch)
                self._replays[self._shape(step)]()
                if not self._is_alone:
                    ranks.sum_(self._gradients)
                    self.optimizer.step()
                on_step((number + 1) / len(steps))
            has_grown = self.room.grow()
            total, overflows = ranks.sum_(torch.stack([self._total, self._total.new_tensor(has_grown)])).tolist()
            if not overflows:
                return total
            undo()
            if has_grown:
                self.sampler.clear()
                self.record()

    def _remember(self) -> Callable[[], None]:
        """Returns what puts the weights and the optimiser's state back as they are now."""
        state = [*(parameter.detach() for parameter in self._parameters), *self.optimizer.state.values()]
        before = torch.cat([tensor.flatten() for tensor in state])

        def undo() -> None:
            for tensor, saved in zip(state, before.split([tensor.numel() for tensor in state]), strict=True):
                tensor.copy_(saved.view_as(tensor))

        return undo

    def _check(self, step: Step, expected: Tensor) -> None:
        """A number that the recording froze, or padding that leaks into a sum, would otherwise go unnoticed."""
        undo = self._remember()
        self.orders.send(0, step, 1)
        self._replays[self._shape(step)]()
        undo()
        errors, sizes = (
            torch.stack([part.norm() for part in self._by_parameter(flat)])
            for flat in (self._gradients - expected, expected)
        )
        tolerance = 0.3 if self.batches.hyper.bf16 else 0.03
        if not (errors <= tolerance * (sizes + 0.05 * sizes.norm()) + 1e-6).all():
            raise ArithmeticError("a replayed step's gradients differ from an eager one's")

    def _by_parameter(self, flat: Tensor) -> tuple[Tensor, ...]:
        return flat.split([parameter.numel() for parameter in self._parameters])

    def _flat_gradient(self, loss: Tensor, out: Tensor | None = None) -> Tensor:
        gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        return torch.cat([gradient.flatten() for gradient in gradients], out=out)

    def _shape(self, step: Step) -> _Shape:
        return _Shape(len(self.batches.share(step.labelled)), len(self.batches.share(step.consistent)))

    def _batch(self, shape: _Shape) -> Batch:
        batches, orders, key = self.batches, self.orders, LateKey(self.orders.keys)
        if batches.never_changes:
            return batches.only_batch
        blocks = self.sampler.sample(orders.nodes, orders.count, batches.hyper.fanouts, key)
        return Batch(
            x=batches.inputs(blocks[0].node_ids, orders.hidden, key, self.room),
            blocks=blocks,
            c=[batches.loader.c(block, batches.device) for block in blocks],
            labelled=orders.labelled[: shape.labelled],
            labels=orders.labels[: shape.labelled],
            consistent=orders.consistent[: shape.consistent],
        )

    def _differentiate(self, shape: _Shape) -> None:
        key, (weight, consistency) = LateKey(self.orders.keys), self.orders.factors
        loss, supervised = self.objective.network_loss(self._batch(shape), key, weight, consistency)
        self._flat_gradient(loss, self._gradients)
        self._total += supervised

    def _step(self, shape: _Shape) -> None:
        self._differentiate(shape)
        if self._is_alone:
            self.optimizer.step()
