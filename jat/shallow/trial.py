"""Deciding on a small sample that a simpler model is not worth fitting in full."""

import numpy as np

from jat.tasks.task import Task

_FEWEST_NODES = 2_500
_SHARE = 8  # A trial takes one node in so many.
_HOPELESS_GAP = 0.5  # In nats a node. A ratio alone would mislead where both losses are tiny.


def trial_size(task: Task, nodes: int) -> int | None:
    """Returns how many of these training nodes to try first, or None if the full fit is about as quick.

    Only many classes make a fit slow. With two, a sample could also hold too few of the rarer one to tell.
    """
    has_many_classes = task.target.num_classes > 2 and task.classes_exclude_each_other
    return max(nodes // _SHARE, _FEWEST_NODES) if has_many_classes and nodes >= 4 * _FEWEST_NODES else None


def is_hopeless(task: Task, probabilities: np.ndarray, labels: np.ndarray, rival_loss: float) -> bool:
    """Tells whether a trial's validation loss is so far behind its rival's that more nodes would not close the gap."""
    loss = task.losses(probabilities, labels, floor=1e-3).mean()
    return bool(loss > rival_loss + max(rival_loss, _HOPELESS_GAP))
