"""Weights for a mean of several models' probabilities."""

import numpy as np

from jat.tasks.task import Task

ROUNDS = 20


def blend_weights(task: Task, probabilities: list[np.ndarray], labels: np.ndarray) -> list[float]:
    """Greedy selection with replacement (Caruana et al. 2004), by the loss on these validation nodes.

    The loss is steadier than accuracy on a few hundred nodes. With none at all, the weights are equal.
    """
    if not len(labels):
        return [1 / len(probabilities)] * len(probabilities)
    counts, total = [0] * len(probabilities), np.zeros(probabilities[0].shape)
    for size in range(1, ROUNDS + 1):
        best = int(np.argmin([task.losses((total + member) / size, labels).sum() for member in probabilities]))
        counts[best] += 1
        total += probabilities[best]
    return [count / ROUNDS for count in counts]
