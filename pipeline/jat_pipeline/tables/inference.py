"""Inferring each column's type, once. The user's settings come first, then a model's schema, and then the content."""

import time

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat_pipeline.artifacts.schema import ColumnType, TypeName
from jat_pipeline.errors import InputError
from jat_pipeline.tables import names
from jat_pipeline.tables.casting import TYPE_NOUNS, cast_numbers
from jat_pipeline.tables.cells import all_match, as_plain_numbers, as_text, is_text, matches, plain
from jat_pipeline.tables.list_cells import as_list_cells
from jat_pipeline.tables.lists import have_one_length
from jat_pipeline.tables.numbers import infer_number
from jat_pipeline.tables.table import Column
from jat_pipeline.tables.times import AmbiguousDatesError, fits, infer_dates, infer_unit

_SAMPLE_ROWS = 50_000
_FEWEST_TEXTS = 6
_MANY = 20  # With fewer cells, they may all differ or fall in one range by chance.
_DAYS_OF_THIS_CENTURY = 36_526, 50_000  # As a spreadsheet numbers them, up to 2036.
_START_OF_1990 = 631_152_000
_YEAR = 365 * 86_400


def declared_type(column: Column) -> TypeName | None:
    """The type that `data.types` gives a column, or one of the settings that are short for it."""
    data = column.table.context.data
    declared: dict[str, TypeName] = {
        **dict.fromkeys(data.date_format if isinstance(data.date_format, dict) else (), "time"),
        **dict.fromkeys(data.categorical_columns, "category"),
        **dict.fromkeys(data.text_columns or (), "text"),
        **dict.fromkeys(data.ignore_columns, "ignore"),
        **(data.types or {}),  # type: ignore[dict-item]
    }
    return column.chosen_in(declared)


def type_of(
    column: Column, wanted: TypeName | None = None, seen: np.ndarray | None = None, default: TypeName | None = None
) -> ColumnType:
    """The column's entry in the schema, which is made on the first call.

    `wanted` is the type that the column's part needs, `seen` marks the rows that training may see, and
    `default` is the type that the file's format declares.
    """
    types = column.table.context.types
    if column.name not in types or wanted not in (None, types[column.name].type):
        stored = column.stored_type
        wanted = wanted or (stored.type if stored else declared_type(column) or default)
        types[column.name] = _spelling(column, wanted) if wanted else _infer(column, seen)
    return types[column.name]


def holds_times(whole: Column) -> bool:
    """Whether a column may date its rows. Unlike `type_of`, this refuses nothing and leaves the schema as it is."""
    if declared := declared_type(whole):
        return declared == "time"
    column = whole.spaced(_SAMPLE_ROWS)
    try:
        if infer_dates(column):
            return True
    except AmbiguousDatesError:
        return True
    name = column.name
    may_be_times = names.may_name_a_time(name) or names.names_a_cutoff(name)
    if not may_be_times or names.rules_out_a_time(name) or not (number := infer_number(column)):
        return False
    return names.is_a_time_name(name) or names.names_a_cutoff(name) or infer_unit(column, number) is not None


def _infer(whole: Column, seen: np.ndarray | None) -> ColumnType:
    column = whole.spaced(_SAMPLE_ROWS)
    values = column.values
    if as_plain_numbers(values) is None or whole.table.context.data.date_format:  # Wide tables feel these patterns.
        lists = as_list_cells(values, column.at)
        if lists is not None and not pa.types.is_nested(lists.type.value_type):
            return ColumnType(type="tags" if _are_tags(lists) else "vector")
        if lists is not None or pa.types.is_nested(values.type) or "binary" in str(values.type):
            return ColumnType(type="ignore")
        if dates := infer_dates(column):
            return dates
        if _are_booleans(column):
            return ColumnType(type="boolean")
    if (number := infer_number(column)) and (number.decimal or not _are_postcodes(values)):
        return _number_or_time(column, number)
    is_prose = whole.table.context.data.text_columns is None and _is_free_text(whole, seen)
    return ColumnType(type="text" if is_prose else "category")


def _spelling(whole: Column, wanted: TypeName) -> ColumnType:
    """The spelling of a column whose type is settled. One in which hardly a cell has that type is refused."""
    column = whole.spaced(_SAMPLE_ROWS)
    stored = whole.stored_type
    holds_lists = wanted in ("number", "category") and as_list_cells(column.values, column.at, bare=False) is not None
    if holds_lists and not stored:
        return ColumnType(type="vector" if wanted == "number" else "tags")
    if wanted not in ("number", "boolean", "time"):
        return ColumnType(type=wanted)
    if column.values.null_count == len(column.values):
        return stored or ColumnType(type=wanted, unit="date" if wanted == "time" else None)
    kind = None if holds_lists else _time(column) if wanted == "time" else _number_or_boolean(column, wanted)
    if kind is None:
        raise _not_of_its_type(column, wanted, column.values.is_valid().to_numpy(zero_copy_only=False))
    numbers, misfits = cast_numbers(column, kind)
    if stored and not declared_type(column):  # A column that has changed since training must not pass for empty.
        is_lost = misfits.sum() > 2 and not fits(column, kind)
    else:
        is_lost = misfits.any() and np.isnan(numbers).all()
    if is_lost:
        raise _not_of_its_type(column, wanted, misfits)
    return kind


def _not_of_its_type(column: Column, wanted: TypeName, misfits: np.ndarray) -> InputError:
    index = int(misfits.argmax())
    then = ", as in training" if column.stored_type else ""
    fix = "Write dates as 2024-02-01, or set data.date_format." if wanted == "time" else "Correct the column."
    return InputError(
        f"{column.at(index)} must hold {TYPE_NOUNS[wanted]}{then}, and has {column.values[index].as_py()!r}. {fix}"
    )


def _number_or_boolean(column: Column, wanted: TypeName) -> ColumnType | None:
    return ColumnType(type="boolean") if wanted == "boolean" or _are_booleans(column) else infer_number(column, True)


def _time(column: Column) -> ColumnType | None:
    stored = column.stored_type
    was_dated = stored is not None and stored.unit != "plain"
    if (stored is None or was_dated) and (dates := infer_dates(column)):
        return dates
    if (number := infer_number(column)) is None:
        return stored or ColumnType(type="time", unit="date")
    if was_dated:
        return infer_unit(column, number, may_be_days=stored is not None and stored.unit == "spreadsheet") or stored
    may_be_days = declared_type(column) == "time" and not names.is_a_time_name(column.name)
    return (None if stored else infer_unit(column, number, may_be_days)) or _plain_time(number)


def _plain_time(number: ColumnType) -> ColumnType:
    return number.model_copy(update={"type": "time", "unit": "plain"})


def _number_or_time(column: Column, number: ColumnType) -> ColumnType:
    """An amount may be as large as a Unix time, so the name decides. Only edges are dated in units of the user's."""
    table = column.table
    name = column.name
    if names.rules_out_a_time(name):
        return number
    if names.may_name_a_time(name):
        if dates := infer_unit(column, number):
            return dates
        is_time = table.context.holds_edges and (
            names.is_a_time_name(name) or are_years(cast_numbers(column, number)[0])
        )
        return _plain_time(number) if is_time else number
    if table.context.data.edge_time_column is not None or table.context.is_linked:
        return number
    numbers = cast_numbers(column, number)[0]
    if table.context.holds_edges and np.nanmax(numbers, initial=0) >= 1e8 and (dates := infer_unit(column, number)):
        is_a_log = not table.has_header or _are_recent(column, dates)
        read, other = ("Unix times", "number") if is_a_log else ("numbers, though they could be Unix times", "time")
        if table.has_header:
            table.context.note(f"{name!r} is read as {read}. If that is wrong, set data.types {name}={other}.")
        return dates if is_a_log else number
    if len(numbers) >= _MANY and _all_within(numbers, *_DAYS_OF_THIS_CENTURY):
        table.context.note(
            f"{name!r} is read as numbers. If they are a spreadsheet's days, set data.types {name}=time."
        )
    return number


def may_be_unix_times(column: Column) -> bool:
    """Whether numbers could date a log, under a name that does not say what they are."""
    number = None if names.rules_out_a_time(column.name) else infer_number(column)
    dates = number and infer_unit(column, number)
    return dates is not None and _are_recent(column, dates)


def _are_recent(column: Column, dates: ColumnType) -> bool:
    """A log lies in the recent past, whereas amounts that large run from 1973 into the future."""
    early, late = np.nanquantile(cast_numbers(column, dates)[0], [0.05, 0.95])
    return bool(early > _START_OF_1990 and late < time.time() + _YEAR)


def _all_within(numbers: np.ndarray, low: float, high: float) -> bool:
    return low <= np.fmin.reduce(numbers, initial=np.inf) <= np.fmax.reduce(numbers, initial=-np.inf) <= high


def are_years(numbers: np.ndarray) -> bool:
    return _all_within(numbers, 1800, 2200)


def _are_postcodes(values: pa.Array) -> bool:
    return is_text(values) and bool(matches(values, r"^0\d").any()) and all_match(values, r"^\d+$")


def _are_booleans(column: Column) -> bool:
    """Whether the cells are words for true and false, but for one in a hundred. Zeros and ones alone are numbers."""
    values = column.values
    if pa.types.is_boolean(values.type):
        return True
    if not is_text(values) or len(distinct := values.unique()) > _MANY:
        return False
    if {"true", "t", "yes", "y", "false", "f", "no", "n"}.isdisjoint(pc.utf8_lower(as_text(distinct)).to_pylist()):
        return False
    numbers, misfits = cast_numbers(column, ColumnType(type="boolean"))
    has_both = len(values) >= _MANY and np.nanmin(numbers) < np.nanmax(numbers)
    return bool(misfits.sum() <= (max(1, len(values) // 100) if has_both else 0))


def _are_tags(lists: pa.Array) -> bool:
    """Lists of words are tags, and so are whole numbers in lists of several lengths."""
    items = plain(lists.flatten())[:100_000]
    if is_text(items) and not all_match(items, r"(?i)^[-+\d.e]+$|^-?(nan|inf)$"):
        return True
    return not have_one_length(lists) and all_match(as_text(items), r"^-?\d+$")


def _is_free_text(column: Column, seen: np.ndarray | None) -> bool:
    """Whether the cells mostly differ and are no ids, or are many different sentences."""
    if not is_text(column.values):
        return False
    values = column.values if seen is None else column.values.filter(seen)
    filled = as_text(values[:: max(1, len(values) // 20_000)]).drop_null()
    distinct = pc.unique(filled)
    mostly_differ = 2 * len(distinct) > len(filled)
    if len(distinct) < (_FEWEST_TEXTS if mostly_differ else _MANY):
        return False
    are_sentences = matches(distinct, r"\pL\S*(\s+\S+){3}|[\p{Han}\p{Hiragana}\p{Thai}]{8}").mean() > 0.5
    if are_sentences or not mostly_differ or len(distinct) < _MANY or names.is_named_like_id(column.name):
        return bool(are_sentences)
    letters = pc.replace_substring_regex(distinct, r"(?i)\b(0x)?[\da-f]{8,}\b|[\d\pP\s]", "")
    are_codes = matches(distinct, r"(?i)^[\da-f-]{8,}$").mean() > 0.9
    return not are_codes and len(pc.unique(letters)) > min(0.1 * len(distinct), _MANY) + 1
