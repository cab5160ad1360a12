"""Inferring how a column spells its times: the order of a date's parts, or the unit of a number."""

import re
from datetime import date
from pathlib import Path
from typing import get_args

import numpy as np
import pyarrow as pa

from jat_pipeline.artifacts.schema import ColumnType, DateOrder, TimeUnit
from jat_pipeline.errors import InputError
from jat_pipeline.tables.casting import cast_numbers
from jat_pipeline.tables.cells import flags, is_dated, is_text, matches, without_missing_words
from jat_pipeline.tables.context import Context
from jat_pipeline.tables.names import names_a_day
from jat_pipeline.tables.numbers import mostly_fit
from jat_pipeline.tables.table import ArrowTable, Column

# Three numbers, or a number beside a month's name. It only spares other columns the work of being cast.
_MAY_BE_A_DATE = r"(?i)^\s*(\pL+\.?,? )?(\d+[-/. 年]+\d\d?[-/. 月]+\d|\d+\w{0,2}[-/. ]*[a-z]{3}|[a-z]{3,9}\.?[-/ ]+\d)"
_WHOLE_YEAR_FIRST = r"^\d{4}\D"
_YEARS_AHEAD = 15  # A date that is due, such as a card's expiry, lies at most this far ahead.


class AmbiguousDatesError(InputError):
    """No cell of a column shows whether its days or its months come first."""


def infer_dates(column: Column) -> ColumnType | None:
    """The spelling of a column of dates that are written out, or None for any other column."""
    if is_dated(column.values.type):
        return ColumnType(type="time", unit="date")
    stored = column.stored_type or ColumnType(type="time")
    if kind := _by_format(column, stored.date_format):
        return kind
    if not is_text(column.values):
        return None
    distinct = without_missing_words(column.values.unique()).drop_null()
    if 2 * matches(distinct, _MAY_BE_A_DATE).sum() < max(len(distinct), 1):
        return None
    kind = ColumnType(type="time", unit="date")
    if (matches(column.values, _WHOLE_YEAR_FIRST) | flags(column.values.is_null())).all():
        return kind if fits(column, kind) else None
    kinds = {order: ColumnType(type="time", unit="date", date_order=order) for order in get_args(DateOrder)}
    readings = {order: cast_numbers(column, each) for order, each in kinds.items()}
    misfits = {order: int(mask.sum()) for order, (_, mask) in readings.items()}
    best = [order for order in kinds if misfits[order] == min(misfits.values())]
    if not _mostly_fit(column, *readings[best[0]]):
        return None
    # One mistyped date must not turn the order that training had.
    if stored.date_order and misfits[stored.date_order] <= misfits[best[0]] + 1:
        best = [stored.date_order]
    order = _most_likely(column, {order: readings[order][0] for order in best})
    return _with_century(column, kinds[order])


def _by_format(column: Column, stored: str | None) -> ColumnType | None:
    """The spelling that `data.date_format` or the model gives, unless that is meant for other columns."""
    setting = column.table.context.data.date_format
    given = column.chosen_in(setting) if isinstance(setting, dict) else setting
    if not (date_format := given or stored):
        return None
    kind = ColumnType(type="time", unit="date", date_format=date_format)
    seconds, misfits = cast_numbers(column, kind)
    if _mostly_fit(column, seconds, misfits):
        return _with_century(column, kind) if "%y" in date_format else kind
    # A format for all columns also meets those that hold no dates, of which it reads few cells or none.
    if given and (isinstance(setting, dict) or np.count_nonzero(~np.isnan(seconds)) > 0.2 * len(seconds)):
        column.refuse_value(misfits, f"is not written as data.date_format says, {given!r}. Correct that.")
    return None


def _most_likely(column: Column, readings: dict[DateOrder, np.ndarray]) -> DateOrder:
    """Choose among the orders that read equally many cells."""
    if "year first" in readings and len(readings) > 1:
        # Days that are taken for years spread a column over decades.
        years = {order: len(_years(seconds)) for order, seconds in readings.items()}
        readings = {
            order: seconds
            for order, seconds in readings.items()
            if (order == "year first") == (years["year first"] < max(years.values()))
        }
    (order, first), *others = readings.items()
    differ = np.any([np.nan_to_num(seconds) != np.nan_to_num(first) for _, seconds in others], axis=0)
    if not differ.any() or (order == "day first" and matches(column.values, r"^\d\d?\.").any()):
        return order
    index = int(differ.argmax())
    raise AmbiguousDatesError(
        f"{column.at(index)}: {column.values[index].as_py()!r} is not a date that can be read only one way. "
        "Set data.date_format, such as %d/%m/%Y, or write dates as 2024-02-01."
    )


def _years(seconds: np.ndarray) -> np.ndarray:
    return np.unique(seconds[~np.isnan(seconds)].astype("datetime64[s]").astype("datetime64[Y]").astype(int) + 1970)


def _with_century(column: Column, kind: ColumnType) -> ColumnType:
    """Years of two digits get the century that keeps them together, and at most a little in the future."""
    first_year = column.stored_type and column.stored_type.first_year
    if not first_year and not matches(column.values, r"\d{4}").all():
        years = np.unique(_years(cast_numbers(column, kind)[0]) % 100)
        gaps = np.diff(years, append=years[0] + 100)
        horizon = date.today().year + _YEARS_AHEAD
        latest = horizon - (horizon - int(years[gaps.argmax()])) % 100
        first_year = latest + int(gaps.max()) // 2 - 99
    return kind.model_copy(update={"first_year": first_year})


def infer_unit(column: Column, number: ColumnType, may_be_days: bool = False) -> ColumnType | None:
    """The unit in which a column's numbers are dates, if there is one."""
    units: list[TimeUnit] = ["compact", "unix"]
    if may_be_days or names_a_day(column.name):
        units.append("spreadsheet")
    kinds = (number.model_copy(update={"type": "time", "unit": unit}) for unit in units)
    return next((kind for kind in kinds if fits(column, kind)), None)


def fits(column: Column, kind: ColumnType) -> bool:
    return _mostly_fit(column, *cast_numbers(column, kind))


def _mostly_fit(column: Column, values: np.ndarray, misfits: np.ndarray) -> bool:
    fitting = values[~np.isnan(values)]
    odd = column.values.filter(misfits)
    return mostly_fit(len(fitting), len(odd), len(np.unique(fitting)), len(odd.unique()))


def read_moment(text: str, context: Context, own_unit: TimeUnit | None = "date") -> float | None:
    """A cut-off or `data.as_of` on the scale of times in that unit, or None if it is not of their sort."""
    whole = text + "-01-01"[len(text) - 4 :] if re.fullmatch(r"(1[89]|2[012])\d\d(-\d\d)?", text) else text
    readings = [(text, own_unit)]
    if own_unit != "plain":
        readings += [(whole, "date"), (text, "compact"), (text, "unix")]
    for written, unit in readings:
        # Only a date that starts with its year can be read one way by itself.
        if unit != "date" or re.match(_WHOLE_YEAR_FIRST, written) or re.search("[a-zA-Z]{3}", written):
            cell = ArrowTable(Path("the settings"), context, pa.table({"moment": [written]})).columns["moment"]
            if not np.isnan(moment := cast_numbers(cell, ColumnType(type="time", unit=unit))[0][0]):
                return float(moment)
    return None
