"""Cases: the things that get a score, each with its label, its split and its moment."""

from dataclasses import dataclass

import numpy as np

from jat.tasks.labels import Labels
from jat.tasks.splits import TRAIN, VALID


@dataclass(frozen=True)
class Cases:
    """Case i is node i of the graph."""

    labels: Labels
    split: np.ndarray  # int8 indices into `SPLITS`, or `NO_SPLIT`.
    periods: np.ndarray | None = None  # int8: the period in which each case first exists, if training is inductive.

    @property
    def seen(self) -> np.ndarray:
        """Marks the cases that training may see."""
        return np.ones(len(self.split), bool) if self.periods is None else self.periods == TRAIN

    @property
    def train(self) -> np.ndarray:
        """The labelled training cases."""
        return np.flatnonzero(self.labels.present & (self.split == TRAIN))

    @property
    def valid(self) -> np.ndarray:
        """The labelled validation cases."""
        return np.flatnonzero(self.labels.present & (self.split == VALID))
