"""Spark's vectors, dense or sparse from row to row: the struct in its Parquet files, and their prints."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat_pipeline.errors import InputError
from jat_pipeline.runtime.limits import check_memory
from jat_pipeline.tables.lists import lengths_of, lists_of
from jat_pipeline.tables.printed_vectors import printed_vectors

_FIELDS = {"type", "size", "indices", "values"}
_SPARSE = r"^\((\d{1,9}),\s*\[([\d,\s]*)\],\s*\[([^\[\]]*)\]\)$"  # (4,[0,2],[1.0,2.0])
_SPARSE_IN_PYTHON = r"^SparseVector\((\d{1,9}),\s*\{([^{}]*)\}\)$"  # SparseVector(4, {0: 1.0, 2: 2.0})
_BYTES_A_NUMBER = 48  # Scaling holds several float64 copies.


def from_struct(cells: pa.Array, where: Callable[[int], str]) -> pa.Array | None:
    if {field.name for field in cells.type} != _FIELDS:
        return None
    sizes, indices, values = (pc.struct_field(cells, name) for name in ("size", "indices", "values"))
    return _filled_in(sizes, indices, values, where)


def from_text(text: pa.Array, where: Callable[[int], str]) -> pa.Array | None:
    """Return None unless some cells are sparse, since a dense one is printed as any other vector is."""
    if not pc.any(is_sparse := pc.match_substring_regex(text, f"{_SPARSE}|{_SPARSE_IN_PYTHON}")).as_py():
        return None

    def part(cells: pa.Array, replacement: str, unwanted: str) -> pa.Array | None:
        chosen = pc.replace_substring_regex(cells, f"{_SPARSE}|{_SPARSE_IN_PYTHON}", f"array([{replacement}])")
        return printed_vectors(pc.replace_substring_regex(chosen, unwanted, ""), where, bare=False)

    sparse = pc.if_else(is_sparse, text, None)
    indices = part(sparse, r"\2\5", r": [^,\]]*")
    values = part(text, r"\3\5", r"\d+: ")
    if indices is None or values is None:
        return None
    return _filled_in(pc.replace_substring_regex(sparse, r"(?s)^\D*(\d+).*", r"\1"), indices, values, where)


def _filled_in(sizes: pa.Array, indices: pa.Array, values: pa.Array, where: Callable[[int], str]) -> pa.Array:
    """Return the vectors with their zeros. A row without a size is dense already."""
    counts = lengths_of(values)
    is_sparse = sizes.is_valid().to_numpy(zero_copy_only=False)
    lengths = np.where(is_sparse, pc.fill_null(sizes.cast(pa.int64()), 0).to_numpy(), counts)
    check_memory(_BYTES_A_NUMBER * int(lengths.sum()), f"{where(0)}: vectors of {lengths.max(initial=0):,} numbers")
    rows = np.repeat(np.arange(len(counts)), counts)
    positions = np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
    wrong = (lengths_of(indices) != counts * is_sparse) | (lengths < 0)
    if not wrong.any():
        positions[is_sparse[rows]] = indices.flatten().cast(pa.float64()).to_numpy(zero_copy_only=False).clip(-1, 2**31)
        wrong[rows[(positions < 0) | (positions >= lengths[rows])]] = True
    if wrong.any():
        raise InputError(
            f"{where(int(wrong.argmax()))} holds a sparse vector whose indices do not fit its size or its values. "
            "Export it again."
        )
    numbers = np.zeros(lengths.sum())
    numbers[(np.cumsum(lengths) - lengths)[rows] + positions] = values.flatten().cast(pa.float64()).to_numpy(False)
    return lists_of(pa.array(numbers), lengths, values.is_null())
