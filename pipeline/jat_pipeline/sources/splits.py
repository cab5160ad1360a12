"""Splits into train, valid and test: read from cells or masks, or made."""

from collections.abc import Callable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat_pipeline.errors import InputError
from jat_pipeline.sources.source import NO_SPLIT, SPLITS, Labels, Reading
from jat_pipeline.tables.cells import MISSING_WORDS, among, as_text, flags, is_text
from jat_pipeline.tables.table import Column

SPLIT_WORDS = (
    ("train", "training", "trn"),
    ("valid", "val", "validation", "validate", "dev"),
    ("test", "testing", "tst"),
)
_UNASSIGNED = (*MISSING_WORDS, "unlabeled", "unlabelled", "unused", "unassigned")


def _read(values: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """(the split, the cells that name none)."""
    text = pc.utf8_lower(as_text(values))
    split = np.full(len(text), NO_SPLIT, np.int8)
    for number, words in enumerate(SPLIT_WORDS):
        split[among(text, words)] = number
    return split, (split < 0) & flags(text.is_valid()) & ~among(text, _UNASSIGNED)


def looks_like_split(column: Column) -> bool:
    """Also with a few misspelt cells, which `from_cells` then reports."""
    if not is_text(column.values) or len(pc.unique(column.values[:1000])) > 16:
        return False
    split, unknown = _read(column.values)
    return bool((split == 0).any() and (split > 0).any()) and unknown.sum() < 0.1 * np.count_nonzero(split >= 0)


def from_cells(column: Column, nodes: np.ndarray, ids: pa.Array, reading: Reading) -> np.ndarray:
    """Cell r belongs to node `nodes[r]`, or to none if that is -1."""
    cells, unknown = _read(column.values)
    if unknown.any():
        row = int(unknown.argmax())
        raise InputError(
            f"{column.at(row)}: {column.values[row].as_py()!r} is not train, valid or test. Correct or empty the "
            "cell, or list the column in data.ignore_columns."
        )
    masks = {
        name: np.bincount(nodes[(cells == n) & (nodes >= 0)], minlength=len(ids)) > 0 for n, name in enumerate(SPLITS)
    }
    return from_masks(masks, column.table.path, lambda node: repr(ids[node].as_py()), reading)


def from_masks(
    masks: Mapping[str, np.ndarray], where: object, name: Callable[[int], str], reading: Reading
) -> np.ndarray:
    """A node in both valid and test is only tested on; one that is also trained on is a mistake."""
    empty = np.zeros_like(next(iter(masks.values())))
    train, valid, test = (masks.get(split, empty) for split in SPLITS)
    for other, mask in (("valid", valid), ("test", test)):
        if (both := train & mask).any():
            raise InputError(
                f"{where}: node {name(int(both.argmax()))} is in both train and {other} ({both.sum():,} in all). "
                "Put each node in one split."
            )
    if shared := np.count_nonzero(valid & test):
        reading.note(f"{shared:,} nodes were in both valid and test, and were dropped from valid.")
    return np.select([train, test, valid], [0, 2, 1], NO_SPLIT).astype(np.int8)


def mask_of(places: np.ndarray, num_nodes: int, where: object) -> np.ndarray:
    if places.dtype.kind not in "iu" or (len(places) and not 0 <= places.min() <= places.max() < num_nodes):
        raise InputError(f"{where} must list node numbers from 0 to {num_nodes - 1:,}, and holds others.")
    return np.bincount(places.astype(np.int64), minlength=num_nodes) > 0


def _shuffled_strata(labels: Labels, among_nodes: np.ndarray, ids: pa.Array, seed: int) -> list[np.ndarray]:
    """Each class's nodes in a random order that depends on their ids, not on the order of the rows."""
    by_id = pc.sort_indices(ids.cast(pa.large_string())).to_numpy().astype(np.int64)
    nodes = np.random.default_rng(seed).permutation(by_id[among_nodes[by_id]])
    strata = labels.values[nodes]
    if strata.ndim == 2:  # By each node's rarest label.
        rarity = np.argsort((strata == 1).sum(0), kind="stable")
        strata = strata[:, rarity].argmax(1)
    order = np.argsort(strata, kind="stable")
    return np.split(nodes[order], np.flatnonzero(np.diff(strata[order])) + 1)


def make_split(labels: Labels, ids: pa.Array, seed: int, train_per_class: int | None) -> np.ndarray:
    """60/20/20 within each class, or so many a class with 500 and 1,000 of the rest."""
    split = np.full(len(ids), NO_SPLIT, np.int8)
    strata = _shuffled_strata(labels, labels.present, ids, seed)
    if train_per_class is None:
        for nodes in strata:
            held = max(round(0.2 * len(nodes)), len(nodes) >= 3)
            split[nodes] = 0
            split[nodes[:held]], split[nodes[held : 2 * held]] = 1, 2
        return split
    rest = np.random.default_rng([seed, 1]).permutation(np.concatenate([nodes[train_per_class:] for nodes in strata]))
    valid = min(500, len(rest) // 3)
    split[np.concatenate([nodes[:train_per_class] for nodes in strata])] = 0
    split[rest[:valid]], split[rest[valid : valid + 1000]] = 1, 2
    return split


def carve_validation(split: np.ndarray, labels: Labels, ids: pa.Array, seed: int) -> int:
    """Move a fifth of each class's training nodes to valid. Returns how many moved."""
    strata = _shuffled_strata(labels, labels.present & (split == 0), ids, seed)
    moved = np.concatenate([nodes[: round(0.2 * len(nodes))] for nodes in strata])
    split[moved] = 1
    return len(moved)
