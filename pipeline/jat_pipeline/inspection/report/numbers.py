"""How good predicted numbers are."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jat.tasks.splits import sample
from jat_pipeline.artifacts.predictions import MODEL
from jat_pipeline.inspection.report.quality import Quality

_MOST_POINTS = 1500
_BARS = 12


class Scatter(NamedTuple):
    points: list[tuple[float, float]]  # In a box of 100 by 100, with y downwards.
    ticks: list[tuple[int, str]]  # (place from 0 to 100, value)


class NumberQuality(Quality):
    SECTION = "numbers.html"

    def by_node(self, guess: np.ndarray) -> np.ndarray:
        return np.abs(guess - self.labels.values)

    def by_label(self) -> list[tuple[str, int, list[float]]]:
        tenths = self.labels.as_classes(np.arange(len(self.nodes)), 10).values
        return self.by_group(_ranges(self.labels.values, tenths))

    def errors(self) -> list[tuple[str, int]]:
        """Returns a histogram of prediction - label. The outermost bars also hold the hundredth beyond them."""
        errors = self.guesses[MODEL].values - self.labels.values
        low, high = np.quantile(errors, [0.01, 0.99])
        edges = np.linspace(low, high, _BARS + 1)[1:-1]
        return [(name, int(inside.sum())) for name, inside in _ranges(errors, np.searchsorted(edges, errors))]

    def scatter(self) -> Scatter:
        """The axes have the scale of the loss, which keeps a heavy tail in the picture."""
        scale = self.task.target.scale
        some = sample(np.arange(len(self.nodes)), _MOST_POINTS)
        assert scale is not None
        both = scale.squeezed(np.stack([self.labels.values[some], self.guesses[MODEL].values[some]]))
        across, up = (100 * (both - both.min()) / (np.ptp(both) or 1)).round(1).tolist()
        values = scale.center + scale.spread * np.sinh(np.linspace(both.min(), both.max(), 5))
        return Scatter(
            [(x, round(100 - y, 1)) for x, y in zip(across, up, strict=True)],
            [*zip(range(0, 101, 25), map(_brief, values), strict=True)],
        )


def _brief(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"


def _ranges(values: np.ndarray, groups: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    for group in np.unique(groups):
        ends = dict.fromkeys(_brief(end) for end in (values[groups == group].min(), values[groups == group].max()))
        yield " to ".join(ends), groups == group
