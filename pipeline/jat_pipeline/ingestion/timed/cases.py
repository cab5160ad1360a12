"""The three ways to give cases: an outcome and a horizon, a table of labels with moments, and dated nodes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from jat.tasks.chronology import FEWEST_MOMENTS, usual_gap
from jat.tasks.labels import Labels
from jat_pipeline.artifacts.model import StoredModel
from jat_pipeline.artifacts.snapshots import CaseOrigin
from jat_pipeline.errors import InputError
from jat_pipeline.ingestion.edge_times import has_timed_edges
from jat_pipeline.ingestion.hindsight import hindsight_checks
from jat_pipeline.ingestion.label_times import read_moments
from jat_pipeline.ingestion.newcomers import unlabel_newcomers
from jat_pipeline.ingestion.source import Source
from jat_pipeline.ingestion.timed.log import Log
from jat_pipeline.ingestion.timed.outcomes import first_outcome, outcome_kind, outcomes
from jat_pipeline.ingestion.typed_columns import Times
from jat_pipeline.settings.resolve import END_OF_PERIOD, SPLIT_BY_TIME
from jat_pipeline.tables.context import Context
from jat_pipeline.tables.present import latest_plausible

ACTIVE_HORIZONS = 3
_MOST_CUTOFFS = 120
_MOST_LATER_CUTOFFS = 12  # That a later log is scored at.
_FEW_LATE_CASES = 0.02  # The share of cases that may see their answer, since so few move a score less than its noise.


@dataclass(frozen=True)
class TimedCases:
    """Case c is `nodes[c]` at `moments[c]`. One that is not `wanted` gets no score, and only lends its label."""

    nodes: np.ndarray
    moments: np.ndarray
    labels: Labels
    horizon: float | None
    words: str
    given_split: np.ndarray | None = None
    own_times: np.ndarray | None = None  # What the cut-offs are compared with, if that is not the moments.
    wanted: np.ndarray | None = None
    # A snapshot reads the known labels of its own cases' series only, so that they always lie whole horizons back.
    series: np.ndarray | None = None
    node_times: np.ndarray | None = None  # If nodes are dated: from when each of the graph's nodes exists.
    targets: np.ndarray | None = None  # If the cases are edges, whose sources are the `nodes`.


class CaseSource(ABC):
    """`model` is the one that a later log is read for."""

    NAME: ClassVar[CaseOrigin]
    CARRIED: ClassVar[tuple[str, ...]]  # The settings that a model passes on.
    DELAY_SETTING: ClassVar[str] = "data.horizon"  # It says how long after its moment a label is known.
    MOMENT_SETTING: ClassVar[str] = "data.label_time_column"  # It names the column of the moments.
    # The advice for labels that one of the histories copies.
    COPIED_BY_HISTORY: ClassVar[str] = (
        "The labels may be dated at the end of the time that they describe, or a node's final label may stand in all "
        "its rows. Date each label at the moment when it was to be predicted, or let jat make them with data.outcome. "
        "If the moments are right, name their column in data.label_time_column."
    )

    def __init__(self, source: Source, context: Context, model: StoredModel | None) -> None:
        self.source = source
        self.context = context
        self.model = model
        self.trained = model.description.timeline if model else None  # The timeline of that model's own log.
        self.log = Log(source, context, self.trained is not None, self._moments_of_labels())
        if self.trained and self.trained.dated != self.log.dated:
            sort = "dates" if self.trained.dated else "plain numbers"
            raise InputError(f"The model's times were {sort}, and this log's are not. Write them as in training.")

    @property
    def doubts_moments(self) -> bool:
        """Whether the moments were guessed from a column, and so may not be when the labels were to be predicted."""
        return False

    def _moments_of_labels(self) -> Times | None:
        return None

    @abstractmethod
    def read(self) -> TimedCases:
        """Makes the cases."""

    def in_model(self, cases: TimedCases) -> np.ndarray:
        """Returns each case's row in the model's `past_cases`, or -1."""
        assert self.model is not None
        return self.model.cases_at(self.model.rows_of_keys(self.source.keys)[cases.nodes], cases.moments)

    def _labelled_kinds(self) -> list[slice]:
        if self.model:
            return [
                self.source.rows[kind]
                for kind in self.model.description.labelled_kinds or [""]
                if kind in self.source.rows
            ]
        found = [rows for rows in self.source.rows.values() if self.source.labels.present[rows].any()]
        return found or list(self.source.rows.values())

    def _active_at(self, kind: slice, moment: float, horizon: float) -> np.ndarray:
        return self.log.active_nodes(kind, moment, self.log.length_of("active") or ACTIVE_HORIZONS * horizon)

    def _require_present_cases(self, nodes: np.ndarray) -> None:
        if not len(nodes):
            raise InputError(
                f"No node had an event shortly before the present, {self.log.moment_in_words(self.log.present)}, so "
                "there is nothing to predict. Correct data.as_of, or lengthen data.active."
            )


class OutcomeCases(CaseSource):
    """Each node that was active at a cut-off. The cut-offs step back from the present, a horizon at a time."""

    NAME = "outcome"
    CARRIED = ("outcome", "horizon", "outcome_of", "outcome_table", "active")

    def read(self) -> TimedCases:
        log = self.log
        if self.context.data.labels:
            raise InputError("This model makes its own labels with data.outcome. Leave out data.labels.")
        horizon = log.length_of("horizon") or 0.0
        kind = outcome_kind(log)
        own = self._cutoffs_from(log.present, horizon)
        grids = [own]
        if self.trained and log.present >= self.trained.present + horizon:
            grids.append(self._cutoffs_from(self.trained.present, horizon))
        cutoffs = [(moment, self._active_at(kind, moment, horizon)) for grid in grids for moment in grid]
        if not self.trained and (count := sum(len(nodes) > 0 for _, nodes in cutoffs)) < FEWEST_MOMENTS:
            first = first_outcome(log)
            span = max(log.present - first, 0)
            raise InputError(
                f"The log runs for {log.length_in_words(span)}, from {log.moment_in_words(first)} to "
                f"{log.moment_in_words(log.present)}. With data.horizon {self.context.data.horizon}, that leaves "
                f"{count} cut-off(s) with cases, and training, validation and the test need one each. Shorten the "
                f"horizon to at most {log.length_in_words(_rounded_down(span / (FEWEST_MOMENTS + 1), log.dated))}, or "
                "give a longer log."
            )
        at_present = self._active_at(kind, log.present, horizon)
        self._require_present_cases(at_present)
        labels = outcomes(log, horizon, cutoffs, len(at_present))
        cutoffs.append((log.present, at_present))
        counts = [len(nodes) for _, nodes in cutoffs]
        moments = np.repeat([moment for moment, _ in cutoffs], counts)
        words = f"{self.context.data.outcome} within {log.length_in_words(horizon)} of each cut-off"
        cases = TimedCases(np.concatenate([nodes for _, nodes in cutoffs]), moments, labels, horizon, words)
        if not self.trained:
            return cases
        series = np.repeat([*(number for number, grid in enumerate(grids) for _ in grid), 0], counts)
        earliest = max(self.trained.present, log.present - (_MOST_LATER_CUTOFFS + 1) * horizon)
        return replace(cases, series=series, wanted=(moments == log.present) | ((series == 1) & (moments >= earliest)))

    def _cutoffs_from(self, origin: float, horizon: float) -> list[float]:
        """Those a whole number of horizons from the origin, that have a horizon of the log before and after them."""
        log = self.log
        last = np.floor((log.present - origin) / horizon) - 1
        moments = origin + horizon * np.arange(last - _MOST_CUTOFFS + 1, last + 1)
        return moments[moments >= first_outcome(log) + horizon].tolist()


def _rounded_down(length: float, dated: bool) -> float:
    step = next((unit for unit in (86_400, 3600, 60, 1) if length >= unit and (dated or unit == 1)), None)
    return length if step is None else length // step * step


class TableCases(CaseSource):
    """The rows of a table of labels. A later log without such a table is scored at its present."""

    NAME = "table"
    CARRIED = ("horizon", "active")

    @property
    def doubts_moments(self) -> bool:
        return not (self.model or self.context.data.label_time_column)

    def _moments_of_labels(self) -> Times | None:
        tables = [(kind, nodes.cases) for kind, nodes in self.source.nodes.items() if nodes.cases]
        self._table = tables[0] if tables else None
        self._times = read_moments(self._table[1].times) if self._table else None
        return self._times

    def read(self) -> TimedCases:
        log = self.log
        if self._table is None or self._times is None:
            return self._at_present()
        kind, table = self._table
        nodes = self.source.rows[kind].start + table.nodes
        moments = self._times.values
        labels = table.labels or Labels.none(len(nodes))
        if self.doubts_moments and not table.repeats:
            self._refuse_hindsight(nodes, self._times)
            if (moments >= log.present).all():  # They hide no edge, so the labels are as good as undated.
                unlabel_newcomers(self.source, self.context)
                labels = labels.without(~self.source.labels.present[nodes])
        horizon = self.trained.horizon if self.trained else log.length_of("horizon") or usual_gap(nodes, moments)
        words = f"each label's moment is its {self._times.column.name!r}"
        if horizon:
            reason = "" if self.context.data.horizon else ", by the moments' spacing (data.horizon)"
            words += f", and it looks {log.length_in_words(horizon)} ahead{reason}"
        return TimedCases(nodes, moments, labels, horizon, words, table.split)

    def _refuse_hindsight(self, nodes: np.ndarray, times: Times) -> None:
        """A date beside the labels may be that of the export, and then hides none of the edges that they are about."""
        seen_until = np.full(len(self.source.ids), np.inf)
        seen_until[nodes] = times.values
        for check in hindsight_checks(self.log.timed):
            if found := check.find(self.source.labels, seen_until):
                raise check.refusal(found, f"set data.label_time_column to {times.column.name!r}")

    def _at_present(self) -> TimedCases:
        assert self.trained is not None and self.model is not None
        histories = self.model.description.transforms.histories
        assert histories is not None
        if self.context.data.labels:
            raise InputError("This model's labels have moments, and those of data.labels have none. Add their column.")
        present = self.log.present
        nodes = np.concatenate([self._active_at(kind, present, histories.unit) for kind in self._labelled_kinds()])
        self._require_present_cases(nodes)
        words = "the nodes that had a recent event (data.active)"
        return TimedCases(nodes, np.full(len(nodes), present), Labels.none(len(nodes)), self.trained.horizon, words)


class DatedNodes(CaseSource):
    """Each node of the labelled kinds, `data.wait` after its own time."""

    NAME = "nodes"
    CARRIED = ("horizon", "wait", "time_column")

    def read(self) -> TimedCases:
        log = self.log
        times = np.full(len(self.source.ids), -np.inf)
        for kind, nodes in self.source.nodes.items():
            if nodes.times:
                log.check_scale(*nodes.times[:2])
                times[self.source.rows[kind]] = nodes.times.values
        is_undated = np.isinf(times)
        if log.as_of is None and not is_undated.all():  # A node may have joined since the last event.
            own = times[~is_undated]
            log.present = max(log.present, float(own[own <= latest_plausible(own, log.dated)].max(initial=-np.inf)))
        nodes = np.r_[tuple(self._labelled_kinds())]
        if self.source.linkage:  # The links of its other tables have been dated already.
            is_undated[np.setdiff1d(np.arange(len(times)), nodes)] = False
        if is_undated.any():
            times = np.where(is_undated, self._first_events(times), times)
            self.context.note(f"{is_undated.sum():,} nodes have no time of their own, and count from their first edge.")
        unlabel_newcomers(self.source, self.context)
        wait = log.length_of("wait") or 0.0
        moments = np.minimum(times[nodes] + wait, log.present)
        if not self.model:
            is_labelled = self.source.labels.present[nodes]
            self._refuse_hindsight(np.where(is_undated[nodes], log.present, moments)[is_labelled])
        when = f"{log.length_in_words(wait)} after" if wait else "at"
        words = f"each node is scored {when} its own time, and sees no later edge (data.wait)"
        split = self.source.stacked(lambda each: each.split)
        given = None if split is None else split[nodes]
        labels = self.source.labels.of(nodes)
        return TimedCases(
            nodes, moments, labels, log.length_of("horizon"), words, given, times[nodes], node_times=times
        )

    def _refuse_hindsight(self, moments: np.ndarray) -> None:
        """Labels about the edges after some date are a fair question only for the nodes that are scored before it.

        A node that is dated by its first edge has a label without any time, so its moment here is the present.
        """
        for check in hindsight_checks(self.log.timed):
            if (found := check.find(self.source.labels)) and np.mean(moments > found.start) > _FEW_LATE_CASES:
                raise check.refusal(found)

    def _first_events(self, times: np.ndarray) -> np.ndarray:
        """An event counts from when both its ends exist. A node without any counts from the present."""
        first = np.full(len(times), self.log.present)
        for events in self.log.events:
            begun = np.maximum(events.times, times[events.ends].max(0))
            for end in events.ends:
                np.minimum.at(first, end, begun)
        return first


def choose_case_source(
    source: Source, context: Context, inductive: bool | None, model: StoredModel | None
) -> CaseSource | None:
    """Returns None if the cases have no moments. `inductive` is the user's `train.inductive`."""
    if model is None:
        chosen = _choose(source, context, inductive)
    elif timeline := model.description.timeline:
        chosen = next(each for each in CaseSource.__subclasses__() if timeline.cases == each.NAME)
        for name in ("outcome", "horizon", "outcome_of", "outcome_table", "wait"):
            trained = model.description.data_settings.get(f"data.{name}")
            if name in chosen.CARRIED and getattr(context.data, name) != trained:
                raise InputError(f"The model was trained with another data.{name}. Leave it out here, or train again.")
    elif context.data.outcome or any(nodes.cases and nodes.cases.repeats for nodes in source.nodes.values()):
        raise InputError("This model was trained without moments, so it scores each node once. Give one label a node.")
    else:
        chosen = None
    return chosen(source, context, model) if chosen else None


def _choose(source: Source, context: Context, inductive: bool | None) -> type[CaseSource] | None:
    data = context.data
    table = next((nodes.cases for nodes in source.nodes.values() if nodes.cases), None)
    dates_nodes = bool(data.time_column or (data.edge_time_column and data.valid_from))
    if source.linkage:
        dates_nodes = any(nodes.times for nodes in source.nodes.values())
    chosen: type[CaseSource] | None = None
    if data.outcome:
        chosen = OutcomeCases
    elif table and (data.label_time_column or ((table.repeats or not data.time_column) and has_timed_edges(source))):
        chosen = TableCases
    elif table and table.repeats:
        column = table.times[0]
        raise InputError(
            f"{column.table.path} gives nodes labels at several times, and the edges have no times, so they may show "
            "what came later. Name the edges' times as data.edge_time_column. If the edges were all known from the "
            f"start, set data.label_time_column to {column.name!r}; if the times mean nothing, set it to none."
        )
    elif dates_nodes and data.wait != END_OF_PERIOD and inductive is not False and has_timed_edges(source):
        chosen = DatedNodes
    elif dates_nodes != bool(data.valid_from):
        raise InputError(SPLIT_BY_TIME)
    if chosen and inductive is False:
        raise InputError("Cases at moments never see later events. Leave out train.inductive false.")
    for name in _NEEDS:
        if getattr(data, name) not in (None, END_OF_PERIOD) and not (chosen and name in chosen.CARRIED):
            raise InputError(
                f"data.{name} has no use for these cases. It needs timed edges and {_NEEDS[name]}. "
                "Remove it, or set that."
            )
    return chosen


_NEEDS = {
    "horizon": "data.outcome, data.time_column or a table of labels with times",
    "active": "data.outcome or a table of labels with times",
    "wait": "data.time_column",
    "outcome_table": "data.outcome",
    "label_delay": "a data.label_column among their columns",
}
