"""Cases that lie long after the log's end. Their histories are stale, so training must see stale histories too."""

import numpy as np

from jat.tasks.splits import TRAIN, VALID
from jat_pipeline.ingestion.timed.cases import TimedCases

STALENESS = "time since the end of the events that it sees"  # The title of a history.


def stale_views(cases: TimedCases, split: np.ndarray, present: float, unit: float, seed: int) -> np.ndarray | None:
    """Returns the moment up to which each case sees events, or None if most cases to come see all that precedes them.

    Each training and validation case is set back as far as one of the cases to come lies after the present.
    """
    is_fitted_on = cases.labels.present & np.isin(split, (TRAIN, VALID))
    is_trained_on = cases.labels.present & (split == TRAIN)
    to_come = ~is_fitted_on & (cases.moments > cases.moments[is_fitted_on].max(initial=-np.inf))
    delays = np.maximum(cases.moments[to_come] - present, 0)
    if not (is_trained_on.any() and len(delays)) or np.median(delays) <= unit:
        return None
    if cases.moments[is_trained_on].max() > present:  # Training is then stale as it is.
        return None
    drawn = np.random.default_rng(seed).choice(np.sort(delays), len(split))
    is_set_back = is_fitted_on & (cases.moments <= present)
    return np.where(is_set_back, cases.moments - drawn, np.minimum(cases.moments, present))
