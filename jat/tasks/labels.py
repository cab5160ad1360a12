"""The nodes' labels, in the forms that tasks take."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

ClassName = bool | int | str


@dataclass(frozen=True)
class Labels:
    """`values` are places in `names` [N], or 0/1 [N, K] for several labels a node; -1 is no label."""

    names: list[ClassName]
    values: np.ndarray

    NO_LABEL: ClassVar[float] = -1

    @staticmethod
    def none(count: int) -> "Labels":
        """The labels of `count` nodes of which none has one."""
        return Labels([], np.full(count, Labels.NO_LABEL, np.int32))

    @property
    def multilabel(self) -> bool:
        return self.values.ndim == 2

    @property
    def present(self) -> np.ndarray:
        return (self.values[:, 0] if self.multilabel else self.values) >= 0

    def of(self, nodes: np.ndarray | slice) -> "Labels":
        return type(self)(self.names, self.values[nodes])

    def like(self, values: np.ndarray) -> "Labels":
        """Other values in the same form, such as predictions."""
        return type(self)(self.names, values)

    def without(self, nodes: np.ndarray) -> "Labels":
        """A copy in which these nodes have no label."""
        values = self.values.copy()
        values[nodes] = self.NO_LABEL
        return self.like(values)

    def as_classes(self, nodes: np.ndarray, count: int = 5) -> "Labels":
        """Numbers are cut at the quantiles of these `nodes`."""
        return self

    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """(node, class) for each label that a node has, by node."""
        if self.multilabel:
            nodes, classes = np.nonzero(self.values == 1)
            return nodes, classes
        nodes = np.flatnonzero(self.present)
        return nodes, self.values[nodes]

    def counts(self) -> np.ndarray:
        """Each class's number of nodes."""
        return np.bincount(self.pairs()[1], minlength=len(self.names))

    def as_indicators(self) -> "Labels":
        """In the form [N, K]."""
        matrix = np.zeros((len(self.values), len(self.names)), np.int8)
        matrix[self.pairs()] = 1
        matrix[~self.present] = -1
        return Labels(self.names, matrix)

    def renumbered(self, first: list[ClassName]) -> "Labels":
        """With these classes first, matched as text, and any others after them."""
        known = set(map(str, first))
        names = [*first, *(name for name in self.names if str(name) not in known)]
        places = {str(name): place for place, name in enumerate(names)}
        numbers = np.array([*(places[str(name)] for name in self.names), -1])
        if not self.multilabel:
            return Labels(names, numbers[self.values])
        matrix = np.zeros((len(self.values), len(names)), np.int8)
        matrix[:, numbers[:-1]] = self.values
        matrix[~self.present] = -1
        return Labels(names, matrix)


class Quantities(Labels):
    """`values` are float64 [N], and NaN is no label. There are no `names`."""

    NO_LABEL = np.nan

    @property
    def present(self) -> np.ndarray:
        return ~np.isnan(self.values)

    def as_classes(self, nodes: np.ndarray, count: int = 5) -> Labels:
        cuts = quantile_cuts(self.values[nodes], count)
        classes = np.where(self.present, np.searchsorted(cuts, self.values), -1)
        return Labels(list(range(len(cuts) + 1)), classes.astype(np.int32))

    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        return np.empty(0, int), np.empty(0, int)

    def renumbered(self, first: list[ClassName]) -> Labels:
        return self


def quantile_cuts(values: np.ndarray, parts: int) -> np.ndarray:
    """Distinct, and each with some value above it."""
    if not len(values):
        return np.empty(0)
    cuts = np.unique(np.quantile(values, np.arange(1, parts) / parts, method="lower"))
    lower = values[values < values.max()]
    return np.unique(np.minimum(cuts, lower.max())) if len(lower) else np.empty(0)
