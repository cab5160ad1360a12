"""torch's fused Adam, through its function. Its class loads the compiler, which adds two seconds to every run."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.optim.adam import adam


@dataclass(frozen=True)
class Group:
    parameters: list[Tensor]
    lr: float
    weight_decay: float


class Adam:
    """`state` is named `number/moment`, with the parameters numbered through the groups. AdamW is `decoupled`."""

    def __init__(self, groups: Sequence[Group], decoupled: bool = False) -> None:
        self.groups, self.decoupled, self.state = groups, decoupled, dict[str, Tensor]()
        self._numbers = {p: number for number, p in enumerate(p for group in groups for p in group.parameters)}
        for parameter, number in self._numbers.items():
            self.state[f"{number}/step"] = parameter.new_zeros((), dtype=torch.float32)
            self.state[f"{number}/exp_avg"] = torch.zeros_like(parameter)
            self.state[f"{number}/exp_avg_sq"] = torch.zeros_like(parameter)

    @torch.no_grad()
    def step(self) -> None:
        for group in self.groups:
            gradients = {parameter: parameter.grad for parameter in group.parameters if parameter.grad is not None}
            means, squares, steps = (
                [self.state[f"{self._numbers[parameter]}/{moment}"] for parameter in gradients]
                for moment in ("exp_avg", "exp_avg_sq", "step")
            )
            adam(
                list(gradients),
                list(gradients.values()),
                means,
                squares,
                [],
                steps,
                fused=True,
                decoupled_weight_decay=self.decoupled,
                lr=group.lr,
                weight_decay=group.weight_decay,
                beta1=0.9,
                beta2=0.999,
                eps=1e-8,
                amsgrad=False,
                maximize=False,
            )
