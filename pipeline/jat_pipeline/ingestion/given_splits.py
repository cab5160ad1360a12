"""Splits into train, valid and test: read from cells or masks."""

from collections.abc import Callable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat.tasks.splits import NO_SPLIT, SPLITS, TEST, TRAIN, VALID
from jat_pipeline.errors import InputError
from jat_pipeline.tables.cells import MISSING_WORDS, among, as_plain_numbers, as_text, flags, is_text
from jat_pipeline.tables.context import Context
from jat_pipeline.tables.table import Column

SPLIT_WORDS = (
    ("train", "training", "trn"),
    ("valid", "val", "validation", "validate", "dev"),
    ("test", "testing", "tst"),
)
_UNASSIGNED = (*MISSING_WORDS, "unlabeled", "unlabelled", "unused", "unassigned")


def _read(values: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's split, and a mask of the cells that name none."""
    text = pc.utf8_lower(as_text(values))
    split = np.full(len(text), NO_SPLIT, np.int8)
    for number, words in enumerate(SPLIT_WORDS):
        split[among(text, words)] = number
    return split, (split < 0) & flags(text.is_valid()) & ~among(text, _UNASSIGNED)


def looks_like_split(column: Column) -> bool:
    """Whether the cells name splits, but for a few misspelt ones, which `from_cells` then reports."""
    if not is_text(column.values) or len(first := pc.unique(column.values[:1000])) > 16:
        return False
    if as_plain_numbers(first) is not None and first.null_count < len(first):
        return False
    split, unknown = _read(column.values)
    return bool((split == 0).any() and (split > 0).any()) and unknown.sum() < 0.1 * np.count_nonzero(split >= 0)


def from_cells(column: Column, nodes: np.ndarray, ids: pa.Array, context: Context) -> np.ndarray:
    """Cell r belongs to node `nodes[r]`, or to none if that is -1."""
    cells, unknown = _read(column.values)
    fix = "Correct or empty the cell, or list the column in data.ignore_columns."
    column.refuse_value(unknown, f"is not train, valid or test. {fix}")
    masks = {
        name: np.bincount(nodes[(cells == n) & (nodes >= 0)], minlength=len(ids)) > 0 for n, name in enumerate(SPLITS)
    }
    return from_masks(masks, column.table.path, lambda node: repr(ids[node].as_py()), context)


def from_masks(
    masks: Mapping[str, np.ndarray], where: object, name: Callable[[int], str], context: Context
) -> np.ndarray:
    """A node in both valid and test is only tested on; one that is also trained on is a mistake."""
    empty = np.zeros_like(next(iter(masks.values())))
    train, valid, test = (masks.get(split, empty) for split in SPLITS)
    for other, mask in (("valid", valid), ("test", test)):
        if (overlap := train & mask).any():
            raise InputError(
                f"{where}: node {name(int(overlap.argmax()))} is in both train and {other} ({overlap.sum():,} in all). "
                "Put each node in one split."
            )
    if shared := np.count_nonzero(valid & test):
        context.note(f"{shared:,} nodes were in both valid and test, and were dropped from valid.")
    return np.select([train, test, valid], [TRAIN, TEST, VALID], NO_SPLIT).astype(np.int8)
