"""Arrays and tables as bytes. Nothing is pickled."""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


def write_rows(stream: BinaryIO, shape: tuple[int, ...], dtype: Any, blocks: Iterable[np.ndarray]) -> None:
    """A .npy file from blocks of rows. Unlike a writable memory map, it reports a full disk as an error."""
    header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": tuple(map(int, shape))}
    np.lib.format.write_array_header_1_0(stream, header)
    for block in blocks:
        stream.write(np.ascontiguousarray(block, dtype).reshape(-1).data)


def save_array(path: Path, array: np.ndarray) -> None:
    with path.open("wb") as stream:
        write_rows(stream, array.shape, array.dtype, [array])


def array_bytes(array: np.ndarray) -> bytes:
    stream = io.BytesIO()
    write_rows(stream, array.shape, array.dtype, [array])
    return stream.getvalue()


def map_array(path: Path) -> np.ndarray:
    return np.load(path, mmap_mode="r", allow_pickle=False).view(np.ndarray)


def table_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink)
    return sink.getvalue().to_pybytes()


def as_lists(matrix: np.ndarray) -> pa.Array:
    """A column with one row of `matrix` in each cell."""
    offsets = np.arange(len(matrix) + 1, dtype=np.int32) * matrix.shape[1]
    return pa.ListArray.from_arrays(offsets, pa.array(matrix.ravel()))


def as_matrix(column: pa.ChunkedArray) -> np.ndarray:
    values = column.combine_chunks().flatten().to_numpy()
    return values.reshape(len(column), len(values) // len(column))
