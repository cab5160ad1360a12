"""From a predicted median to a mean and an interval, by how validation's labels lay around such predictions."""

from dataclasses import dataclass

import numpy as np

from jat.tasks.task import LabelScale

COVERAGE = 0.8
_NODES_A_BAND, _MOST_BANDS = 60, 20


@dataclass(frozen=True)
class Residuals:
    """Validation nodes are cut into bands of alike predictions, and each field has a value for each band.

    All is on the squeezed scale, where a residual is roughly a relative error. Between bands it is interpolated.
    """

    centers: tuple[float, ...]
    excesses: tuple[float, ...]  # The mean label less the mean prediction, in units of `_unit`.
    lows: tuple[float, ...]
    highs: tuple[float, ...]

    @classmethod
    def fit(cls, scale: LabelScale, predictions: np.ndarray, labels: np.ndarray) -> "Residuals":
        squeezed = scale.squeezed(predictions)
        errors = scale.squeezed(labels) - squeezed
        count = int(np.clip(len(labels) // _NODES_A_BAND, 1, _MOST_BANDS))
        cuts = np.unique(np.quantile(squeezed, np.arange(1, count) / count))
        numbers = np.searchsorted(cuts, squeezed)
        bands = [np.flatnonzero(numbers == number) for number in np.unique(numbers)]
        centers = tuple(float(squeezed[band].mean()) for band in bands)
        # Each band's excess is measured with the weights by which it is later interpolated, so that the total is right.
        shares = [np.interp(squeezed, centers, row) for row in np.eye(len(bands))]
        unit = _unit(scale, squeezed)
        excesses = tuple(float(share @ (labels - predictions) / (share @ unit)) for share in shares)

        def leaving_out(tail: float) -> "Residuals":
            lows, highs = np.transpose([np.quantile(errors[b], [tail, 1 - tail], method="weibull") for b in bands])
            return cls(centers, excesses, tuple(lows.tolist()), tuple(highs.tolist()))

        def miss(candidate: "Residuals") -> float:
            columns = candidate.columns(scale, predictions)
            return abs(np.mean((columns["low"] <= labels) & (labels <= columns["high"])) - COVERAGE)

        # Where many labels are the least possible, such as no spend, none falls below `low`, so `high` can be tighter.
        return min(map(leaving_out, np.linspace((1 - COVERAGE) / 2, 1 - COVERAGE, 11)), key=miss)

    def columns(self, scale: LabelScale, predictions: np.ndarray) -> dict[str, np.ndarray]:
        squeezed = scale.squeezed(predictions)
        excess, low, high = (np.interp(squeezed, self.centers, each) for each in (self.excesses, self.lows, self.highs))
        return {
            "expected": np.maximum(predictions + excess * _unit(scale, squeezed), scale.low),
            "low": np.minimum(scale.restored(squeezed + low), predictions),
            "high": np.maximum(scale.restored(squeezed + high), predictions),
        }


def _unit(scale: LabelScale, squeezed: np.ndarray) -> np.ndarray:
    """What one step on the squeezed scale is worth there, in the label's own units."""
    return scale.spread * np.cosh(squeezed)
