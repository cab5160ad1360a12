"""Splits that come as named arrays, such as `train_mask` or `idx_val`. An array may hold several splits."""

import re
from collections.abc import Mapping

import numpy as np

from jat_pipeline.errors import InputError
from jat_pipeline.importers.imported import ImportedNodes
from jat_pipeline.importers.numbered import mask_of
from jat_pipeline.runtime.spelling import fold

_WORDS = {"train": "train|training|trn", "valid": "valid|val|validation|validate|dev", "test": "test|testing|tst"}
_FORM = "(masks?|idx|index|indices|ids|nodes)?"


def split_named(name: str) -> str | None:
    """Returns the split whose nodes an array of this name gives, if any."""
    return next(
        (split for split, words in _WORDS.items() if re.fullmatch(f"{_FORM}({words}){_FORM}", fold(name))), None
    )


def add_masks(
    nodes: ImportedNodes, arrays: Mapping[str, np.ndarray], split_index: int, where: object, notes: list[str]
) -> None:
    """Takes split number `split_index` from each array of masks or of node numbers."""
    most = 1
    for name, array in arrays.items():
        split = split_named(name)
        if split is None or split in nodes.masks:
            notes.append(f"{name} was left out: another array gives that split.")
            continue
        entry = f"{where}, entry {name!r}"
        if array.dtype.kind not in "biuf":
            raise InputError(f"{entry} holds {array.dtype}. Give a mask, or the nodes' numbers.")
        holds_flags = nodes.count > 2 and nodes.count in array.shape and array.max(initial=0) <= 1
        is_mask = "mask" in fold(name) or array.dtype == bool or holds_flags
        chosen = array
        if array.ndim == 2:
            choices = array.T if is_mask and array.shape[1] != nodes.count else array
            if split_index >= len(choices):
                raise InputError(
                    f"{entry} has {len(choices)} splits, so data.split_index must be below {len(choices)}."
                )
            most = max(most, len(choices))
            chosen = choices[split_index]
        if chosen.ndim != 1 or (is_mask and len(chosen) != nodes.count):
            raise InputError(f"{entry} has the shape {array.shape} for {nodes.count:,} nodes. Give one value a node.")
        nodes.masks[split] = chosen.astype(bool) if is_mask else mask_of(chosen, nodes.count, entry)
    if most > 1:
        notes.append(f"Used split {split_index} of {most}; data.split_index chooses another.")
    elif arrays and split_index:
        raise InputError(f"{where} has one split, so data.split_index must be 0.")
