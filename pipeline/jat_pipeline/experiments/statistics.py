"""Summaries of scores over seeds."""

from collections.abc import Mapping

import numpy as np
from scipy import stats

from jat_pipeline.storage.records import Record


class Spread(Record):
    mean: float
    deviation: float  # Of the sample.
    scores: list[float]


class Difference(Record):
    model: str
    against: str
    mean: float
    low: float
    high: float


def spread(scores: list[float]) -> Spread:
    return Spread(mean=float(np.mean(scores)), deviation=float(np.std(scores, ddof=len(scores) > 1)), scores=scores)


def paired_interval(scores: Mapping[str, list[float]], model: str, against: str, level: float = 0.95) -> Difference:
    """Student's interval for the mean difference, seed by seed. It covers the seeds, not the split."""
    differences = np.subtract(scores[model], scores[against])
    count = len(differences)
    mean = float(differences.mean())
    half = float(stats.t.ppf((1 + level) / 2, count - 1) * differences.std(ddof=1) / np.sqrt(count))
    return Difference(model=model, against=against, mean=mean, low=mean - half, high=mean + half)
