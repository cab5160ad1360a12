"""When each row of linked tables came to be: by a column of its own, or by the row that it belongs to."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jat_pipeline.errors import InputError, listed
from jat_pipeline.ingestion.linked.table import LinkedTable, Question, links_into
from jat_pipeline.ingestion.typed_columns import Times
from jat_pipeline.runtime.spelling import fold
from jat_pipeline.settings.tables import is_none
from jat_pipeline.tables import names
from jat_pipeline.tables.casting import cast_numbers
from jat_pipeline.tables.cells import as_text, without_missing_words
from jat_pipeline.tables.inference import declared_type, holds_times, type_of
from jat_pipeline.tables.present import EARLIEST_DATE, FAR_DATE, refuse_undated
from jat_pipeline.tables.times import AmbiguousDatesError

FILLED_LATER = "it has dates later than its row's own time"
_BEFORE_THE_ROW = "birth|birthday|birthdate|born|dob|dateofbirth"
_AFTER_THE_ROW = (
    "last|latest|updated?|modified|changed|edited|closed?|closing|cancel+ed|deleted|end|ended|expiry|expires?|"
    "expiration|due|until|shipped|delivered|delivery|returned|resolved|churn|churned|left|exported|loaded"
)
_START_OF_THE_ROW = "created?|creation|inserted|opened|joined|registered|signup|placed|posted|booked|occurred"
_MOST_GAPS = 0.1
_NEARLY_ALL = 0.95
_SLACK = 0.01  # Of the events' span. They may precede their row by so much, as a qualifying session does its race.
_LONG_AFTER = 0.05  # Of the same span.


class RowTimes(NamedTuple):
    """A table's times, which are NaN where a row has none. `origin` is the column that they come from."""

    values: np.ndarray
    origin: Times
    is_start: bool = False  # They only say that a row did not come before the lasting row that it belongs to.

    @property
    def is_dated(self) -> bool:
        return self.origin.kind.unit != "plain"


class Calendar:
    def __init__(self, tables: list[LinkedTable]) -> None:
        self._tables = tables
        self._own: dict[tuple[LinkedTable, str], Times] = {}

    def infer(self) -> None:
        """Sets each table's `time` and `lasts`, and adds to its `questions`."""
        columns = {table: _time_columns(table) for table in self._tables}
        plausible = self._plausible(columns)
        for table in self._tables:
            if "time" not in table.given:
                table.time = _likeliest(table, plausible[table])
            elif not is_none(table.given["time"], table.table.names):
                table.time = table.find(table.given["time"])
        for table in (table for table in self._tables if "time" not in table.given):
            ages = self._ages_at_events(table)
            if table.time and ages is not None and np.mean(ages < -_SLACK) > 1 - _NEARLY_ALL:
                table.time = None  # It is something like a last visit.
            elif not table.time and columns[table] and self._needs_a_time(table, bool(plausible[table])):
                text = f"It is not clear which of {listed(columns[table])}, if any, says when a row came to be."
                table.questions.append(Question(text, [*columns[table], "none"]))
        for table in self._tables:
            ages = self._ages_at_events(table)
            table.lasts = bool(ages is not None and np.mean(ages > _LONG_AFTER) > 0.1)
        for _ in self._tables:  # What a lasting row belongs to lasts too, however long the chain.
            for table in self._tables:
                table.lasts |= any(child.lasts for child, _ in links_into(table, self._tables))

    def _needs_a_time(self, table: LinkedTable, could_have_one: bool) -> bool:
        """Whether taking a table as undated might show its future. One with dated events of its own is no log."""
        children = (child for child, _ in links_into(table, self._tables))
        dates_events = bool(table.links) or any(len(child.links) > 1 and not child.time for child in children)
        return dates_events and (could_have_one or next(self._events_at(table), None) is None)

    @staticmethod
    def _plausible(columns: dict[LinkedTable, list[str]]) -> dict[LinkedTable, list[str]]:
        """A row's time has few gaps and no name like `closed`. If any table has dates, it is a date."""

        def is_dated(owner: LinkedTable, name: str) -> bool:
            try:
                return type_of(owner.samples[name], "time").unit != "plain"
            except AmbiguousDatesError:
                return True

        def is_plausible(owner: LinkedTable, name: str) -> bool:
            cells = without_missing_words(as_text(owner.samples[name].values))
            is_full = cells.null_count <= _MOST_GAPS * len(cells)
            return is_full and is_dated(owner, name) == has_dates and not names.has_word(name, _AFTER_THE_ROW)

        has_dates = any(is_dated(owner, name) for owner, own in columns.items() for name in own)
        return {owner: [name for name in own if is_plausible(owner, name)] for owner, own in columns.items()}

    def _read(self, table: LinkedTable, name: str) -> Times:
        if (table, name) not in self._own:
            kind = type_of(table.samples[table.find(name)], "time")
            column = table.column(name)
            values, misfits = cast_numbers(column, kind)
            if name == table.time:
                refuse_undated(column, misfits)
            is_marker = (values < EARLIEST_DATE) | ((values >= FAR_DATE) & (kind.unit != "plain"))
            self._own[table, name] = Times(column, kind, np.where(is_marker, np.nan, values))
        return self._own[table, name]

    def times_of(self, table: LinkedTable, avoided: tuple[LinkedTable, ...] = ()) -> RowTimes | None:
        """Returns None for an undated table. No time is taken from the `avoided` tables."""
        own = self._read(table, table.time) if table.time else None
        if own and not np.isnan(own.values).any():
            return RowTimes(own.values, own)
        exact = list(self._inherited(table, avoided, lasting=False))
        starts = list(self._inherited(table, avoided, lasting=True))
        if not (own or exact or starts):
            return None
        values = np.fmax.reduce([each.values for each in exact] or [np.full(table.height, np.nan)])
        if own:
            values = np.where(np.isnan(own.values), values, own.values)
        is_start = not own and 2 * np.isnan(values).sum() > len(values)
        if is_start or table.lasts:
            values = np.where(np.isnan(values), np.fmax.reduce([values, *(each.values for each in starts)]), values)
            values = np.where(np.isnan(values), np.fmin.reduce(values, initial=np.inf), values)
        return RowTimes(values, own or (exact or starts)[0].origin, is_start) if np.isfinite(values).any() else None

    def _inherited(self, table: LinkedTable, avoided: tuple[LinkedTable, ...], lasting: bool) -> Iterator[RowTimes]:
        for link in table.parents():
            times = None if link.target in avoided else self.times_of(link.target, (*avoided, table))
            if times and (link.target.lasts or times.is_start) == lasting:
                yield times._replace(values=link.follow(times.values, np.nan))

    def _events_at(self, table: LinkedTable) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each link into a table, yields the rows that it names, and the times that do not come from those."""
        for child, link in links_into(table, self._tables):
            if child is not table and (times := self.times_of(child, (table,))):
                is_known = (link.rows >= 0) & np.isfinite(times.values)
                if is_known.any() and not times.is_start:
                    yield link.rows[is_known], times.values[is_known]

    def _ages_at_events(self, table: LinkedTable) -> np.ndarray | None:
        """How long after its row each event that points at the table comes, as a share of the events' span."""
        if (own := self.times_of(table)) is None:
            return None
        ages = [(times - own.values[rows]) / (np.ptp(times) or 1) for rows, times in self._events_at(table)]
        return np.concatenate(ages) if ages else None

    def later_columns(self, table: LinkedTable, times: RowTimes) -> Iterator[str]:
        """The columns that have dates after their row's own time, and so were filled in later."""
        for name in _time_columns(table):
            try:
                other = self._read(table, name)
            except InputError:  # Reading it as an input says why it cannot be read.
                continue
            are_alike = (other.kind.unit != "plain") == times.is_dated
            if name != table.time and are_alike and (other.values > times.values).any():
                yield name


def _time_columns(table: LinkedTable) -> list[str]:
    def is_time(name: str) -> bool:
        column = table.samples[name]
        if name in (table.key, *table.links) or column.values.null_count == len(column.values):
            return False
        if declared_type(column) or holds_times(column):
            return holds_times(column)
        try:
            return type_of(column).type == "time" and not names.is_named_like_key(name)
        except InputError:
            return False

    return [name for name in table.samples if is_time(name) and not names.has_word(name, _BEFORE_THE_ROW)]


def _likeliest(table: LinkedTable, columns: list[str]) -> str | None:
    """Of several, only a name can tell. The earliest would not do, as it may be a date such as `customer_since`."""
    found = columns
    if len(found) > 1:
        forms = names.forms_of_table(table.name)
        found = [
            name
            for name in found
            if names.has_word(name, _START_OF_THE_ROW)
            or names.is_a_time_name(name)
            or any(names.is_a_time_name(fold(name).removeprefix(form)) for form in forms)
        ]
    return found[0] if len(found) == 1 else None
