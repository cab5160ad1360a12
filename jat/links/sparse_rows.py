"""Operations on each row of a sparse matrix that scipy lacks. None needs the rows' entries in order."""

import numpy as np
from scipy.sparse import csr_array

from jat.runtime.compiled import helper, kernel, read_only
from jat.runtime.draws import draw

Parts = tuple[np.ndarray, np.ndarray, np.ndarray]


def parts_of(matrix: csr_array) -> Parts:
    """Returns the row pointers, the columns and the values, in the types that the kernels are compiled for."""
    return read_only(matrix.indptr, np.int64), read_only(matrix.indices, np.int32), read_only(matrix.data, np.float32)


def from_parts(indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, width: int) -> csr_array:
    """The row pointers are narrowed where they can be, since scipy would widen `indices` to match them."""
    if len(indices) < 2**31:
        indptr = indptr.astype(np.int32)
    return csr_array((data, indices, indptr), (len(indptr) - 1, width))


def from_entries(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray | float, shape: tuple[int, int]
) -> csr_array:
    """The values of a repeated entry are added up."""
    data = np.broadcast_to(np.asarray(values, np.float32), len(rows))
    return csr_array((data, (rows.astype(np.int32, copy=False), columns.astype(np.int32, copy=False))), shape)


def with_values(matrix: csr_array, values: np.ndarray | float) -> csr_array:
    """Returns a matrix with other values. It shares the entries, so copy it before anything that reorders those."""
    data = np.empty(len(matrix.indices), np.float32)
    data[:] = values
    return csr_array((data, matrix.indices, matrix.indptr), matrix.shape)


def scaled(matrix: csr_array, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> csr_array:
    """Multiplies each row, each column or both by a factor of its own."""
    result = with_values(matrix, matrix.data)
    if rows is not None:
        result.data *= np.repeat(rows.astype(np.float32), lengths(matrix))
    if columns is not None:
        result.data *= columns.astype(np.float32)[matrix.indices]
    return result


def lengths(matrix: csr_array) -> np.ndarray:
    """Returns each row's number of entries."""
    return np.diff(matrix.indptr)


def heaviest(matrix: csr_array, most: int) -> csr_array:
    """Keeps the `most` largest entries of each row. Among equal ones, every row prefers the same random columns."""
    if lengths(matrix).max(initial=0) <= most:
        return matrix
    indptr = np.concatenate([[0], np.cumsum(np.minimum(lengths(matrix), most), dtype=np.int64)])
    indices = np.empty(indptr[-1], np.int32)
    data = np.empty(indptr[-1], np.float32)
    _copy_heaviest(*parts_of(matrix), indptr, indices, data)
    return from_parts(indptr, indices, data, matrix.shape[1])


def padded(matrix: csr_array, width: int) -> np.ndarray:
    """Returns each row's columns, followed by -1 up to the `width`."""
    columns = np.full((matrix.shape[0], width), -1, np.int32)
    columns[np.arange(width) < lengths(matrix)[:, None]] = matrix.indices
    return columns


def values_at(matrix: csr_array, columns: np.ndarray) -> np.ndarray:
    """Returns `matrix[r, columns[r, n]]` for each r and n. The column -1 gives 0."""
    values = np.empty(columns.shape, np.float32)
    _look_up(*parts_of(matrix), read_only(columns, np.int32), np.zeros(matrix.shape[1] + 1, np.float32), values)
    return values


def without(matrix: csr_array, other: csr_array, columns: np.ndarray | None = None) -> csr_array:
    """Drops the entries that `other` has, and all those of any marked `columns`."""
    last_row = np.full(matrix.shape[1], -1, np.int32)
    if columns is not None:
        last_row[columns] = matrix.shape[0]
    indptr = np.zeros(matrix.shape[0] + 1, np.int64)
    indices = np.empty(len(matrix.indices), np.int32)
    data = np.empty(len(indices), np.float32)
    _copy_others(parts_of(matrix), parts_of(other), last_row, indptr, indices, data)
    return from_parts(indptr, indices[: indptr[-1]], data[: indptr[-1]], matrix.shape[1])


@helper
def choose_largest(values: np.ndarray, columns: np.ndarray, chosen: np.ndarray, keys: np.ndarray) -> None:
    """Fills `chosen` with the positions of the largest values, which must be at least as many. `keys` is scratch.

    Both arrays form a heap with the least key on top. A key is a value's bits, followed by its column's draw.
    """
    bits = values.view(np.int32)
    count = len(chosen)
    for slot in range(count):
        keys[slot] = np.iinfo(np.int64).min
    for position in range(len(values) if count else 0):
        rank = np.int64(bits[position])
        key = (rank if rank >= 0 else rank ^ 0x7FFFFFFF) << 32
        if key + 0xFFFFFFFF < keys[0]:
            continue
        key += np.int64(draw(0, columns[position]))
        if key < keys[0]:
            continue
        slot = 0
        while 2 * slot + 1 < count:
            child = 2 * slot + 1
            if child + 1 < count and keys[child + 1] < keys[child]:
                child += 1
            if keys[child] >= key:
                break
            keys[slot] = keys[child]
            chosen[slot] = chosen[child]
            slot = child
        keys[slot] = key
        chosen[slot] = position


@kernel
def _copy_heaviest(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    kept_indptr: np.ndarray,
    kept_indices: np.ndarray,
    kept_data: np.ndarray,
) -> None:
    for row in range(len(indptr) - 1):
        columns = indices[indptr[row] : indptr[row + 1]]
        values = data[indptr[row] : indptr[row + 1]]
        chosen = np.arange(kept_indptr[row + 1] - kept_indptr[row])
        if len(chosen) < len(columns):
            choose_largest(values, columns, chosen, np.empty(len(chosen), np.int64))
        for slot, position in enumerate(chosen):
            kept_indices[kept_indptr[row] + slot] = columns[position]
            kept_data[kept_indptr[row] + slot] = values[position]


@kernel
def _look_up(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    columns: np.ndarray,
    dense: np.ndarray,
    values: np.ndarray,
) -> None:
    for row in range(len(columns)):
        for entry in range(indptr[row], indptr[row + 1]):
            dense[indices[entry]] = data[entry]
        for slot in range(columns.shape[1]):
            values[row, slot] = dense[columns[row, slot]]
        for entry in range(indptr[row], indptr[row + 1]):
            dense[indices[entry]] = 0


@kernel
def _copy_others(
    matrix: Parts,
    other: Parts,
    last_row: np.ndarray,
    kept_indptr: np.ndarray,
    kept_indices: np.ndarray,
    kept_data: np.ndarray,
) -> None:
    """`last_row` says, for each column, up to which row it is dropped."""
    indptr, indices, data = matrix
    other_indptr, other_indices, _ = other
    kept = 0
    for row in range(len(indptr) - 1):
        for column in other_indices[other_indptr[row] : other_indptr[row + 1]]:
            last_row[column] = max(last_row[column], row)
        for entry in range(indptr[row], indptr[row + 1]):
            if last_row[indices[entry]] < row:
                kept_indices[kept] = indices[entry]
                kept_data[kept] = data[entry]
                kept += 1
        kept_indptr[row + 1] = kept
