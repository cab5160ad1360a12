"""Numbers and times, as spreadsheets of any country write them."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat_pipeline.errors import InputError
from jat_pipeline.runtime.arrow import TEXT
from jat_pipeline.tables.cells import all_match, as_text, blanked, flags, is_text, matches, without_missing_words
from jat_pipeline.tables.table import Column

_SIGNS = r"^[$€£¥]\s*|\s*[$€£¥%]$"
_SPACED_THOUSANDS = "[ \u00a0\u202f'\u2019]"
_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_LOOKS_NUMERIC = r"(?i)^[-+]?(\d[\d.,]*|[.,]\d+)(e[-+]?\d+)?$|^[-+]?inf(inity)?$"
_EITHER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"  # 1,234 or 1.234
_GROUPED = r"^[-+]?[1-9]\d{{0,2}}(\{group}\d{{3}})+(\{mark}\d*)?$"
_MARKS = {"point": (".", ","), "comma": (",", ".")}  # (decimal mark, thousands separator)
_MOSTLY = 0.8  # A column with this share of numbers is a numeric one with mistakes in it.
ISO_DATE = r"^\d{4}[-/]\d\d?[-/]\d\d?([T ]\d\d?:.*)?$"
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?i:(?:{'|'.join(MONTHS)})[a-z]*\.?)"
_NAMED_DATE = rf"^(\d\d?[- ]{_MONTH}|{_MONTH} \d\d?,?)[- ]\d{{4}}$"  # 1 May 2023, or May 1, 2023
LOCAL_DATE = r"^\d\d?[-/.]\d\d?[-/.](\d\d|\d{4})( .*)?$"


def _undecorated(text: pa.Array) -> pa.Array:
    text = pc.replace_substring(text, "\u2212", "-")
    text = pc.replace_substring_regex(text, r"^\((.*\d.*)\)$|^([\d.,]+)-$", r"-\1\2")  # Accountants' negatives.
    text = pc.replace_substring_regex(text, r"^([-+])[$€£¥]\s*", r"\1")
    text = pc.replace_substring_regex(text, _SIGNS, "")
    spaced = matches(text, rf"^[-+]?\d{{1,3}}({_SPACED_THOUSANDS}\d{{3}})+([.,]\d*)?$")
    return pc.if_else(spaced, pc.replace_substring_regex(text, _SPACED_THOUSANDS, ""), text) if spaced.any() else text


def _marks_shown(text: pa.Array) -> set[str]:
    """The decimal marks that some cell proves."""
    clear = text.filter(~matches(text, _EITHER))
    return {
        name
        for name, (mark, group) in _MARKS.items()
        if matches(clear, rf"^[-+]?\d*\{mark}\d+([eE][-+]?\d+)?$|" + _GROUPED.format(group=group, mark=mark)).any()
    }


def _decimal_mark(column: Column, text: pa.Array, given: str | None) -> str:
    if given:
        return given
    if shown := _marks_shown(text):
        return max(shown)  # With both, the commas are reported as misfits.
    either = np.flatnonzero(matches(text, _EITHER))
    table = column.table
    if not len(either):
        return "point"
    shown = set().union(*(_marks_shown(_undecorated(cells)) for cells in table.sample.values() if is_text(cells)))
    if len(shown) == 1:
        return shown.pop()
    value = text[either[0]].as_py()
    if table.delimiter == "," or ("." in value and table.delimiter != ";"):
        return "point"
    raise InputError(
        f"{column.at(either[0])}: {value!r} could be about one or about a thousand. Set data.decimal to point or comma."
    )


def as_numbers(column: Column, decimal: str | None, required: bool = False) -> np.ndarray | None:
    """float64, NaN where empty. None for a column that is not numeric, unless that is `required`."""
    values = column.values
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type) or pa.types.is_decimal(values.type):
        return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    text = without_missing_words(as_text(values))
    if decimal != "comma" and column.table.delimiter != ";" and all_match(text, _NUMBER):
        return text.cast(pa.float64()).to_numpy(zero_copy_only=False)
    sample = _undecorated(text.drop_null()[:: max(1, len(text) // 2000)])
    if not required and (not len(sample) or matches(sample, _LOOKS_NUMERIC).mean() < _MOSTLY):
        return None
    text = _undecorated(text)
    text = blanked(text, matches(text, r"^#(DIV/0!|VALUE!|REF!|NUM!|NULL!|NAME\?)$"))
    mark, group = _MARKS[_decimal_mark(column, text, decimal)]
    grouped = matches(text, _GROUPED.format(group=group, mark=mark))
    text = pc.if_else(grouped, pc.replace_substring(text, group, ""), text)
    misfit = flags(pc.match_substring(text, group))
    text = pc.replace_substring(text, mark, ".")
    misfit = misfit | (flags(text.is_valid()) & ~matches(text, _NUMBER))
    if misfit.any() and (required or misfit.sum() <= (1 - _MOSTLY) * (len(text) - text.null_count)):
        fix = "Correct or empty the cell, or list the column in data.categorical_columns or data.ignore_columns."
        column.refuse_value(misfit, f"is not a number like the others. {fix}")
    return None if misfit.any() else text.cast(pa.float64()).to_numpy(zero_copy_only=False)


def holds_dates(values: pa.Array) -> bool:
    if is_text(values):
        return all_match(without_missing_words(values), f"{ISO_DATE}|{LOCAL_DATE}|{_NAMED_DATE}")
    return pa.types.is_timestamp(values.type) or pa.types.is_date(values.type)


def _seconds(values: pa.Array) -> np.ndarray:
    """Since 1970; a time without a zone counts as UTC."""
    if is_text(values):
        for number, month in enumerate(MONTHS if matches(values, _NAMED_DATE).any() else (), 1):
            name = rf"(?i:{month}[a-z]*\.?)"
            pattern = rf"^(?:(\d\d?)[- ]{name}|{name} (\d\d?),?)[- ](\d{{4}})$"
            values = pc.replace_substring_regex(values, pattern, rf"\3-{number}-\1\2")
        text = pc.replace_substring_regex(values, r"^(\d\d?)\.(\d\d?)\.(\d{4})", r"\3-\2-\1")
        text = pc.replace_substring_regex(text, r"^(\d{4})[-/](\d\d?)[-/](\d\d?)", r"\1-0\2-0\3")
        text = pc.replace_substring_regex(text, r"^(\d{4})-0?(\d\d)-0?(\d\d)", r"\1-\2-\3")
        text = pc.replace_substring_regex(text, r"^(\d{4}-\d\d-\d\d)$", r"\1T00:00")
        text = pc.replace_substring_regex(text, r"^(.{10}[T ][\d:.]+) ?(UTC|Z)?$", r"\1Z")
        values = pc.replace_substring_regex(text, r"(\.\d{6})\d+", r"\1").cast(pa.timestamp("us", "UTC"))
    stamps = values.cast(pa.timestamp("us", getattr(values.type, "tz", None)), safe=False)
    return stamps.cast(pa.int64()).to_numpy(zero_copy_only=False) / 1e6


def as_seconds(column: Column) -> np.ndarray:
    values = without_missing_words(column.values) if is_text(column.values) else column.values
    try:
        return _seconds(values)
    except pa.ArrowInvalid as error:
        complaint = "is not a date that can be read only one way. Write dates as 2024-02-01."
        column.refuse_value(flags(values.is_valid()) & ~matches(values, ISO_DATE), complaint)
        raise InputError(f"{column.at(0)}: {error}, so it {complaint}") from None


def periods(column: Column, cutoffs: tuple[str, str], decimal: str | None) -> np.ndarray:
    """0 before the first cut-off, 1 before the second, and 2 from there on."""
    dated = holds_dates(column.values)
    times = as_seconds(column) if dated else as_numbers(column, decimal)
    if times is None:
        raise InputError(
            f"{column.at(0)}: {column.values[0].as_py()!r} is no time. Use numbers, or dates as 2024-02-01."
        )
    column.refuse(np.isnan(times), "has no time. Fill it in, or remove the row.")
    return periods_of(times, cutoffs, dated)


def periods_of(times: np.ndarray, cutoffs: tuple[str, str], dated: bool = False) -> np.ndarray:
    try:
        if dated:
            whole = [cut + "-01-01"[len(cut) - 4 :] if re.fullmatch(r"\d{4}(-\d\d)?", cut) else cut for cut in cutoffs]
            bounds = _seconds(pa.array(whole, TEXT))
        else:
            bounds = np.array([float(cut) for cut in cutoffs])
    except ValueError:
        kind = "dates such as 2024-02-01" if dated else "numbers"
        raise InputError(
            f"The times are {kind}, so data.valid_from and data.test_from must be too: {cutoffs}."
        ) from None
    if not bounds[0] < bounds[1]:
        raise InputError(f"data.valid_from ({cutoffs[0]}) must come before data.test_from ({cutoffs[1]}).")
    return np.searchsorted(bounds, times, side="right").astype(np.int8)
