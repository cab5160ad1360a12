"""Cases that lie long after the log's end. Their histories are stale, so training must see stale histories too."""

from typing import NamedTuple

import numpy as np

from jat.tasks.splits import TRAIN, VALID
from jat_pipeline.ingestion.timed.cases import TimedCases

STALENESS = "time since the end of the events that it sees"  # The title of a history.
_MOST_VIEWS_A_CASE = 4
_ENOUGH_VIEWS = 30_000


class Views(NamedTuple):
    """View v is the case `cases[v]` with the events up to `moments[v]`. The first views are the cases, in order."""

    cases: np.ndarray
    moments: np.ndarray


def stale_views(cases: TimedCases, split: np.ndarray, present: float, unit: float, seed: int) -> Views | None:
    """Returns None if most of the cases to come see all the events that precede them.

    Otherwise each training and validation case is set back as far as one of the cases to come lies after the present.
    Where they are few, each is seen several times, with different delays.
    """
    is_fitted_on = cases.labels.present & np.isin(split, (TRAIN, VALID))
    is_trained_on = cases.labels.present & (split == TRAIN)
    to_come = ~is_fitted_on & (cases.moments > cases.moments[is_fitted_on].max(initial=-np.inf))
    delays = np.maximum(cases.moments[to_come] - present, 0)
    if not (is_trained_on.any() and len(delays)) or np.median(delays) <= unit:
        return None
    if cases.moments[is_trained_on].max() > present:  # Training is then stale as it is.
        return None
    is_set_back = is_fitted_on & (cases.moments <= present)
    repeats = int(np.clip(_ENOUGH_VIEWS // is_set_back.sum(), 1, _MOST_VIEWS_A_CASE)) - 1
    which = np.concatenate([np.arange(len(split)), np.tile(np.flatnonzero(is_set_back), repeats)])
    drawn = np.random.default_rng(seed).choice(np.sort(delays), len(which))
    return Views(which, np.minimum(cases.moments[which] - drawn * is_set_back[which], present))
