"""Choosing how an epoch's steps run."""

from collections.abc import Callable
from typing import Protocol

import torch

from jat.kernels.backends import choose, in_one_line
from jat.training.eager import EagerSteps
from jat.training.objective import Objective
from jat.training.optimizer import Optimizer


class Steps(Protocol):
    name: str

    def run(self, epoch: int, on_step: Callable[[float], None]) -> float:
        """Train for an epoch, and return the sum of its steps' cross-entropies."""


def choose_steps(objective: Objective, optimizer: Optimizer, sampler: str) -> tuple[Steps, str | None]:
    """(replayed steps if every worker can record them, and eager ones if not; on a GPU, the reason why not)"""
    device, ranks = objective.batches.device, objective.batches.ranks
    for parameter in objective.parameters():
        ranks.broadcast_(parameter.detach(), 0)
    if device.type != "cuda":
        return EagerSteps(objective, optimizer), None
    replayed, reason = None, obstacle(objective, sampler)
    if reason is None:
        try:
            from jat.training.replayed import ReplayedSteps  # Needs Triton.

            replayed = ReplayedSteps(objective, optimizer)
        except torch.OutOfMemoryError:
            reason = "the card has too little memory to record them"
        except Exception as error:
            reason = f"recording failed ({in_one_line(error)})"
    if ranks.sum_(torch.tensor(int(replayed is None), device=device)) or replayed is None:
        return EagerSteps(objective, optimizer), reason or "another worker could not record them"
    return replayed, None


def obstacle(objective: Objective, sampler: str) -> str | None:
    """What would need the host in the middle of a step."""
    batches = objective.batches
    backends = {attention.backend for attention in objective.network.attentions()}
    if "reference" in backends or choose(torch.empty(0, device=batches.device)) != "triton":
        return "the Triton kernels are not in use"
    if sampler != "auto":
        return f"the {sampler} sampler was chosen"
    if batches.loader.placement == "host":
        return "the graph is kept on the host"
    if objective.structure is not None:
        return "C is trained with the network"
    if batches.hyper.consistency and batches.ranks.count > 1:
        return "the consistency loss needs a count from the other workers"
    return None
