"""Building list columns."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def lengths_of(lists: pa.Array) -> np.ndarray:
    return pc.fill_null(pc.list_value_length(lists), 0).to_numpy()


def have_one_length(lists: pa.Array, share: float = 0.99) -> bool:
    """Whether this share of the lists are equally long. A vector may have a few damaged cells, but tags vary."""
    lengths = lengths_of(lists.drop_null())
    return bool(np.bincount(lengths).max(initial=0) >= share * len(lengths))


def lists_of(items: pa.Array, lengths: np.ndarray, missing: pa.Array) -> pa.Array:
    return pa.LargeListArray.from_arrays(np.concatenate([[0], np.cumsum(lengths)]), items, mask=missing)


def as_large_lists(lists: pa.Array) -> pa.Array:
    """Convert any of Arrow's list types. A cast would leave a fixed-size list's items behind its nulls."""
    return lists_of(lists.flatten(), lengths_of(lists), lists.is_null())


def with_items(lists: pa.Array, items: pa.Array) -> pa.Array:
    """`lists` with these text items in place of its own, less the empty ones."""
    kept = pc.not_equal(items, "")
    lengths = np.bincount(pc.list_parent_indices(lists).filter(kept).to_numpy(), minlength=len(lists))
    return lists_of(items.filter(kept), lengths, lists.is_null())
