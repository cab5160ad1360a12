"""Splitting edges by their times, so that the model is fitted only on labels that had arrived when the test began."""

import numpy as np

from jat.tasks import chronology
from jat.tasks.splits import NO_SPLIT, TEST, TRAIN, VALID
from jat_pipeline.errors import InputError
from jat_pipeline.ingestion.edge_cases.cases import EdgeCases
from jat_pipeline.ingestion.timed.cases import TimedCases
from jat_pipeline.ingestion.timed.splitting import TimedSplit, split_without_gaps, with_validation


def split_by_time(cases: TimedCases, edges: EdgeCases) -> TimedSplit:
    is_labelled = cases.labels.present
    found = split_without_gaps(cases, edges)
    if edges.model:
        return found
    # An edge without a label is neither trained nor tested on, so only the user's own column gives it a split.
    asked = np.where(is_labelled | (found.origin == "source"), found.of_cases, NO_SPLIT).astype(np.int8)
    if found.origin == "random" or not is_labelled.any():
        return found._replace(of_cases=asked)
    return found._replace(of_cases=_with_gaps(asked, cases, edges, gap_before_validation=found.origin != "source"))


def _with_gaps(asked: np.ndarray, cases: TimedCases, edges: EdgeCases, gap_before_validation: bool) -> np.ndarray:
    """The gap before the test keeps its score honest. That before validation is given up if it costs too much."""
    log = edges.log
    delay = cases.horizon or 0.0
    is_labelled = cases.labels.present
    arrivals = chronology.known_from(cases.moments, delay)
    split = asked.copy()

    def too_late(parts: tuple[int, ...], following: int) -> np.ndarray:
        start = cases.moments[is_labelled & (split == following)].min(initial=np.inf)
        return is_labelled & np.isin(split, parts) & (arrivals > start)

    if not (is_labelled & (split == TRAIN)).any() and edges.context.data.valid_from:
        raise InputError("No labelled edge comes before data.valid_from. Move it and data.test_from.")
    split[too_late((TRAIN, VALID), TEST)] = NO_SPLIT
    trained = np.count_nonzero(is_labelled & (split == TRAIN))
    if not trained and (is_labelled & (asked == TRAIN)).any():
        raise InputError(
            f"With a delay of {log.length_in_words(delay)}, no training label has arrived when the test begins. "
            "Shorten data.label_delay, or move the splits further apart."
        )
    split = with_validation(split, cases, log)
    late = too_late((TRAIN,), VALID)
    if gap_before_validation and 2 * np.count_nonzero(late) <= np.count_nonzero(is_labelled & (split == TRAIN)):
        split[late] = NO_SPLIT
    if count := np.count_nonzero((split == NO_SPLIT) & (asked != NO_SPLIT)):
        log.context.note(
            f"{count:,} labelled edges are in no split, since their labels arrive after the next one begins. They "
            "still count in the histories from then on."
        )
    return split
