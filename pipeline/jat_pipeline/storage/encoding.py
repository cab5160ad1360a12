"""Arrays and tables as bytes. Nothing is pickled."""

import io
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

_PARSING = threading.Lock()  # NumPy reads a header with `ast`, which in Python 3.11 can fail in two threads at once.


def write_rows(stream: BinaryIO, shape: tuple[int, ...], dtype: Any, blocks: Iterable[np.ndarray]) -> None:
    """A .npy file from blocks of rows. Unlike a writable memory map, it reports a full disk as an error."""
    header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": tuple(map(int, shape))}
    np.lib.format.write_array_header_1_0(stream, header)
    for block in blocks:
        stream.write(np.ascontiguousarray(block, dtype).reshape(-1).data)


def save_rows(path: Path, shape: tuple[int, ...], dtype: Any, blocks: Iterable[np.ndarray]) -> None:
    with path.open("wb") as stream:
        write_rows(stream, shape, dtype, blocks)


def array_bytes(array: np.ndarray) -> bytes:
    stream = io.BytesIO()
    write_rows(stream, array.shape, array.dtype, [array])
    return stream.getvalue()


def map_array(path: Path) -> np.ndarray:
    with _PARSING:
        return np.load(path, mmap_mode="r", allow_pickle=False).view(np.ndarray)


def map_table(path: Path) -> pa.Table:
    """Opens an uncompressed Arrow file without reading it, so that all processes share its pages."""
    return pa.ipc.open_file(pa.memory_map(str(path))).read_all()


def save_table(path: Path, table: pa.Table) -> None:
    """Writes a file for `map_table`."""
    options = pa.ipc.IpcWriteOptions(allow_64bit=True)
    with path.open("wb") as stream, pa.ipc.new_file(stream, table.schema, options=options) as writer:
        writer.write_table(table)


def table_bytes(table: pa.Table, **options: Any) -> bytes:
    sink = pa.BufferOutputStream()
    # A reader makes one array of a row group's list items, and its offsets have 32 bits.
    group_rows = min(2**20, max(1, 2**32 * len(table) // max(table.nbytes, 1)))
    pq.write_table(table, sink, row_group_size=group_rows, **options)
    return sink.getvalue().to_pybytes()
