"""A source's edge tables as one log of events: the scale of its times, its first event and its present."""

from functools import cached_property

import numpy as np

from jat.structure.events import Events
from jat_pipeline.artifacts.schema import ColumnType
from jat_pipeline.artifacts.snapshots import moment_in_words
from jat_pipeline.errors import InputError
from jat_pipeline.ingestion.edge_table import EdgeTable
from jat_pipeline.ingestion.edge_times import cast_times, find_time_columns
from jat_pipeline.ingestion.source import Source
from jat_pipeline.ingestion.typed_columns import Times
from jat_pipeline.settings.durations import MAY_BE_ZERO, Duration, duration_in_words
from jat_pipeline.tables.casting import note_emptied
from jat_pipeline.tables.context import Context
from jat_pipeline.tables.present import cutoffs_of, latest_plausible, read_present
from jat_pipeline.tables.table import Column

_TIMES_TO_JUDGE = 200_000


class Log:
    """Making one gives each table in the engine a `time`, which is minus infinity where the table has none."""

    def __init__(self, source: Source, context: Context, is_trained: bool, of_labels: Times | None) -> None:
        """If it `is_trained`, a model names the times. The moments `of_labels` give the scale if no edge has one."""
        self.source = source
        self.context = context
        if is_trained and not source.linkage:
            for table in source.edges:
                name = table.context.stored.time
                table.time_column = name and table.rows.table.find(name, "edge_time_column")
        else:
            find_time_columns(source)
        self.timed = [table for table in source.edges if table.time_column]
        scales = [self._add_times(table) for table in source.edges]
        found = [scale for scale in scales if scale] + ([of_labels[:2]] if of_labels else [])
        if not found and source.labelled_edges:  # The edges are cases all the same, at a present that means nothing.
            self.dated = False
            self.as_of = None
            self.first = self.present = 0.0
            return
        if not found and source.linkage:
            raise InputError("No table has a time, so their rows are no log of events. Name one in data.tables.")
        if not found:
            raise InputError(
                f"No column of {source.edges[0].rows.table.path} looks like a time, so the edges are no log of events. "
                "Name it as data.edge_time_column."
            )
        self._column, self._kind = found[0]
        self.dated = self._kind.unit != "plain"
        for column, kind in found:
            self.check_scale(column, kind)
        self.as_of = read_present(self._column, self._kind, is_required=True)
        by_table = {table.title: span for table in self.timed if (span := self._span(table))}
        self.firsts = {title: float(first) for title, (first, _) in by_table.items()}
        spans = list(by_table.values())
        if of_labels and not spans:
            spans = [(of_labels.values.min(), of_labels.values.max())]
        if not spans:
            raise InputError(f"{self._column.table.path} has no events. Check that it is the right file.")
        self.first = float(min(first for first, _ in spans))
        self.present = float(max(last for _, last in spans)) if self.as_of is None else self.as_of

    def _add_times(self, table: EdgeTable) -> tuple[Column, ColumnType] | None:
        dated = cast_times(table, self.source) if table.time_column else None
        time = dated[2] if dated else "'-inf'::DOUBLE"
        table.rebuild(f"SELECT *, {time} AS time FROM {table.name}")
        table.is_log = True
        return (table.samples[dated[0]], dated[1]) if dated else None

    def _span(self, table: EdgeTable) -> tuple[float, float] | None:
        """The first and the last time that are no stragglers."""
        if not table.count():
            return None
        times = table.sample("time", "true", _TIMES_TO_JUDGE).to_numpy()
        limits = np.finfo(float).min, np.finfo(float).max
        earliest, latest = np.clip([-latest_plausible(-times, False), latest_plausible(times, self.dated)], *limits)
        if self.as_of is None and (stragglers := table.count(f"time > {latest}")):
            first = table.first_cells(str(table.time_column), f"time > {latest}")
            fix = "Correct them or, if they are right, set data.as_of."
            note_emptied(first, stragglers, "lie far after all the other times", fix)
        query = f"SELECT min(time), max(time) FROM {table.name} WHERE time BETWEEN {earliest} AND {latest}"
        first_time, last_time = (column[0].as_py() for column in table.engine.query(query))
        return None if first_time is None else (first_time, last_time)

    def check_scale(self, column: Column, kind: ColumnType) -> None:
        if (kind.unit != "plain") != self.dated:
            dates, numbers = (self._column, column) if self.dated else (column, self._column)
            other = (
                ", or set data.wait to period" if self.context.data.time_column and self.context.data.valid_from else ""
            )
            raise InputError(
                f"Column {dates.name!r} of {dates.table.path} holds dates, and column {numbers.name!r} of "
                f"{numbers.table.path} holds plain numbers, so their times cannot be compared. Write both alike{other}."
            )

    @cached_property
    def events(self) -> list[Events]:
        """Those of the `timed` tables, without their values."""
        found = []
        for table in self.timed:
            rows = table.engine.query(f"SELECT source, target, time FROM {table.name}")
            sources, targets, times = (column.to_numpy() for column in rows)
            found.append(Events.in_order(np.stack([sources, targets]), times, np.empty((0, len(times)))))
        return found

    def active_nodes(self, kind: slice, moment: float, window: float) -> np.ndarray:
        """Returns the nodes of a kind that have an event in the window up to the moment."""
        is_active = np.zeros(len(self.source.ids), bool)
        for events in self.events:
            is_active[events.ends[:, events.recent(moment, window)]] = True
        return kind.start + np.flatnonzero(is_active[kind])

    def cutoffs(self) -> list[float]:
        return cutoffs_of(self._column, self._kind)

    def length_of(self, setting: str) -> float | None:
        """A setting's length of time on the log's scale, if it is set."""
        if (text := getattr(self.context.data, setting)) is None:
            return None
        return Duration.parse(f"data.{setting}", text, setting in MAY_BE_ZERO).length(self.dated)

    def moment_in_words(self, moment: float) -> str:
        return moment_in_words(moment, self.dated)

    def length_in_words(self, length: float) -> str:
        return duration_in_words(length, self.dated)
