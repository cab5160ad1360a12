"""Which snapshots there are, and which cases go in each."""

from typing import NamedTuple

import numpy as np

from jat.structure.events import Events
from jat.tasks.splits import TEST, TRAIN, VALID
from jat_pipeline.errors import InputError
from jat_pipeline.ingestion.timed.cases import TimedCases
from jat_pipeline.ingestion.timed.log import Log
from jat_pipeline.settings.durations import round_length

WINDOW_UNITS = 3  # A snapshot holds the pairs with an event within so many units.
_MOST_SHARED_MOMENTS = 32  # With more in training, cases stand between snapshots.
_MOST_SPACED_SNAPSHOTS = 24  # In training.
_MOST_SMALL_SNAPSHOTS = 200  # The same, if so many hold few events. A case's neighbours are then fresher.
_FEW_TRAINING_EVENTS = 500_000
_MOST_SNAPSHOTS = 1000
_MOST_TRAINING_EVENTS = 8_000_000  # Over all the training snapshots.


class Rhythm(NamedTuple):
    """`HistoryTransform` says what these are."""

    unit: float
    spacing: float | None
    origins: list[float]


def choose_rhythm(cases: TimedCases, split: np.ndarray, tables: list[Events], log: Log, shares_moments: bool) -> Rhythm:
    """It depends on nothing after the training cases, but for the first moments of validation and of the test."""
    is_labelled = cases.labels.present
    train = cases.moments[is_labelled & (split == TRAIN)]
    train = train if len(train) else cases.moments
    history = train.max() - min(log.first, train.min())
    unit = cases.horizon or 0.0
    if cases.own_times is not None or not unit:
        unit = max(unit, log.length_of("wait") or 0.0, round_length(history / 12 or 1.0, log.dated))
    if shares_moments or len(np.unique(train)) <= _MOST_SHARED_MOMENTS:
        return Rhythm(unit, None, [])
    later = [cases.moments[is_labelled & (split == each)] for each in (VALID, TEST)]
    return spaced_rhythm(unit, train, [float(moments.min()) for moments in later if len(moments)], tables)


def spaced_rhythm(unit: float, train: np.ndarray, later_origins: list[float], tables: list[Events]) -> Rhythm:
    """The rhythm of cases that stand between the snapshots. `train` are the training cases' moments."""
    events = max(events_in(tables, train.max(), unit), 1)
    affordable = min(_MOST_TRAINING_EVENTS // events, _MOST_SPACED_SNAPSHOTS)
    cheap = min(_FEW_TRAINING_EVENTS // events, _MOST_SMALL_SNAPSHOTS)
    spacing = max(unit / 2, np.ptp(train) / max(affordable, cheap, 1))
    return Rhythm(unit, float(spacing), [float(train.min()), *later_origins])


def events_in(tables: list[Events], moment: float, unit: float) -> int:
    """Counts the events that a snapshot holds."""
    return sum(len(events.times[events.recent(moment, WINDOW_UNITS * unit)]) for events in tables)


def snapshot_moments(moments: np.ndarray, rhythm: Rhythm, fix: str) -> np.ndarray:
    """Returns the moment of the snapshot that a case at each of these moments belongs to."""
    found = moments
    if rhythm.spacing is not None:
        origins = np.array(rhythm.origins)[np.maximum(np.searchsorted(rhythm.origins, moments, side="right") - 1, 0)]
        found = np.minimum(origins + (moments - origins) // rhythm.spacing * rhythm.spacing, moments)
    if (count := len(np.unique(found))) > _MOST_SNAPSHOTS:
        raise InputError(f"These cases would need {count:,} snapshots, and the limit is {_MOST_SNAPSHOTS:,}. {fix}")
    return found


def first_affordable(moments: np.ndarray, tables: list[Events], unit: float) -> float:
    """Of the training snapshots at these ascending moments, returns the earliest to keep. The latest two stay."""
    totals = np.cumsum([events_in(tables, moment, unit) for moment in moments[::-1]])
    kept = max(int(np.searchsorted(totals, _MOST_TRAINING_EVENTS, side="right")), 2)
    return float(moments[-min(kept, len(moments))])
