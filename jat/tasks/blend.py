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
    likelihoods = [task.likelihoods(member, labels).astype(np.float64) for member in probabilities]
    counts, total = [0] * len(likelihoods), np.zeros_like(likelihoods[0])
    for _ in range(ROUNDS):
        best = int(np.argmax([np.log(total + member + 1e-12).sum() for member in likelihoods]))
        counts[best] += 1
        total += likelihoods[best]
    return [count / ROUNDS for count in counts]
