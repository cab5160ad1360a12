"""Transforms of single columns: each is plain JSON, fitted once and applied to any later table."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from jat_pipeline.errors import InputError
from jat_pipeline.sources.source import Matrix
from jat_pipeline.tables.cells import (
    TEXT,
    among,
    as_list_cells,
    as_text,
    flags,
    places_in,
    plain,
    without_missing_words,
)
from jat_pipeline.tables.numbers import as_numbers, as_seconds
from jat_pipeline.tables.table import Column

Transform = dict[str, Any]  # column, kind, and what was fitted
NUMERIC_KINDS = ("number", "date", "vector")
_MOST_LEVELS = {"category": 1000, "tags": 20_000}
_CLIP = 10.0
_TRUE, _FALSE = ("1", "true", "t", "yes", "y"), ("0", "false", "f", "no", "n")


def as_booleans(values: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """(1, 0 or NaN, the cells that are none of those)."""
    text = pc.utf8_lower(without_missing_words(as_text(values)))
    true, false = among(text, _TRUE), among(text, _FALSE)
    return np.select([true, false], [1.0, 0.0], np.nan), flags(text.is_valid()) & ~true & ~false


def numbers_of(column: Column, kind: str, decimal: str | None) -> np.ndarray:
    """[N, width], NaN where empty."""
    if column.values.null_count == len(column.values):
        return np.full((len(column.values), 1), np.nan)
    if kind == "boolean":
        numbers, wrong = as_booleans(column.values)
        if wrong.any():
            row = int(wrong.argmax())
            raise InputError(f"{column.at(row)}: {column.values[row].as_py()!r} is not true or false, as in training.")
    elif kind == "vector":
        numbers = _vectors(column)
    else:
        numbers = np.asarray(as_seconds(column) if kind == "date" else as_numbers(column, decimal, required=True))
    numbers = numbers.reshape(len(numbers), -1)
    if (infinite := np.isinf(numbers).any(1)).any():
        raise InputError(f"{column.at(int(infinite.argmax()))} is infinite. Replace the value, or empty the cell.")
    return numbers


def _lists(column: Column) -> pa.Array:
    lists = as_list_cells(column.values)
    if lists is None:
        raise InputError(f"{column.at(0)} must hold lists, as it did in training.")
    return lists


def _vectors(column: Column) -> np.ndarray:
    lists = _lists(column)
    lengths = pc.fill_null(pc.list_value_length(lists), 0).to_numpy()
    width = int(np.bincount(lengths[lengths > 0]).argmax()) if lengths.any() else 1
    if (wrong := (lengths > 0) & (lengths != width)).any():
        row = int(wrong.argmax())
        raise InputError(f"{column.at(row)} has {lengths[row]} numbers where the others have {width}. Correct it.")
    rows = pc.list_parent_indices(lists)
    items = Column(
        column.name, plain(lists.flatten()), column.table, rows if column.rows is None else column.rows.take(rows)
    )
    numbers = np.full((len(lists), width), np.nan)
    numbers[lengths > 0] = np.asarray(as_numbers(items, "point", required=True)).reshape(-1, width)
    return numbers


def levels_of(column: Column, kind: str) -> tuple[pa.Array, np.ndarray]:
    """Every category or tag as text, and the row that it stands in."""
    values, rows = column.values, np.arange(len(column.values))
    if values.null_count == len(values):
        values = pa.nulls(len(values))
    elif kind != "category":
        lists = _lists(column)
        values, rows = plain(lists.flatten()), pc.list_parent_indices(lists).to_numpy()
    return pc.replace_substring(as_text(values), "\u00a0", " "), rows


def fit(column: Column, kind: str, seen: np.ndarray, decimal: str | None) -> Transform:
    """Only the rows marked `seen` shape the transform."""
    transform: Transform = {"column": column.name, "kind": kind}
    if kind in _MOST_LEVELS:
        text, rows = levels_of(column, kind)
        counts = pa.Table.from_struct_array(pc.value_counts(text.filter(seen[rows]).drop_null()))
        common = counts.sort_by([("counts", "descending"), ("values", "ascending")])[: _MOST_LEVELS[kind]]
        return transform | {"levels": sorted(common["values"].to_pylist())}
    numbers = numbers_of(column, kind, decimal)[seen]
    empty = np.isnan(numbers)
    transform["marks_empty"] = bool(empty.any())
    if kind == "boolean":
        return transform
    numbers = np.sort(np.where(empty.all(0), 0, numbers), axis=0)  # Sorted, so that sums ignore the rows' order.
    low, center, high = np.nanpercentile(numbers, [25, 50, 75], axis=0)
    # Where over half the cells are equal, the quartiles coincide.
    spread = np.where(high > low, high - low, np.nanmean(np.abs(numbers - center), 0))
    spread = np.where(spread > 0, spread, 1)
    squeezed = np.arcsinh((numbers - center) / spread)
    deviation = np.nanstd(squeezed, 0)
    fitted = {
        "center": center,
        "spread": spread,
        "mean": np.nanmean(squeezed, 0),
        "deviation": np.where(deviation > 0, deviation, 1),
    }
    return transform | {name: values.tolist() for name, values in fitted.items()}


def apply(transform: Transform, column: Column, decimal: str | None) -> tuple[Matrix, str]:
    """(float32 [N, width], what was done, in words).

    A number becomes asinh((x - median) / IQR), standardised: linear near the middle, logarithmic in the tails.
    An empty cell becomes the median, and is marked in a column of its own if training had any.
    """
    kind, count = transform["kind"], len(column.values)
    if kind in _MOST_LEVELS:
        text, rows = levels_of(column, kind)
        places = places_in(text, pa.array(transform["levels"], TEXT))
        known = places >= 0
        matrix = sparse.csr_array(
            (np.ones(known.sum(), np.float32), (rows[known], places[known])), (count, len(transform["levels"]))
        )
        matrix.data[:] = 1
        others = len(text) - text.null_count - known.sum()
        words = f"{kind}, {len(transform['levels']):,} values" + f"; {text.null_count:,} empty" * bool(text.null_count)
        return matrix, words + f"; {others:,} unseen or rare, left at zero" * bool(others)

    numbers = numbers_of(column, kind, decimal)
    empty = np.isnan(numbers)
    if kind != "boolean":
        center, spread, mean, deviation = (np.array(transform[k]) for k in ("center", "spread", "mean", "deviation"))
        if numbers.shape[1] != len(center) and not empty.all():
            raise InputError(
                f"{column.at(0)} has {numbers.shape[1]} numbers a cell, and had {len(center)} in training."
            )
        squeezed = np.arcsinh((np.where(empty, center, numbers) - center) / spread)
        numbers = np.clip((squeezed - mean) / deviation, -_CLIP, _CLIP)
    parts = [np.nan_to_num(numbers), *([empty.any(1, keepdims=True)] * transform["marks_empty"])]
    words = f"vector of {numbers.shape[1]:,}" if kind == "vector" else kind
    return np.hstack(parts, dtype=np.float32), words + f"; {empty.any(1).sum():,} empty, filled" * bool(empty.any())
