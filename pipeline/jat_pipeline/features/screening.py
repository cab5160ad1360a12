"""Deciding what each column is, and which to leave out."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat_pipeline.errors import InputError, listed, nearest
from jat_pipeline.features.columns import as_booleans, levels_of, numbers_of
from jat_pipeline.settings.schema import Data
from jat_pipeline.sources.joining.ids import is_named_like_id, is_row_counter
from jat_pipeline.sources.source import Source
from jat_pipeline.tables.cells import all_match, as_list_cells, as_text, fold, is_text, matches, plain, words_of
from jat_pipeline.tables.numbers import as_numbers, holds_dates
from jat_pipeline.tables.table import Column

_DATE_WORDS = {"date", "day", "timestamp", "datetime"}
_SERIAL_1970 = 25_569  # A spreadsheet's number for that year's first day. Unix times are larger still.
_ENOUGH_ROWS = 20  # With fewer, all values differ and any column separates the classes by chance.


def named_columns(source: Source, data: Data, setting: str) -> set[str]:
    found = set()
    for wanted in getattr(data, setting) or ():
        names = {c.name for c in source.columns if c.table.lookup(wanted) == c.name}
        role = next((role for name, role in source.roles.items() if fold(name) == fold(wanted)), None)
        if not names and role and setting == "feature_columns":
            raise InputError(
                f"data.{setting} lists {wanted!r}, which is the {role} and cannot be a feature. Remove it."
            )
        if not names and not role:
            known = [column.name for column in source.columns]
            raise InputError(
                f"There is no column {wanted!r} (data.{setting}).{nearest(wanted, known)} "
                f"The columns are: {listed(known, 20) or 'none, without data.nodes'}."
            )
        found |= names
    return found


def kind_of(column: Column, categorical: bool, decimal: str | None) -> str | None:
    """None for a type that cannot be a feature."""
    values = column.values
    if (lists := as_list_cells(values)) is not None:
        if pa.types.is_nested(lists.type.value_type):
            return None
        items = plain(lists.flatten())[:100_000]
        if categorical or (is_text(items) and not all_match(items, r"(?i)^[-+\d.e]+$|^-?(nan|inf)$")):
            return "tags"
        same_length = len(pc.unique(pc.list_value_length(lists).drop_null())) == 1
        return "vector" if same_length or not all_match(as_text(items), r"^-?\d+$") else "tags"
    if pa.types.is_nested(values.type) or "binary" in str(values.type) or isinstance(values.type, pa.BaseExtensionType):
        return None
    if categorical:
        return "category"
    if holds_dates(values):
        return "date"
    if len(pc.unique(values[:1000])) <= 12 and not as_booleans(values)[1].any():
        return "boolean"
    if is_text(values) and all_match(values, r"^\d+$") and matches(values, r"^0\d").any():
        return "category"  # Codes, such as postal ones.
    return "category" if as_numbers(column, decimal) is None else "number"


def objection(column: Column, kind: str, seen: np.ndarray, decimal: str | None) -> str | None:
    """Why the column should be left out, whatever the labels are."""
    if is_row_counter(column.name):
        return "an unnamed column or a row number"
    if kind == "date":
        return "a date"
    if kind in ("vector", "tags"):
        return None
    if kind == "category":
        values = as_text(column.values).filter(seen).drop_null()
    else:
        values = pa.array(numbers_of(column, kind, decimal)[seen, 0], from_pandas=True).drop_null()
    filled, distinct = len(values), len(pc.unique(values))
    if not filled or (distinct == 1 and filled == seen.sum()):
        return "constant" if filled else "empty"
    if is_named_like_id(column.name) and distinct > 0.9 * filled:
        return "looks like an id"
    if kind == "category" and distinct > (0.5 * filled if filled >= _ENOUGH_ROWS else max(filled - 1, 4)):
        return "looks like free text" if matches(values, r"\s").mean() > 0.5 else "looks like an id"
    if kind == "number" and distinct == filled >= _ENOUGH_ROWS and not np.any((numbers := values.to_numpy()) % 1):
        steps = np.diff(np.sort(numbers))
        if steps.min() == steps.max() or np.abs(numbers).min() > 1e14:
            return "looks like an id"
    if kind == "number" and _DATE_WORDS & set(words_of(column.name)) and pc.min(values).as_py() > _SERIAL_1970:
        return "a date"
    if kind == "number" and is_named_like_id(column.name):
        return "looks like an id (data.categorical_columns would use it)"
    return None


def gives_label_away(column: Column, kind: str, labels: np.ndarray, train: np.ndarray, decimal: str | None) -> bool:
    """Whether the column alone all but perfectly classifies the `train` nodes. No other labels are read.

    Each node is classified by the others: by the commonest label among those with its value or, for a number
    that is its alone, by its nearest. Classes count equally, so that a rare one is not lost in the total.
    """
    if kind == "vector" or len(train) < _ENOUGH_ROWS // 2:
        return False
    train = train[:: max(1, len(train) // 200_000)]
    classes = np.unique(labels[train], return_inverse=True, axis=0)[1].ravel()
    if kind == "tags":
        text, rows = levels_of(column, kind)
        tags = pc.dictionary_encode(text, null_encoding="encode").indices.to_numpy()
        values = np.bincount(rows, np.random.default_rng(0).integers(2**40, size=len(text) + 1)[tags], len(labels))[
            train
        ]
    elif kind == "category":
        values = pc.dictionary_encode(as_text(column.values), null_encoding="encode").indices.to_numpy()[train]
    else:
        values = np.nan_to_num(numbers_of(column, kind, decimal)[train, 0], nan=np.finfo(float).max)
    _, groups, sizes = np.unique(values, return_inverse=True, return_counts=True)
    _, pairs, alike = np.unique(groups * (classes.max() + 1) + classes, return_inverse=True, return_counts=True)
    right = 2 * (alike[pairs] - 1) > sizes[groups] - 1
    if kind == "number":
        order = np.argsort(values, kind="stable")
        gaps = np.concatenate([[np.inf], np.diff(values[order]), [np.inf]])
        nearest_one = order[np.arange(len(order)) + np.where(gaps[:-1] <= gaps[1:], -1, 1)]
        right[order] |= (sizes[groups[order]] == 1) & (classes[nearest_one] == classes[order])
    counts = np.bincount(classes)
    recall = (np.bincount(classes, right) / counts)[counts > 1]
    return len(recall) > 1 and recall.mean() >= 0.98 and (len(train) >= _ENOUGH_ROWS or len(sizes) == len(counts))
