"""Summaries of scores over seeds."""

from collections.abc import Sequence

import numpy as np
from scipy import stats


def spread(scores: Sequence[float]) -> dict[str, float]:
    """The mean, and the sample standard deviation."""
    return {"mean": float(np.mean(scores)), "deviation": float(np.std(scores, ddof=len(scores) > 1))}


def paired_interval(first: Sequence[float], second: Sequence[float], level: float = 0.95) -> dict[str, float]:
    """Student's interval for the mean of first - second, seed by seed. It covers the seeds, not the split."""
    differences = np.subtract(first, second)
    count, mean = len(differences), float(differences.mean())
    half = float(stats.t.ppf((1 + level) / 2, count - 1) * differences.std(ddof=1) / np.sqrt(count))
    return {"mean": mean, "low": mean - half, "high": mean + half}
