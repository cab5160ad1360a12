"""Between NumPy arrays and Arrow columns."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat.graph.csr import cut_by_cost

_MOST_ITEMS_A_CHUNK = 2**30  # A list column's offsets have 32 bits.
TEXT = pa.large_string()


def indices_in(values: pa.Array, options: pa.Array) -> np.ndarray:
    """int32 indices of `values` among `options`; -1 for a null or an unknown value."""
    found = pc.index_in(values, value_set=options.cast(values.type), skip_nulls=True)
    return np.array(pc.fill_null(found, -1).to_numpy())


def as_lists(items: pa.Array, lengths: np.ndarray, missing: np.ndarray | None = None) -> pa.ChunkedArray:
    """A column whose cell n holds the next `lengths[n]` items."""
    starts = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
    chunks = []
    for first, stop in cut_by_cost(lengths, _MOST_ITEMS_A_CHUNK):
        offsets = (starts[first : stop + 1] - starts[first]).astype(np.int32)
        mask = None if missing is None else pa.array(missing[first:stop])
        chunks.append(pa.ListArray.from_arrays(offsets, items[starts[first] : starts[stop]], mask=mask))
    return pa.chunked_array(chunks, pa.list_(items.type))


def as_column(array: np.ndarray) -> pa.Array | pa.ChunkedArray:
    """One cell a row: a value, or a list of the row's values less any that are masked."""
    if array.ndim == 1:
        return pa.array(array)
    if isinstance(array, np.ma.MaskedArray):
        return as_lists(pa.array(array.compressed()), array.count(1))
    return as_lists(pa.array(array.ravel()), np.full(len(array), array.shape[1]))


def as_array(column: pa.ChunkedArray) -> np.ndarray:
    """The reverse of `as_column`, for lists of one length."""
    if not pa.types.is_list(column.type):
        return column.to_numpy()
    return pc.list_flatten(column).to_numpy().reshape(len(column), -1)
