"""A column in memory, cast by the schema. The few cells that do not fit count as empty, and are named."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat.tasks.chronology import split_at
from jat_pipeline.artifacts.schema import ColumnType
from jat_pipeline.encoders.encoder import Cells
from jat_pipeline.errors import InputError
from jat_pipeline.runtime.arrow import TEXT
from jat_pipeline.tables.casting import NAMED_MISFITS, cast_numbers, note_misfits
from jat_pipeline.tables.cells import as_text, flags, is_text, plain, without_missing_words
from jat_pipeline.tables.inference import type_of
from jat_pipeline.tables.list_cells import as_list_cells
from jat_pipeline.tables.lists import lengths_of, lists_of
from jat_pipeline.tables.present import (
    EARLIEST_DATE,
    cutoffs_of,
    latest_plausible,
    note_stragglers,
    read_present,
    refuse_undated,
)
from jat_pipeline.tables.table import Column


def typed(column: Column, kind: ColumnType) -> Cells:
    present = read_present(column, kind) if kind.type == "time" and kind.unit != "plain" else None
    if kind.type == "vector":
        values = as_vectors(column)
    elif kind.type == "tags":
        lists = _lists(column)
        misfits = _is_filled(column) & flags(lists.is_null())
        note_misfits(_first(column, misfits), int(misfits.sum()), kind)
        values = lists_of(as_text(plain(lists.flatten())), lengths_of(lists), lists.is_null())
    elif kind.type in ("category", "text"):
        if pa.types.is_nested(column.values.type):
            raise InputError(f"{column.at(0)} must hold one name or text a cell, not {column.values.type}.")
        values = as_text(column.values)
    else:
        numbers, misfits = cast_numbers(column, kind)
        note_misfits(_first(column, misfits), int(misfits.sum()), kind)
        if kind.type == "time":
            latest = latest_plausible(numbers, kind.unit != "plain") if present is None else present
            stragglers = (numbers > latest) | (numbers < EARLIEST_DATE)
            note_stragglers(_first(column, stragglers), int(stragglers.sum()))
            numbers[stragglers] = np.nan
        values = pa.array(numbers, from_pandas=True)
    context = column.table.context
    return Cells(column.name, kind, values, context.data.text_model, present, context.device)


def _first(column: Column, marked: np.ndarray) -> Column:
    return column.take(np.flatnonzero(marked)[:NAMED_MISFITS])


def _is_filled(column: Column) -> np.ndarray:
    return flags((without_missing_words(column.values) if is_text(column.values) else column.values).is_valid())


def _lists(column: Column) -> pa.Array:
    if column.values.null_count == len(column.values):
        return pa.nulls(len(column.values), pa.large_list(TEXT))
    if (lists := as_list_cells(column.values, column.at)) is None:
        raise InputError(f"{column.at(0)} must hold lists, as it did in training.")
    return lists


def as_vectors(column: Column) -> pa.Array:
    """Lists of float64 with the commonest length. A cell of another length is all NaN, as an empty one is."""
    lists = _lists(column)
    lengths = lengths_of(lists)
    width = int(np.bincount(lengths[lengths > 0]).argmax()) if lengths.any() else 1
    items = plain(pc.list_flatten(lists.filter(lengths == width)))
    kind = ColumnType(type="boolean" if pa.types.is_boolean(items.type) else "number")
    numbers, odd_items = cast_numbers(Column(column.name, items, column.table), kind)
    vectors = np.full((len(lengths), width), np.nan)
    vectors[lengths == width] = numbers.reshape(-1, width)
    misfits = _is_filled(column) & (lengths != width) & ((lengths > 0) | flags(lists.is_null()))
    misfits[lengths == width] |= odd_items.reshape(-1, width).any(1)
    note_misfits(_first(column, misfits), int(misfits.sum()), ColumnType(type="vector"))
    return pa.FixedSizeListArray.from_arrays(vectors.ravel(), width)


def exact_numbers(column: Column) -> np.ndarray:
    """A column in which every filled cell must be a number, since it holds labels or scores."""
    kind = type_of(column, "number")
    if kind.type == "vector":
        raise InputError(f"{column.at(0)} holds lists. Give one number a row.")
    numbers, misfits = cast_numbers(column, kind)
    column.refuse_value(misfits, "is not a number like the others, or is infinite. Correct or empty the cell.")
    if kind.dash_is_zero:
        column.table.context.note(
            f"The dashes in column {column.name!r} count as 0, as in a spreadsheet's accounting format. "
            "If they mean 'no label', put - in data.missing_labels."
        )
    return numbers


class Times(NamedTuple):
    """A column that dates its rows, so that every cell of it has been read."""

    column: Column
    kind: ColumnType
    values: np.ndarray

    @classmethod
    def read(cls, column: Column) -> "Times":
        kind = type_of(column, "time")
        values = cast_numbers(column, kind)[0]
        refuse_undated(column, ~(values >= EARLIEST_DATE))
        return cls(column, kind, values)

    def periods(self) -> np.ndarray:
        """Each row's period: 0 before the first cut-off, 1 before the second, and 2 from there on."""
        return split_at(self.values, cutoffs_of(self.column, self.kind))
