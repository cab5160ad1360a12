"""Numbers, as spreadsheets of any country write them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat_pipeline.artifacts.schema import DecimalMark
from jat_pipeline.errors import InputError
from jat_pipeline.tables.cells import (
    all_match,
    as_plain_numbers,
    as_text,
    blanked,
    flags,
    fold,
    is_text,
    matches,
    without_missing_words,
)
from jat_pipeline.tables.reading import NumberStyle
from jat_pipeline.tables.table import Column

_SIGNS = r"^[$€£¥]\s*|\s*[$€£¥%]$"
_SPACED_THOUSANDS = "[ \u00a0\u202f'\u2019]"
_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_LOOKS_NUMERIC = r"(?i)^[-+]?(\d[\d.,]*|[.,]\d+)(e[-+]?\d+)?$|^[-+]?inf(inity)?$"
_EITHER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"  # 1,234 or 1.234
_GROUPED = r"^[-+]?[1-9]\d{{0,2}}(\{group}\d{{3}})+(\{mark}\d*)?$"
# (decimal mark, thousands separator)
_MARKS: dict[DecimalMark, tuple[str, str]] = {"point": (".", ","), "comma": (",", ".")}
_NO_MARK, _POINT = NumberStyle(mark=None), NumberStyle(mark="point")
_MOSTLY = 0.8  # A column with this share of numbers is a numeric one with mistakes in it.


def _undecorated(text: pa.Array) -> pa.Array:
    text = pc.replace_substring(text, "\u2212", "-")
    text = pc.replace_substring_regex(text, r"^\((.*\d.*)\)$|^([\d.,]+)-$", r"-\1\2")  # Accountants' negatives.
    text = pc.replace_substring_regex(text, r"^([-+])[$€£¥]\s*", r"\1")
    text = pc.replace_substring_regex(text, _SIGNS, "")
    spaced = matches(text, rf"^[-+]?\d{{1,3}}({_SPACED_THOUSANDS}\d{{3}})+([.,]\d*)?$")
    return pc.if_else(spaced, pc.replace_substring_regex(text, _SPACED_THOUSANDS, ""), text) if spaced.any() else text


def _marks_shown(text: pa.Array) -> set[DecimalMark]:
    """The decimal marks that some cell proves."""
    clear = text.filter(~matches(text, _EITHER))
    return {
        name
        for name, (mark, group) in _MARKS.items()
        if matches(clear, rf"^[-+]?\d*\{mark}\d+([eE][-+]?\d+)?$|" + _GROUPED.format(group=group, mark=mark)).any()
    }


def _trained_style(column: Column) -> NumberStyle | None:
    """The column's own in training or, if that showed no mark, the one that all the others had."""
    styles = column.table.reading.learned.numbers
    if (own := styles.get(fold(column.name))) is None or own.mark:
        return own
    marks = {style.mark for style in styles.values()} - {None}
    return NumberStyle(mark=marks.pop()) if len(marks) == 1 else own


def _decimal_mark(column: Column, text: pa.Array, given: str | None) -> DecimalMark | None:
    """None where no cell needs one."""
    if given:
        return "comma" if given == "comma" else "point"
    if shown := _marks_shown(text):
        return max(shown)  # With both, the commas are reported as misfits.
    either = np.flatnonzero(matches(text, _EITHER))
    table = column.table
    if not len(either):
        return None
    value, trained = text[either[0]].as_py(), _trained_style(column)
    shown = set().union(*(_marks_shown(_undecorated(cells)) for cells in table.sample.values() if is_text(cells)))
    # Training decides, unless the file has plainly been saved another way since.
    if trained and trained.mark and (trained.grouped or _MARKS[trained.mark][0] in value):
        had = {style.mark for style in table.reading.learned.numbers.values()}
        if trained.mark in shown or shown <= had:
            return trained.mark
    if len(shown) == 1:
        return shown.pop()
    if table.delimiter == "," or ("." in value and table.delimiter != ";"):
        return "point"
    raise InputError(
        f"{column.at(either[0])}: {value!r} could be about one or about a thousand. Set data.decimal to point or comma."
    )


def as_numbers(column: Column, decimal: str | None, required: bool = False) -> np.ndarray | None:
    """float64, NaN where empty. None for a column that is not numeric, unless that is `required`."""
    if (found := _plain_numbers(column, decimal) or _dressed_numbers(column, decimal, required)) is None:
        return None
    numbers, style = found
    reading = column.table.reading
    if decimal == reading.data.decimal:  # Any other is about a list's items.
        reading.numbers.setdefault(fold(column.name), set()).add(style)
    return numbers


def _plain_numbers(column: Column, decimal: str | None) -> tuple[np.ndarray, NumberStyle] | None:
    """As programs write them, which needs no copy of the text."""
    values, trained = column.values, column.table.reading.learned.numbers.get(fold(column.name))
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type) or pa.types.is_decimal(values.type):
        return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False), _NO_MARK
    if decimal == "comma" or column.table.delimiter == ";" or (trained and trained.mark == "comma" and not decimal):
        return None
    if (numbers := as_plain_numbers(values)) is None or np.isnan(numbers).all():
        if not all_match(text := without_missing_words(as_text(values)), _NUMBER):
            return None
        numbers = text.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return numbers, _POINT if (np.floor(numbers) < numbers).any() else _NO_MARK


def _dressed_numbers(column: Column, decimal: str | None, required: bool) -> tuple[np.ndarray, NumberStyle] | None:
    text = without_missing_words(as_text(column.values))
    sample = _undecorated(text.drop_null()[:: max(1, len(text) // 2000)])
    if not required and (not len(sample) or matches(sample, _LOOKS_NUMERIC).mean() < _MOSTLY):
        return None
    text = _undecorated(text)
    text = blanked(text, matches(text, r"^#(DIV/0!|VALUE!|REF!|NUM!|NULL!|NAME\?)$"))
    name = _decimal_mark(column, text, decimal)
    mark, group = _MARKS[name or "point"]
    grouped = matches(text, _GROUPED.format(group=group, mark=mark))
    text = pc.if_else(grouped, pc.replace_substring(text, group, ""), text)
    misfit = flags(pc.match_substring(text, group))
    text = pc.replace_substring(text, mark, ".")
    misfit = misfit | (flags(text.is_valid()) & ~matches(text, _NUMBER))
    if misfit.any() and (required or misfit.sum() <= (1 - _MOSTLY) * (len(text) - text.null_count)):
        fix = "Correct or empty the cell, or list the column in data.categorical_columns or data.ignore_columns."
        column.refuse_value(misfit, f"is not a number like the others. {fix}")
    if misfit.any():
        return None
    return text.cast(pa.float64()).to_numpy(zero_copy_only=False), NumberStyle(mark=name, grouped=bool(grouped.any()))
