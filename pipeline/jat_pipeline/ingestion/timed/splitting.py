"""Each case's split: by the user's cut-offs or column, as a model had it, or by cut-offs that are chosen here."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from jat.tasks import chronology
from jat.tasks.splits import NO_SPLIT, SPLITS, TEST, TRAIN, VALID, a_fifth_of, make_split
from jat_pipeline.artifacts.graph_records import SplitOrigin
from jat_pipeline.errors import InputError, listed
from jat_pipeline.ingestion.timed.cases import CaseSource, OutcomeCases, TimedCases
from jat_pipeline.ingestion.timed.log import Log

# Of an outcome's cut-offs. More would tell little, and keep recent events from training.
_MOST_VALID = 4
_MOST_TEST = 12


class TimedSplit(NamedTuple):
    of_cases: np.ndarray
    origin: SplitOrigin
    words: str


def split_without_gaps(cases: TimedCases, case_source: CaseSource) -> TimedSplit:
    """The user's split, the model's or a new one, before the labels that arrive too late are taken out of it."""
    data = case_source.context.data
    model = case_source.model
    if data.valid_from is not None:
        times = cases.moments if cases.own_times is None else cases.own_times
        words = f"split by time (valid from {data.valid_from}, test from {data.test_from})"
        return TimedSplit(chronology.split_at(times, case_source.log.cutoffs()), "time", words)
    if cases.given_split is not None:
        if model is None:
            _refuse_mixed_times(cases.given_split, cases, case_source)
        return TimedSplit(cases.given_split, "source", "the source's split")
    if model:
        return TimedSplit(model.split_at(case_source.in_model(cases)), "model", "the model's split, by case")
    if not cases.labels.present.any():
        return TimedSplit(np.full(len(cases.nodes), NO_SPLIT, np.int8), "none", "no labels")
    return _chosen(cases, case_source)


def split_cases(cases: TimedCases, case_source: CaseSource) -> TimedSplit:
    log = case_source.log
    is_labelled = cases.labels.present
    found = split_without_gaps(cases, case_source)
    if found.origin in ("model", "none"):
        return found
    split = found.of_cases.copy()
    if found.origin == "source" and case_source.model is None:
        split = with_validation(split, cases, log)
    if isinstance(case_source, OutcomeCases):
        split[cases.moments == log.present] = NO_SPLIT
    if case_source.model is None and is_labelled.any():
        _refuse_short_guess(split, cases, log)
        split = _purged(split, cases, log, must_validate=found.origin == "time")
        _check_classes(split, cases, case_source)
    return found._replace(of_cases=split)


def _chosen(cases: TimedCases, case_source: CaseSource) -> TimedSplit:
    log = case_source.log
    data = case_source.context.data
    moments = cases.moments[cases.labels.present]
    if len(np.unique(moments)) < chronology.FEWEST_MOMENTS and not isinstance(case_source, OutcomeCases):
        return _of_few_moments(cases, log)
    if data.train_per_class:
        raise InputError("Cases at moments are split by time. Leave out data.train_per_class.")
    limits = (_MOST_VALID, _MOST_TEST) if isinstance(case_source, OutcomeCases) else ()
    if (cutoffs := chronology.choose_cutoffs(moments, cases.horizon or 0.0, *limits)) is None:
        raise InputError(
            f"The labelled cases lie between {log.moment_in_words(moments.min())} and "
            f"{log.moment_in_words(moments.max())}, which leaves no room for training, validation and the test with "
            f"{log.length_in_words(cases.horizon or 0)} between them. Shorten {case_source.DELAY_SETTING}, or give "
            "labels of more moments."
        )
    valid_from, test_from = map(log.moment_in_words, cutoffs)
    words = f"split by time (valid from {valid_from}, test from {test_from})"
    return TimedSplit(chronology.split_at(cases.moments, cutoffs), "time", words)


def _of_few_moments(cases: TimedCases, log: Log) -> TimedSplit:
    data = log.context.data
    labelled = np.flatnonzero(cases.labels.present)
    is_first = cases.moments[labelled] == cases.moments[labelled].min()
    if is_first.all():
        log.context.note("All the labels are of one moment, so the score does not tell how later moments will go.")
        split = make_split(cases.labels, labelled, data.split_seed, data.train_per_class)
        return TimedSplit(split, "random", f"stratified random split (seed {data.split_seed})")
    split = np.full(len(cases.nodes), NO_SPLIT, np.int8)
    split[labelled] = np.where(is_first, TRAIN, TEST)
    split[a_fifth_of(cases.labels, labelled[is_first], data.split_seed)] = VALID
    return TimedSplit(split, "time", "the first moment trains and validates, and the second tests")


def _refuse_mixed_times(split: np.ndarray, cases: TimedCases, case_source: CaseSource) -> None:
    log = case_source.log
    is_labelled = cases.labels.present
    moments = {SPLITS[each]: cases.moments[is_labelled & (split == each)] for each in (TRAIN, VALID, TEST)}
    for (first, earlier), (second, later) in combinations(moments.items(), 2):
        if len(earlier) and len(later) and earlier.max() > later.min():
            raise InputError(
                f"The split has {first} cases up to {log.moment_in_words(earlier.max())} and {second} cases from "
                f"{log.moment_in_words(later.min())}, so the model would learn from the future. List the split's "
                "column in data.ignore_columns, and jat splits by time. If the labels' times mean nothing, set "
                f"{case_source.MOMENT_SETTING} to none."
            )


def with_validation(given: np.ndarray, cases: TimedCases, log: Log) -> np.ndarray:
    """A split without validation gives its latest training cases for that."""
    split = given.copy()
    rows = np.flatnonzero(cases.labels.present & (split == TRAIN))
    if len(rows) and not (cases.labels.present & (split == VALID)).any():
        train = cases.moments[rows]
        moved = rows[train >= np.quantile(np.unique(train), 0.8, method="higher")]
        if len(moved) == len(rows):
            moved = a_fifth_of(cases.labels, rows, log.context.data.split_seed)
        split[moved] = VALID
        log.context.note(f"The split has no validation cases, so {len(moved):,} training cases serve as those.")
    return split


def _refuse_short_guess(split: np.ndarray, cases: TimedCases, log: Log) -> None:
    """Labels that look further than a guessed horizon would be inputs too early, and reach into the next split."""
    train = np.flatnonzero(cases.labels.present & (split == TRAIN))
    if cases.horizon is None or log.context.data.horizon or not len(train):
        return
    if chronology.windows_may_overlap(cases.nodes[train], cases.moments[train], cases.labels.of(train)):
        gap = log.length_in_words(cases.horizon)
        raise InputError(
            f"A node's labels change so slowly that each may look further ahead than the {gap} between its cases, "
            "and would then give the next one away. Set data.horizon to how long after its moment a label is known."
        )


def _purged(split: np.ndarray, cases: TimedCases, log: Log, must_validate: bool) -> np.ndarray:
    is_labelled = cases.labels.present
    purged = chronology.purged(split, cases.moments, is_labelled, cases.horizon or 0.0)
    for number in (TRAIN, VALID) if must_validate else (TRAIN,):
        if not (split[is_labelled] == number).any() and must_validate:
            raise InputError(
                f"No labelled node falls in the {SPLITS[number]} period. Move data.valid_from or data.test_from."
            )
        if (split[is_labelled] == number).any() and not (purged[is_labelled] == number).any():
            raise InputError(
                f"With a horizon of {log.length_in_words(cases.horizon or 0)}, every {SPLITS[number]} label looks past "
                "the start of the next split. Shorten data.horizon, or move the splits further apart."
            )
    if count := np.count_nonzero((purged != split) & is_labelled):
        log.context.note(
            f"{count:,} labelled cases are in no split, since their labels look past the next one's start."
        )
    return purged


def _check_classes(split: np.ndarray, cases: TimedCases, case_source: CaseSource) -> None:
    """An outcome that never varies in training or in validation is refused. Any other such cut-off is named."""
    log = case_source.log
    labels = cases.labels
    if labels.multilabel or cases.own_times is not None:
        return
    fix = "Change data.outcome, data.horizon or data.active, so that cases differ."

    def only_value(marked: np.ndarray) -> str | None:
        values = np.unique(labels.values[marked & labels.present])
        return None if len(values) != 1 else repr(labels.names[values[0]]) if labels.names else f"{values[0]:g}"

    for number in (TRAIN, VALID) if isinstance(case_source, OutcomeCases) else ():
        if value := only_value(split == number):
            cutoffs = listed(map(log.moment_in_words, np.unique(cases.moments[split == number])))
            raise InputError(
                f"Every case has the one class {value} at the {SPLITS[number]} cut-off(s) {cutoffs}. {fix}"
            )
    moments, counts = np.unique(cases.moments[labels.present], return_counts=True)
    alike = [moment for moment in moments[counts >= 20][-200:] if only_value(cases.moments == moment)]
    if alike:
        log.context.note(
            f"Every case has one class at the cut-off(s) {listed(map(log.moment_in_words, alike))}, so no ranking can "
            "be learned or scored there. Check that the log has no gap after them, or lengthen data.horizon."
        )
