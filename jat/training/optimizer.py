"""All that happens to the weights after a step's gradients are known."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol

from torch import Tensor

from jat.training.adam import Adam, Group
from jat.training.averaging import Average
from jat.training.hyperparameters import Hyperparameters
from jat.training.muon import Muon
from jat.training.objective import Objective

_ATTENTION_PARAMETERS = ("att_src", "att_dst", "gate", "node_gate", "epsilon_logit", "channel_weights")
_MUON_FACTOR = 3.0  # Its rate over Adam's.


class Update(Protocol):
    state: dict[str, Tensor]  # Changed in place, and read from no host, so that a CUDA graph can hold the step.

    def step(self) -> None: ...


class Optimizer:
    """Adam; or Muon for the network's hidden matrices and AdamW for the rest. Then any averaging."""

    def __init__(self, objective: Objective, hyper: Hyperparameters) -> None:
        self._objective, uses_muon = objective, hyper.optimizer == "muon"
        matrices = objective.network.hidden_matrices() if uses_muon else {}
        attention, others = list[Tensor](), list[Tensor]()
        for name, parameter in objective.network.named_parameters():
            if name not in matrices:
                (attention if name.endswith(_ATTENTION_PARAMETERS) else others).append(parameter)
        decay = hyper.weight_decay if hyper.attention_weight_decay is None else hyper.attention_weight_decay
        groups = [Group(others, hyper.lr, hyper.weight_decay), Group(attention, hyper.attention_lr or hyper.lr, decay)]
        if objective.structure is not None:
            groups.append(Group(list(objective.structure.parameters()), hyper.lr, 0.0))
        self._average = Average(dict(objective.named_parameters())) if hyper.averaging else None
        self._updates: list[Update] = [Adam(groups, decoupled=uses_muon)]
        self._updates += [Muon(matrices, _MUON_FACTOR * hyper.lr, hyper.weight_decay)] if matrices else []
        self._updates += [self._average] if self._average else []
        self.state = {name: value for update in self._updates for name, value in update.state.items()}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        for name, value in state.items():
            self.state[name].copy_(value)

    def zero_grad(self) -> None:
        self._objective.zero_grad()

    def step(self) -> None:
        for update in self._updates:
            update.step()

    def averaged(self) -> AbstractContextManager[None]:
        """Inside it, the network has the weights that are validated and kept."""
        return self._average.in_place_of_the_weights() if self._average else nullcontext()
