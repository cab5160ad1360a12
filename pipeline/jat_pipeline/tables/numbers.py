"""Inferring how a column spells its numbers, as spreadsheets of any country write them."""

from typing import Any

import numpy as np
import pyarrow as pa

from jat_pipeline.artifacts.schema import ColumnType, DecimalMark
from jat_pipeline.errors import InputError
from jat_pipeline.tables.casting import is_blank_sql
from jat_pipeline.tables.cells import MOSTLY, as_plain_numbers, is_numeric, is_text, matches
from jat_pipeline.tables.table import Column

_MANY = 20

_EVIDENCE = rf"""
    WITH distinct_cells AS (
        SELECT cell, count(*) AS times, min(index) AS index, bare_number(cell) AS bare FROM cells GROUP BY cell
    ), readings AS (
        SELECT *, with_point(bare) AS point, with_comma(bare) AS comma, coalesce(point, comma) AS either,
            either IS NULL AND bare <> '-' AND NOT {is_blank_sql("cell")} AS is_odd
        FROM distinct_cells
    )
    SELECT
        coalesce(sum(times) FILTER (either IS NOT NULL), 0)::BIGINT AS fitting,
        coalesce(sum(times) FILTER (is_odd), 0)::BIGINT AS odd,
        count(either) AS distinct_fitting,
        count(*) FILTER (is_odd) AS distinct_odd,
        count(point) FILTER (comma IS NULL) AS point,
        count(comma) FILTER (point IS NULL) AS comma,
        min(index) FILTER (point <> comma) AS ambiguous,
        bool_or(point IS NOT NULL AND contains(bare, ',')) AS "grouped by point",
        bool_or(comma IS NOT NULL AND contains(bare, '.')) AS "grouped by comma",
        -- Only the accounting format writes a dash and never a zero, beside brackets, currencies or grouped cents.
        bool_or(bare = '-') AND NOT bool_or(either = 0) AND bool_or(
            regexp_matches(cell, '\(.*\d.*\)|\p{{Sc}}|\d[.,\pZ]\d{{3}}[.,]\d\d$') AND (either IS NOT NULL OR bare = '-')
        ) AS dash_is_zero
    FROM readings
"""


def mostly_fit(fitting: int, odd: int, distinct_fitting: int, distinct_odd: int) -> bool:
    """Whether a column is of a type that `fitting` cells have and `odd` ones do not.

    Beside many different values, one word such as "pending" may fill any number of cells.
    """
    return fitting > 0 and (fitting >= MOSTLY * (fitting + odd) or (distinct_fitting >= _MANY and distinct_odd == 1))


def infer_number(column: Column, insisted: bool = False) -> ColumnType | None:
    """The spelling of a column's numbers. It is None if they are too few, unless the type is `insisted` on."""
    values = column.values
    table = column.table
    if not is_text(values):
        return ColumnType(type="number") if is_numeric(values.type) or insisted else None
    given = table.context.data.decimal
    stored = column.stored_type
    may_have_commas = given == "comma" or table.delimiter == ";" or (stored and stored.decimal == "comma")
    if not may_have_commas and (numbers := as_plain_numbers(values)) is not None:
        return ColumnType(type="number", decimal="point" if (np.floor(numbers) < numbers).any() else None)
    if not (insisted or matches(values, r"^\D{0,6}\pN").any()):
        return None
    found = _evidence(column)
    if not (insisted or mostly_fit(found["fitting"], found["odd"], found["distinct_fitting"], found["distinct_odd"])):
        return None
    mark = given or _proven_mark(found)
    if mark is None and found["ambiguous"] is not None:
        mark = _likely_mark(column, found["ambiguous"])
    dash_is_zero = bool(found["dash_is_zero"] or (stored and stored.dash_is_zero))
    return ColumnType(
        type="number", decimal=mark, grouped=bool(found.get(f"grouped by {mark}")), dash_is_zero=dash_is_zero
    )


def _evidence(column: Column) -> dict[str, Any]:
    cells = pa.table({"cell": column.values, "index": np.arange(len(column.values))})
    return column.table.context.engine.query(_EVIDENCE, cells=cells).to_pylist()[0]


def _proven_mark(evidence: dict[str, Any]) -> DecimalMark | None:
    if evidence["comma"] > evidence["point"]:
        return "comma"
    return "point" if evidence["point"] else None


def _likely_mark(column: Column, index: int) -> DecimalMark:
    """The mark of a column whose cells are all like 1,234, from the model's schema and the table's other columns."""
    table = column.table
    cell = column.values[index].as_py()
    others = [
        Column(name, cells, table)
        for name, cells in table.sample.items()
        if is_text(cells) and matches(cells, r"\d[.,]").any()
    ]
    proven = {mark for other in others if (mark := _proven_mark(_evidence(other)))}
    stored_marks = {each.decimal for each in table.context.stored.columns.values() if each.decimal}
    # Training decides, unless the file has plainly been saved another way since.
    if (stored := column.stored_type) and (stored.decimal or len(stored_marks) == 1):
        mark = stored.decimal or min(stored_marks)
        is_as_then = stored.grouped or {"point": ".", "comma": ","}[mark] in cell
        if is_as_then and (mark in proven or proven <= stored_marks):
            return mark
    if len(proven) == 1:
        return proven.pop()
    if table.delimiter == "," or ("." in cell and table.delimiter != ";"):
        return "point"
    raise InputError(
        f"{column.at(index)}: {cell!r} could be about one or about a thousand. Set data.decimal to point or comma."
    )
