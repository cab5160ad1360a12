"""A running mean of the weights. It does what a falling learning rate would, without knowing when training ends."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor


class Average:
    """After step t: mean += 9 / (t + 8) * (weights - mean), which mostly remembers the last tenth of the steps."""

    def __init__(self, parameters: Mapping[str, Tensor]) -> None:
        self._pairs = [(parameter.detach(), parameter.detach().clone()) for parameter in parameters.values()]
        self._steps = self._pairs[0][0].new_zeros(())
        self.state = {f"mean/{name}": mean for name, (_, mean) in zip(parameters, self._pairs, strict=True)}
        self.state["mean/steps"] = self._steps

    def step(self) -> None:
        share = 9 / (self._steps.add_(1) + 8)
        for weights, mean in self._pairs:
            mean.lerp_(weights, share)

    @contextmanager
    def in_place_of_the_weights(self) -> Iterator[None]:
        self._swap()
        try:
            yield
        finally:
            self._swap()

    @torch.no_grad()
    def _swap(self) -> None:
        for weights, mean in self._pairs:
            before = weights.clone()
            weights.copy_(mean)
            mean.copy_(before)
