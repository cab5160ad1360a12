"""The features that say what each row's node had done by that row's moment, with their names and their scaling."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from jat.structure.events import SOURCE, TARGET, EventIndex, Events
from jat.structure.histories import ALL_TIME, Histories
from jat.tasks.leaks import LeakCheck
from jat.training.scaling import squeezed, squeezing
from jat_pipeline.artifacts.edges import EdgeTransform
from jat_pipeline.artifacts.snapshots import HistoryColumn
from jat_pipeline.errors import InputError
from jat_pipeline.ingestion.timed.events import measures_of
from jat_pipeline.ingestion.timed.known_labels import LabelEvents
from jat_pipeline.ingestion.timed.log import Log

WINDOWS = (1, 3, 12, ALL_TIME)  # In units.
FEW_WINDOWS = (3, ALL_TIME)
_LATEST_OCCASIONS = 10
FEW_MEASURES = 16  # A table with more numbers gets fewer summaries of each.
FEW_CLASSES = 8


class History(NamedTuple):
    title: str
    rows: np.ndarray  # Those that have it.
    compute: Callable[[], np.ndarray]
    reads_labels: bool = False


class Owners(NamedTuple):
    """Row `rows[k]` reads the history of `nodes[k]`."""

    whose: str  # The start of the histories' titles.
    rows: np.ndarray
    nodes: np.ndarray


def events_noun(transform: EdgeTransform, events: Events) -> str:
    return f"{transform.name} {'edges' if events.lasting else 'events'}".strip()


def sides_of(transform: EdgeTransform, noun: str) -> list[tuple[str, tuple[int, ...]]]:
    """Returns each way in which a table's events belong to nodes: its name, and the ends at which those stand."""
    source_kind, target_kind = transform.kinds
    if not transform.describes_nodes:
        return []
    if not transform.joins_nodes:
        return [(transform.name, (SOURCE,))]
    if source_kind != target_kind:
        return [(f"{source_kind}'s {noun}", (SOURCE,)), (f"{target_kind}'s {noun}", (TARGET,))]
    if transform.directed:
        return [(f"outgoing {noun}", (SOURCE,)), (f"incoming {noun}", (TARGET,))]
    return [(noun, (SOURCE, TARGET))]


@dataclass(frozen=True)
class HistoryMaker:
    """Row r is `nodes[r]` at `moments[r]`, and reads the known labels of `series[r]`."""

    log: Log
    unit: float
    nodes: np.ndarray
    moments: np.ndarray
    series: np.ndarray

    def of_table(self, transform: EdgeTransform, events: Events) -> Iterator[History]:
        for subject, ends in sides_of(transform, events_noun(transform, events)):
            index = EventIndex(events, ends)
            for whose, rows, nodes in self.owners(transform.kinds[ends[0]]):
                histories = Histories(index, nodes, self.moments[rows])
                for title, compute in self._of_events(whose + subject, histories, events, transform):
                    yield History(title, rows, compute)

    def owners(self, kind: str) -> list[Owners]:
        """The rows that read the histories of a kind of node."""
        nodes = self.log.source.rows[kind]
        rows = np.flatnonzero((self.nodes >= nodes.start) & (self.nodes < nodes.stop))
        return [Owners("", rows, self.nodes[rows])]

    def _of_events(
        self, subject: str, histories: Histories, events: Events, transform: EdgeTransform
    ) -> Iterator[tuple[str, Callable[[], np.ndarray]]]:
        measures = measures_of(transform)
        windows = (ALL_TIME,) if events.lasting else WINDOWS
        for units in windows:
            yield f"{subject} {self._within(units)}", partial(histories.counts, units * self.unit)
        if not events.lasting:
            for units in windows:
                yield f"occasions of {subject} {self._within(units)}", partial(histories.occasions, units * self.unit)
            yield f"time since the last of {subject}", histories.time_since_last
            yield f"time since the first of {subject}", histories.time_since_first
        are_many = sum(not measure.is_share for measure in measures) > FEW_MEASURES
        for measure, values in zip(measures, events.values, strict=True):
            sums = histories.sums_of(values.astype(np.float64))
            is_full = not (events.lasting or measure.is_share or are_many)
            name = (
                f"share of {subject} with {measure.title}" if measure.is_share else f"mean {measure.title} of {subject}"
            )
            for units in windows if is_full or events.lasting else FEW_WINDOWS:
                yield f"{name} {self._within(units)}", partial(histories.mean, sums, units * self.unit)
            # A window may be empty, as it is between seasons. On single logs, validation showed no gain from this.
            if not (events.lasting or are_many or transform.joins_nodes):
                latest = partial(histories.last, sums, _LATEST_OCCASIONS)
                yield f"{name} on the last {_LATEST_OCCASIONS} occasions", latest
            if is_full:
                yield f"{measure.title} of the last of {subject}", partial(histories.last, sums)
                total = partial(histories.total, sums, FEW_WINDOWS[0] * self.unit)
                yield f"total {measure.title} of {subject} {self._within(FEW_WINDOWS[0])}", total

    def of_labels(self, labels: LabelEvents) -> Iterator[History]:
        rows = np.arange(len(self.nodes))
        owners = self.nodes + self.series * len(self.log.source.ids)
        histories = Histories(EventIndex(labels.events, (SOURCE,)), owners, self.moments)
        history = partial(History, rows=rows, reads_labels=True)
        yield history("known labels", compute=partial(histories.counts, WINDOWS[-2] * self.unit))
        for measure, values in zip(labels.measures, labels.events.values, strict=True):
            sums = histories.sums_of(values.astype(np.float64))
            yield history(f"last known {measure.title}", compute=partial(histories.last, sums))
            name = f"share of known {measure.title}" if measure.is_share else f"mean known {measure.title}"
            for units in FEW_WINDOWS if len(labels.measures) <= FEW_CLASSES else ():
                yield history(f"{name} {self._within(units)}", compute=partial(histories.mean, sums, units * self.unit))

    def _within(self, units: float) -> str:
        return "so far" if units == ALL_TIME else f"in the last {self.log.length_in_words(units * self.unit)}"

    def column(self, history: History) -> np.ndarray:
        """It is NaN for the rows that do not have this history."""
        values = np.full(len(self.nodes), np.nan)
        values[history.rows] = history.compute()
        return values


def fitted_columns(
    maker: HistoryMaker,
    histories: Iterator[History],
    some_training_rows: np.ndarray,
    check: LeakCheck | None,
    advice: str,
) -> Iterator[tuple[HistoryColumn, np.ndarray]]:
    """Scales each history by the training rows. One that is constant there, or repeats another, is left out.

    With a `check`, a history that copies the labels is refused with the `advice`, since others would say the same.
    """
    met = set()
    for history in histories:
        values = maker.column(history)
        seen = values[some_training_rows]
        scaling = squeezing(seen[:, None])[:, 0]
        if scaling[-1] and (content := hash(seen.tobytes())) not in met:
            met.add(content)
            if check and check.copied_by_numbers(values[check.nodes]):
                raise InputError(
                    f"A case's history {history.title!r} gives its label away, so the score would not hold in the "
                    f"future. {advice}"
                )
            fitted = HistoryColumn(title=history.title, scaling=scaling.tolist(), reads_labels=history.reads_labels)
            yield fitted, squeezed(values, scaling)


def stored_columns(
    maker: HistoryMaker, histories: Iterator[History], columns: list[HistoryColumn]
) -> Iterator[tuple[HistoryColumn, np.ndarray]]:
    """Makes the columns that a model reads. They come in the order in which they were fitted."""
    unmade = {column.title: column for column in columns}
    for history in histories:
        if column := unmade.pop(history.title, None):
            yield column, squeezed(maker.column(history), np.array(column.scaling, np.float32))
