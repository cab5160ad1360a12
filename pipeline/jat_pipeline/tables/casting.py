"""Casting cells by their column's type. Nothing here guesses. The SQL calls the macros of `casts.sql`."""

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat_pipeline.artifacts.schema import ColumnType
from jat_pipeline.errors import refusing
from jat_pipeline.tables.cells import MISSING_WORDS, as_plain_numbers, is_dated, is_numeric, is_text
from jat_pipeline.tables.table import Column

_POSIX_FIRST_YEAR = 1969
_BLANKS = (*MISSING_WORDS, "", "nat", "#div/0!", "#value!", "#ref!", "#num!", "#null!", "#name?")
_NAMED_MONTHS = ["%d-%b-%Y", "%b-%d-%Y"]
_DAY_FORMATS = {"day first": ["%d-%m-%Y"], "month first": ["%m-%d-%Y"], "year first": []}
_UNIT_MACROS = {"unix": "unix_time", "compact": "compact_time", "spreadsheet": "spreadsheet_time", "plain": ""}
TYPE_NOUNS = {
    "number": "numbers",
    "boolean": "true or false",
    "time": "times",
    "vector": "vectors like the others",
    "tags": "lists",
}
NAMED_MISFITS = 3  # A note names this many.


def cast_sql(cell: str, stored_as: pa.DataType, kind: ColumnType) -> str:
    """The SQL that casts `cell` to a DOUBLE: NULL for an empty cell, and not finite for one that does not fit."""
    text = f"{cell}::VARCHAR"
    if is_dated(stored_as):
        value = f"epoch({cell}::TIMESTAMP)" if kind.type == "time" else "NULL"
    elif kind.type == "boolean":
        value = f"as_boolean({text})"
    elif kind.unit == "date":
        value = _date_sql(text, kind)
    else:
        number = f"nullif({cell}::DOUBLE, 'nan')" if is_numeric(stored_as) else _number_sql(text, kind)
        value = f"{_UNIT_MACROS[kind.unit or 'plain']}({number})"
    return f"coalesce({value}, CASE WHEN NOT {is_blank_sql(text)} THEN 'nan'::DOUBLE END)"


def is_blank_sql(text: str) -> str:
    return f"list_contains({duckdb.ConstantExpression(list(_BLANKS))}, lower(trim(coalesce({text}, ''))))"


def _number_sql(text: str, kind: ColumnType) -> str:
    bare = f"regexp_replace(bare_number({text}), '^-$', '0')" if kind.dash_is_zero else f"bare_number({text})"
    if kind.decimal == "comma":
        return f"with_comma({bare})"
    return f"coalesce(nullif(try_cast({text} AS DOUBLE), 'nan'), with_point({bare}))"


def _date_sql(text: str, kind: ColumnType) -> str:
    first_year = kind.first_year or _POSIX_FIRST_YEAR
    if kind.date_format:
        stamp = f"try_strptime(trim({text}), {duckdb.ConstantExpression(kind.date_format)})"
        if "%y" in kind.date_format:
            stamp = f"in_century({stamp}, {first_year})"
        return f"coalesce(epoch({stamp}), iso_time({text}))"
    formats = _DAY_FORMATS[kind.date_order or "day first"] + _NAMED_MONTHS
    long = [*formats, "%Y-%m-%d", "%Y-%b-%d"]
    short = ["%y-%m-%d"] if kind.date_order == "year first" else [each.replace("%Y", "%y") for each in formats]
    return f"coalesce(iso_time({text}), written_time({text}, {long}, {short}, {first_year}))"


def cast_numbers(column: Column, kind: ColumnType) -> tuple[np.ndarray, np.ndarray]:
    """Return a column of numbers, booleans or times as float64, and a mask of the cells that do not fit.

    Those cells are NaN, as the empty ones are.
    """
    values = column.values
    is_plain = kind.type == "number" and (kind.decimal != "comma" or not is_text(values))
    numbers = as_plain_numbers(values) if is_plain else None  # A wide table would feel a query for each column.
    if numbers is None:
        sql = f"SELECT {cast_sql('cell', values.type, kind)} FROM cells"
        with refusing(f"data.date_format cannot be {kind.date_format!r}", "Correct it.", duckdb.InvalidInputException):
            cast = column.table.context.engine.query(sql, cells=pa.table({"cell": values}))[0]
        numbers = cast.to_numpy()
        misfits = ~pc.is_finite(cast).fill_null(True).to_numpy()
    else:
        misfits = np.isinf(numbers)
    return np.where(misfits, np.nan, numbers), misfits


def note_misfits(first: Column, count: int, kind: ColumnType) -> None:
    """Say that `count` cells did not fit their column's type, of which `first` holds the first few."""
    note_emptied(first, count, f"are not {TYPE_NOUNS[kind.type]}", "Correct them, or set data.types.")


def note_emptied(first: Column, count: int, cause: str, fix: str) -> None:
    if count:
        table = first.table
        named = [
            f"{table.place(first.row_of(index))} ({str(cell)[:40]!r})"
            for index, cell in enumerate(first.values[:NAMED_MISFITS].to_pylist())
        ]
        table.context.note(
            f"{table.path.name}, column {first.name!r}: {count:,} cell(s) {cause}, and count as empty: "
            f"{', '.join(named)}{', and so on' if count > len(named) else ''}. {fix}"
        )
