"""Dates and other times, as people and programs write them."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat_pipeline.errors import InputError
from jat_pipeline.runtime.arrow import TEXT
from jat_pipeline.tables.cells import (
    all_match,
    fold,
    is_text,
    matches,
    starts_with_a_number,
    without_missing_words,
    words_of,
)
from jat_pipeline.tables.numbers import as_numbers
from jat_pipeline.tables.table import Column

DAY = 86_400
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?i:(?:{'|'.join(MONTHS)})[a-z]*\.?)"
_CLOCK = r"(,? \d\d?:.*)?"
ISO_DATE = r"^\d{4}[-/.]\d\d?[-/.]\d\d?([T ]\d\d?:.*)?$"
_NAMED_DATE = rf"^(\d\d?[- ]{_MONTH}|{_MONTH} \d\d?,?)[- ]\d{{4}}{_CLOCK}$"  # 1 May 2023, or May 1, 2023
LOCAL_DATE = r"^\d\d?[-/.]\d\d?[-/.](\d\d|\d{4})( .*)?$"
_ABOVE_TWELVE = r"(1[3-9]|[23]\d)"
MONTH_FIRST = rf"^\d\d?[-/]{_ABOVE_TWELVE}[-/]"
_DATE_WORDS = {"date", "day", "timestamp", "datetime"}
_TIME_WORDS = _DATE_WORDS | {"time", "ts", "year", "created", "updated", "at", "when", "epoch"}
_TIME_NAMES = {"time", "timestamp", "date", "datetime", "day", "week", "year", "ts", "t", "step", "timestep", "when"}
_SERIAL_1970 = 25_569  # A spreadsheet's number for that year's first day.
_ROWS_AT_ONCE = 2**20


def holds_dates(values: pa.Array) -> bool:
    if is_text(values) and not starts_with_a_number(values):
        pattern = f"{ISO_DATE}|{LOCAL_DATE}|{_NAMED_DATE}"
        first = without_missing_words(values[:1000])
        may_be = first.null_count == len(first) or all_match(first, pattern)
        return may_be and all_match(without_missing_words(values), pattern)
    return pa.types.is_timestamp(values.type) or pa.types.is_date(values.type)


def is_day_first(values: pa.Array) -> bool | None:
    """Of dates such as 03/04/2024. None unless some cell proves the order."""
    if not is_text(values) or not matches(values.drop_null()[:1000], LOCAL_DATE).any():
        return None
    day_first = matches(values, rf"^{_ABOVE_TWELVE}[-/]\d\d?[-/]\d{{4}}").any()
    month_first = matches(values, MONTH_FIRST).any()
    return bool(day_first) if day_first != month_first else None


def _as_iso(text: pa.Array, day_first: bool | None) -> pa.Array:
    for number, month in enumerate(MONTHS if matches(text, _NAMED_DATE).any() else (), 1):
        name = rf"(?i:{month}[a-z]*\.?)"
        pattern = rf"^(?:(\d\d?)[- ]{name}|{name} (\d\d?),?)[- ](\d{{4}}),?"
        text = pc.replace_substring_regex(text, pattern, rf"\3-{number}-\1\2")
    rules = [(r"^(\d\d?)\.(\d\d?)\.(\d{4})", r"\3-\2-\1")]
    if day_first is False:  # Two digits are a year from 1969 to 2068, as in POSIX.
        rules += [(r"^(\d\d?/\d\d?/)(69|[7-9]\d)( |$)", r"\119\2\3"), (r"^(\d\d?/\d\d?/)(\d\d)( |$)", r"\120\2\3")]
    if day_first is not None:
        rules += [(r"^(\d\d?)[-/](\d\d?)[-/](\d{4})", r"\3-\2-\1" if day_first else r"\3-\1-\2")]
    rules += [
        (r"^(\d{4})[-/.](\d\d?)[-/.](\d\d?)", r"\1-0\2-0\3"),
        (r"^(\d{4})-0?(\d\d)-0?(\d\d)", r"\1-\2-\3"),
        (r"^(\d{4}-\d\d-\d\d)$", r"\1T00:00"),
        (r"^(.{10})[T ](\d):", r"\1T0\2:"),
        (r"(?i)^(.{11})12(:[\d:.]+ ?[ap]m)$", r"\100\2"),
        (r"(?i)^(.{10}[T ][\d:.]+) ?(UTC|Z|[ap]m)?$", r"\1Z"),
        (r"(\.\d{6})\d+", r"\1"),
    ]
    for pattern, replacement in rules:
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def _seconds(values: pa.Array, day_first: bool | None = None) -> np.ndarray:
    """Since 1970; a time without a zone counts as UTC."""
    afternoon: np.ndarray | int = 0
    if is_text(values):
        try:
            values = values.cast(pa.timestamp("us"))
        except pa.ArrowInvalid:
            afternoon = matches(values, "(?i)pm$") * (DAY // 2)
            values = _as_iso(values, day_first).cast(pa.timestamp("us", "UTC"))
    stamps = values.cast(pa.timestamp("us", getattr(values.type, "tz", None)), safe=False)
    return stamps.cast(pa.int64()).to_numpy(zero_copy_only=False) / 1e6 + afternoon


def as_seconds(column: Column, day_first: bool | None = None) -> np.ndarray:
    """`day_first` holds where the column itself does not prove the order."""
    values = without_missing_words(column.values) if is_text(column.values) else column.values
    day_first = day_first if (proved := is_day_first(values)) is None else proved
    parts = [np.empty(0)]
    for start in range(0, len(values), _ROWS_AT_ONCE):
        try:
            parts.append(_seconds(values[start : start + _ROWS_AT_ONCE], day_first))
        except pa.ArrowInvalid:
            row = start + _first_misfit(values[start : start + _ROWS_AT_ONCE], day_first)
            raise InputError(
                f"{column.at(row)}: {values[row].as_py()!r} is not a date that can be read only one way. "
                "Write dates as 2024-02-01."
            ) from None
    return np.concatenate(parts)


def _first_misfit(values: pa.Array, day_first: bool | None) -> int:
    """By halving, since Arrow does not say where."""
    if (half := len(values) // 2) == 0:
        return 0
    try:
        _seconds(values[:half], day_first)
    except pa.ArrowInvalid:
        return _first_misfit(values[:half], day_first)
    return half + _first_misfit(values[half:], day_first)


def _all_within(numbers: np.ndarray, low: float, high: float) -> bool:
    return low <= np.fmin.reduce(numbers, initial=np.inf) <= np.fmax.reduce(numbers, initial=-np.inf) <= high


def are_years(numbers: np.ndarray) -> bool:
    return _all_within(numbers, 1800, 2200)


def numbers_as_seconds(numbers: np.ndarray, name: str = "") -> np.ndarray | None:
    """Unix times from 1973 on, in any unit; under the `name` of a date, also 20240201 and a spreadsheet's days."""
    for unit in (1, 1e3, 1e6, 1e9):
        if _all_within(numbers, 1e8 * unit, 5e9 * unit):
            return numbers / unit
    if _DATE_WORDS.isdisjoint(words_of(name)):
        return None
    if _all_within(numbers, 1800_01_01, 2200_12_31):
        months = np.nan_to_num((numbers // 10_000 - 1970) * 12 + numbers // 100 % 100 - 1).astype("datetime64[M]")
        return (months.astype("datetime64[D]").astype(float) + numbers % 100 - 1) * DAY
    return (numbers - _SERIAL_1970) * DAY if _all_within(numbers, _SERIAL_1970 + 1, 100_000) else None


@dataclass(frozen=True)
class Times:
    values: np.ndarray  # float64; NaN where empty.
    dated: bool  # They are seconds since 1970, and not in some unit of the user's.

    @classmethod
    def read(cls, column: Column, decimal: str | None, day_first: bool | None = None) -> "Times":
        if holds_dates(column.values):
            return cls(as_seconds(column, day_first), True)
        if (numbers := as_numbers(column, decimal)) is None:
            if column.values.null_count == len(column.values):
                return cls(np.full(len(column.values), np.nan), True)
            if is_text(column.values):
                as_seconds(column, day_first)  # Names the cell that is no date.
            raise InputError(f"{column.at(0)} holds no times. Use numbers, or dates as 2024-02-01.")
        column.refuse(np.isinf(numbers), "is infinite. Replace the value.")
        seconds = numbers_as_seconds(numbers, column.name)
        return cls(numbers, False) if seconds is None else cls(seconds, True)


def looks_like_time(column: Column, decimal: str | None, only_dated: bool = False) -> bool:
    """Dates; or numbers whose name says so. `call_time` is a length of time, unless its values say otherwise."""
    if holds_dates(column.values):
        return True
    if pa.types.is_nested(column.values.type) or _TIME_WORDS.isdisjoint([*words_of(column.name), *_whole(column)]):
        return False
    if (numbers := as_numbers(column, decimal)) is None:
        return False
    is_dated = numbers_as_seconds(numbers, column.name) is not None
    return is_dated or (not only_dated and (bool(_whole(column)) or are_years(numbers)))


def _whole(column: Column) -> list[str]:
    return ["time"] * (fold(column.name).removeprefix("edge") in _TIME_NAMES)


def cutoff_seconds(cutoffs: tuple[str, str], name: str = "") -> np.ndarray | None:
    """None for cut-offs that are no dates, years or Unix times."""
    try:
        numbers = np.array([float(cut) for cut in cutoffs])
    except ValueError:
        numbers = np.full(2, np.nan)
    if (seconds := numbers_as_seconds(numbers, name)) is not None:
        return seconds
    whole = [cut + "-01-01"[len(cut) - 4 :] if re.fullmatch(r"\d{4}(-\d\d)?", cut) else cut for cut in cutoffs]
    try:
        return _seconds(pa.array(whole, TEXT)) if np.isnan(numbers).all() or are_years(numbers) else None
    except ValueError:
        return None


def periods(column: Column, cutoffs: tuple[str, str], decimal: str | None) -> np.ndarray:
    """0 before the first cut-off, 1 before the second, and 2 from there on."""
    times = Times.read(column, decimal)
    column.refuse(np.isnan(times.values), "has no time. Fill it in, or remove the row.")
    if times.dated and cutoff_seconds(cutoffs, column.name) is None and not holds_dates(column.values):
        times = Times(np.asarray(as_numbers(column, decimal)), False)  # The user's own unit, after all.
    return periods_of(times.values, cutoffs, times.dated, column.name)


def periods_of(times: np.ndarray, cutoffs: tuple[str, str], dated: bool = False, name: str = "") -> np.ndarray:
    try:
        bounds = cutoff_seconds(cutoffs, name) if dated else np.array([float(cut) for cut in cutoffs])
    except ValueError:
        bounds = None
    if bounds is None:
        kind = "dates such as 2024-02-01" if dated else "numbers"
        raise InputError(f"The times are {kind}, so data.valid_from and data.test_from must be too: {cutoffs}.")
    if not bounds[0] < bounds[1]:
        raise InputError(f"data.valid_from ({cutoffs[0]}) must come before data.test_from ({cutoffs[1]}).")
    return np.searchsorted(bounds, times, side="right").astype(np.int8)
