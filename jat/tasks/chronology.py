"""Splitting cases by their moments, so that no label that is fitted on looks past the start of the next split."""

import numpy as np

from jat.tasks.labels import Labels
from jat.tasks.splits import NO_SPLIT, TEST, TRAIN, VALID

FEWEST_MOMENTS = 3
_TEST_SHARE = 1 / 5
_VALID_SHARE = 1 / 8
_FEWEST_PAIRS = 100
_OVERLAP_RATIO = 1.5


def known_from(moments: np.ndarray, horizon: float) -> np.ndarray:
    """When each label is known. It is a hair early, so that rounding cannot put it past the next cut-off."""
    return np.maximum(moments + horizon * (1 - 1e-9), np.nextafter(moments, np.inf))


def choose_cutoffs(
    moments: np.ndarray, horizon: float, most_valid: float = np.inf, most_test: float = np.inf
) -> tuple[float, float] | None:
    """Returns the first moments of validation and of the test, or None if there are too few moments for both.

    The latest fifth of the different moments are the test, and an eighth before those are validation.
    """
    distinct = np.unique(moments)
    test_from = distinct[-int(np.clip(round(_TEST_SHARE * len(distinct)), 1, most_test))]
    earlier = distinct[(distinct < test_from) & (known_from(distinct, horizon) <= test_from)]
    if len(earlier) < 2:
        return None
    valid_from = earlier[-int(np.clip(round(_VALID_SHARE * len(distinct)), 1, min(most_valid, len(earlier) - 1)))]
    return (float(valid_from), float(test_from)) if known_from(distinct[0], horizon) <= valid_from else None


def split_at(moments: np.ndarray, cutoffs: tuple[float, float] | list[float]) -> np.ndarray:
    return np.searchsorted(cutoffs, moments, side="right").astype(np.int8)


def purged(split: np.ndarray, moments: np.ndarray, is_labelled: np.ndarray, horizon: float) -> np.ndarray:
    """Takes the split from each case whose label is not known by the first moment of a later split.

    Cases at that very moment stay if they are most of their split, as they are where one moment is split at random.
    """
    split = split.copy()
    for earlier in (VALID, TRAIN):
        later = moments[is_labelled & (split > earlier)]
        if len(later):
            overlaps = known_from(moments, horizon) > later.min()
            own = moments[is_labelled & (split == earlier)]
            if 2 * np.count_nonzero(own >= later.min()) > len(own):
                overlaps &= moments < later.min()
            split[overlaps & (split == earlier)] = NO_SPLIT
    return split


def periods_of(moments: np.ndarray, of_labelled: np.ndarray, split: np.ndarray) -> np.ndarray:
    """For each moment, the earliest split whose labelled cases reach that far. Past them all, it is the test."""
    ends = [of_labelled[split == each].max(initial=-np.inf) for each in (TRAIN, VALID)]
    return np.select([moments <= ends[0], moments <= ends[1]], [TRAIN, VALID], TEST).astype(np.int8)


def usual_gap(nodes: np.ndarray, moments: np.ndarray) -> float | None:
    """The usual time from a node's case to its next. Months differ, so it is the shortest gap near the median."""
    order = np.lexsort((moments, nodes))
    gaps = np.diff(moments[order])[np.diff(nodes[order]) == 0]
    if not (gaps > 0).any():
        return None
    gaps = gaps[gaps > 0]
    return float(gaps[gaps >= 0.9 * np.quantile(gaps, 0.5, method="lower")].min())


def windows_may_overlap(nodes: np.ndarray, moments: np.ndarray, labels: Labels) -> bool:
    """Whether a node's label may look ahead past its next case, judged by how fast its labels change.

    Labels of separate windows differ about as much two cases apart as one. Labels whose windows overlap differ up to
    twice as much, and so do those of a state that seldom changes.
    """
    order = np.lexsort((moments, nodes))
    values = labels.as_classes(order).values[order].reshape(len(order), -1)
    firsts = np.flatnonzero(nodes[order][2:] == nodes[order][:-2])
    if len(firsts) < _FEWEST_PAIRS:
        return False
    gaps = [values[firsts + apart] - values[firsts] for apart in (1, 2)]
    near, far = (np.mean(gap != 0 if labels.names else gap**2) for gap in gaps)
    return bool(far > _OVERLAP_RATIO * near)
