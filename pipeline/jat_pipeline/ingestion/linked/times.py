"""When each row of linked tables came to be: by a column of its own, or by the row that it belongs to."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from jat_pipeline.errors import InputError, listed
from jat_pipeline.ingestion.linked.table import LinkedTable, Question, links_into
from jat_pipeline.ingestion.typed_columns import Times
from jat_pipeline.settings.tables import is_none
from jat_pipeline.tables import names
from jat_pipeline.tables.casting import cast_numbers
from jat_pipeline.tables.cells import as_text, is_text, matches, without_missing_words
from jat_pipeline.tables.inference import declared_type, holds_times, may_be_unix_times, type_of
from jat_pipeline.tables.numbers import infer_number
from jat_pipeline.tables.present import EARLIEST_DATE, FAR_DATE, refuse_undated
from jat_pipeline.tables.table import Column
from jat_pipeline.tables.times import AmbiguousDatesError, infer_dates, infer_unit

FILLED_LATER = "it has dates later than its row's own time"
_BEFORE_THE_ROW = "birth|birthday|birthdate|born|dob|dateofbirth"
_AFTER_THE_ROW = (
    "updated?|modified|changed|edited|closed?|closing|cancel+ed|deleted|end|ended|expiry|expires?|"
    "expiration|due|until|shipped|delivered|delivery|returned|resolved|churn|churned|left|exported|loaded"
)
_START_OF_THE_ROW = "created?|creation|inserted|opened|joined|registered|signup|placed|posted|booked|occurred"
_SOME = 0.1  # A share of rows that is too large to be mere mistakes.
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
    """It reads each column of times once, and follows the links for the rows that have none."""

    def __init__(self, tables: list[LinkedTable]) -> None:
        self._tables = tables
        self._own: dict[tuple[LinkedTable, str], Times] = {}

    def infer(self) -> None:
        """Sets each table's `time` and `lasts`, and adds to its `questions`."""
        columns = {table: _time_columns(table) for table in self._tables}
        has_dates = any(_holds_dates(table, name) for table, own in columns.items() for name in own)
        usable = {table: [name for name in own if _is_usable(table, name, has_dates)] for table, own in columns.items()}
        for table in self._tables:
            if "time" not in table.given:
                table.time = _likeliest(table, usable[table])
            elif not is_none(table.given["time"], table.table.names):
                table.time = table.find(table.given["time"])
        for table in self._tables:
            if "time" not in table.given and (doubt := self._doubt(table, columns[table], usable[table])):
                table.questions.append(Question(doubt, [*columns[table], "none"]))
        for table in self._tables:
            ages = self._ages_at_events(table)
            table.lasts = bool(ages is not None and np.mean(ages > _LONG_AFTER) > _SOME)
        for _ in self._tables:  # What a lasting row belongs to lasts too, however long the chain.
            for table in self._tables:
                table.lasts |= any(child.lasts for child, _ in links_into(table, self._tables))

    def _doubt(self, table: LinkedTable, columns: list[str], usable: list[str]) -> str | None:
        """Says why the user must be asked, if a wrong choice of time could show a case its future."""
        if table.time:
            return self._doubt_about_choice(table, table.time, usable)
        children = (child for child, _ in links_into(table, self._tables))
        dates_events = bool(table.links) or any(len(child.links) > 1 and not child.time for child in children)
        has_dated_events = next(self._events_at(table), None) is not None
        if dates_events and (usable if has_dated_events else columns):
            return f"It is not clear which of {listed(columns)}, if any, says when a row came to be."
        return None

    def _doubt_about_choice(self, table: LinkedTable, time: str, usable: list[str]) -> str | None:
        own = self._read(table, time).values
        for other in (name for name in usable if name != time and not names.has_word(name, _AFTER_THE_ROW)):
            values = self._read(table, other).values
            if np.nanmedian(values - own) > _LONG_AFTER * (np.nanmax(values) - np.nanmin(values)):
                return f"Its {other!r} lies long after its {time!r}, which may be a date of the row that it belongs to."
        ages = self._ages_at_events(table, dated_themselves=True)
        if ages is not None and np.mean(ages < -_SLACK) > _SOME:
            return (
                f"The rows that point at it come before its {time!r}. That is its time if it is like a flight's "
                "departure, and is none if it is like a customer's last visit."
            )
        return None

    def _read(self, table: LinkedTable, name: str) -> Times:
        if (table, name) not in self._own:
            kind = type_of(table.samples[table.find(name)], "time")
            column = table.column(name)
            values, misfits = cast_numbers(column, kind)
            if name == table.time:
                refuse_undated(column, misfits | np.isnan(values).all())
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

    def _events_at(self, table: LinkedTable, dated_themselves: bool = False) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each link into a table, yields the rows that it names, and the times that do not come from those."""
        for child, link in links_into(table, self._tables):
            if child is table or (dated_themselves and not child.time):
                continue
            if times := self.times_of(child, (table,)):
                is_known = (link.rows >= 0) & np.isfinite(times.values)
                if is_known.any() and not times.is_start:
                    yield link.rows[is_known], times.values[is_known]

    def _ages_at_events(self, table: LinkedTable, dated_themselves: bool = False) -> np.ndarray | None:
        """How long after its row each event that points at the table comes, as a share of the events' span."""
        if (own := self.times_of(table)) is None:
            return None
        events = self._events_at(table, dated_themselves)
        ages = [(times - own.values[rows]) / (np.ptp(times) or 1) for rows, times in events]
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
    """Numbers under other names count only in a table of events that has nothing better."""
    free = [
        column
        for name, column in table.samples.items()
        if name not in (table.key, *table.links) and not names.has_word(name, _BEFORE_THE_ROW)
        if column.values.null_count < len(column.values)
    ]
    found = [column.name for column in free if holds_times(column) or _is_in_an_unknown_spelling(column)]
    for column in free if table.links and not found else ():
        with suppress(InputError):  # Reading it as an input says why it cannot be read.
            if not (declared_type(column) or names.names_a_code(column.name)) and may_be_unix_times(column):
                found.append(column.name)
    return found


def _is_in_an_unknown_spelling(column: Column) -> bool:
    """Dates that nothing here reads must not make a table pass for undated. A time of day alone is no date."""
    name = column.name
    is_named_so = names.names_a_day(name) or names.is_a_time_name(name) or names.has_word(name, _START_OF_THE_ROW)
    if declared_type(column) or not (is_named_so and is_text(column.values)) or names.names_a_code(name):
        return False
    cells = without_missing_words(as_text(column.values)).drop_null()
    return bool(len(cells)) and np.mean(matches(cells, r"\d[^\d:.,]+\d") & ~matches(cells, r"^\d+:\d\d")) > 0.5


def _holds_dates(table: LinkedTable, name: str) -> bool:
    column = table.samples[name]
    try:
        return bool(infer_dates(column) or not (number := infer_number(column)) or infer_unit(column, number))
    except AmbiguousDatesError:
        return True


def _is_usable(table: LinkedTable, name: str, has_dates: bool) -> bool:
    """A row's time has few gaps, and is not the last of something. If any table has dates, it is a date."""
    cells = without_missing_words(as_text(table.samples[name].values))
    is_full = cells.null_count <= _SOME * len(cells)
    return is_full and _holds_dates(table, name) == has_dates and not names.has_word(name, "last|latest")


def _likeliest(table: LinkedTable, columns: list[str]) -> str | None:
    """Of several, only a name can tell. The earliest would not do, as it may be a date such as `customer_since`."""
    forms = names.forms_of_table(table.name)

    def is_named_so(name: str) -> bool:
        """Like `created_at`, `date` or `order_date`; or like `shipped` among shipments."""
        words = names.letters_of(name)
        is_ours = any(word[:4] == form[:4] for word in words[:1] for form in forms) and len(words) <= 2
        is_ours &= not names.has_word(" ".join(words[1:]), _AFTER_THE_ROW)
        return is_ours or names.has_word(name, _START_OF_THE_ROW) or names.is_a_time_name(name)

    def is_possible(name: str) -> bool:
        return holds_times(table.samples[name]) and not names.has_word(name, _AFTER_THE_ROW)

    found = list(filter(is_named_so, columns)) or list(filter(is_possible, columns))
    return found[0] if len(found) == 1 else None
