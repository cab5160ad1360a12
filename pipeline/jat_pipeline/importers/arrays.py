"""NumPy and SciPy files. Sizes are checked before anything is allocated, and nothing is unpickled."""

import math
import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any

import numpy as np
from scipy import sparse

from jat_pipeline.errors import InputError, refusing
from jat_pipeline.runtime.limits import check_limit, check_memory
from jat_pipeline.runtime.matrices import Matrix
from jat_pipeline.runtime.memory import in_blocks

_CORRUPTION = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError, OverflowError)
_DAMAGE = (*_CORRUPTION, OSError)
_AGAIN = "Save it again."
_BYTES_WORTH_MAPPING = 2**30
_MOST_SPARSE_ROWS = 200_000_000


def read_array(path: Path) -> Matrix | None:
    """Reads a .npy file or an .npz file of one matrix. Any other file gives None."""
    if path.is_dir():
        return None
    with path.open("rb") as stream:
        if stream.peek().startswith(np.lib.format.MAGIC_PREFIX) or path.suffix == ".npy":
            with refusing(f"{path} is truncated, or is no .npy file", _AGAIN, *_DAMAGE):
                _size_in_header(stream, path)
                return _mapped(path)
    if path.suffix != ".npz":
        return None
    file = Npz(path)
    if "format" in file.names:
        return read_scipy_npz(file)
    if len(file.names) != 1:
        raise InputError(f"{path} holds {len(file.names)} arrays. Save just one, with numpy.save or scipy's save_npz.")
    return file.read(file.names[0])


def _mapped(path: Path | str) -> np.ndarray:
    return np.lib.format.open_memmap(path, mode="r").view(np.ndarray)


def _size_in_header(stream: IO[bytes], where: object) -> tuple[tuple[int, ...], int]:
    """Returns the shape and the number of bytes that a .npy header claims."""
    first = np.lib.format.read_magic(stream) == (1, 0)
    shape, _, dtype = (np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0)(stream)
    if dtype.hasobject:
        raise InputError(f"{where} holds pickled objects, which could run code. Save it as numbers or text.")
    return shape, math.prod(shape) * dtype.itemsize


class Npz:
    """Entries are read only when asked for, so an unused pickled one does no harm."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with refusing(f"{path} is truncated, or is no .npz file", _AGAIN, *_DAMAGE), zipfile.ZipFile(path) as archive:
            self.names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]

    def read(self, name: str, may_map: bool = False) -> np.ndarray:
        """With `may_map`, a large entry is unpacked into a temporary file, so that it need not fit in memory."""
        if name not in self.names:
            raise InputError(f"{self.path} has no entry {name!r}; it has {', '.join(self.names)}.")
        where = f"{self.path}, entry {name!r}"
        faults = _CORRUPTION if may_map else _DAMAGE  # While unpacking, an OSError may be a full disk.
        damaged = refusing(f"{where} is damaged", _AGAIN, *faults)
        with damaged, zipfile.ZipFile(self.path) as archive, archive.open(f"{name}.npy") as stream:
            shape, nbytes = _size_in_header(stream, where)
            if nbytes > archive.getinfo(stream.name).file_size:
                raise InputError(f"{where} claims the shape {shape} but holds far less. {_AGAIN}")
            stream.seek(0)
            if may_map and nbytes >= _BYTES_WORTH_MAPPING:
                with tempfile.NamedTemporaryFile(prefix="jat-") as file:  # The map outlives its name.
                    shutil.copyfileobj(stream, file)
                    file.flush()
                    return _mapped(file.name)
            check_memory(nbytes, where)
            return np.lib.format.read_array(stream, allow_pickle=False)


def checked_csr(data: Any, indices: Any, indptr: Any, shape: Any, where: object) -> sparse.csr_array:
    with refusing(f"{where} is no sound sparse matrix", _AGAIN, ValueError, TypeError):
        rows, columns = map(int, shape)
        check_limit("nodes", rows, where)
        check_limit("nodes", columns, where)
        if np.asarray(indices).dtype.kind not in "iu" or np.asarray(indptr).dtype.kind not in "iu":
            raise ValueError("its indices are not integers")
        matrix = sparse.csr_array((data, indices, indptr), shape=(rows, columns))
        matrix.check_format(full_check=True)
    return matrix


def read_scipy_npz(file: Npz) -> sparse.csr_array:
    """Reads what `scipy.sparse.save_npz` writes. SciPy's own loader checks neither sizes nor indices."""
    form = np.char.decode(file.read("format").astype("S")).item()
    shape = file.read("shape").tolist()
    if len(shape) != 2 or shape[0] > _MOST_SPARSE_ROWS:
        raise InputError(f"{file.path} has the shape {shape}, but at most {_MOST_SPARSE_ROWS:,} rows fit here.")
    if form == "coo":
        with refusing(f"{file.path} is no sound sparse matrix", _AGAIN, ValueError):
            ends = file.read("coords") if "coords" in file.names else map(file.read, ("row", "col"))
            return sparse.coo_array((file.read("data"), tuple(ends)), shape=shape).tocsr()
    if form not in ("csr", "csc"):
        raise InputError(f"{file.path} is a {form} matrix. Convert it with .tocsr() and save it again.")
    data, indices, indptr = map(file.read, ("data", "indices", "indptr"))
    if form == "csc":
        return checked_csr(data, indices, indptr, shape[::-1], file.path).T.tocsr()
    return checked_csr(data, indices, indptr, shape, file.path)


def checked_features(matrix: Matrix, num_nodes: int, where: object) -> Matrix:
    """Returns a numeric [N, F] matrix whose values all fit in float32."""
    if isinstance(matrix, np.ndarray) and matrix.ndim == 1:
        matrix = matrix[:, None]
    if matrix.ndim != 2 or matrix.shape[0] != num_nodes:
        hint = "Transpose it." if matrix.shape[-1:] == (num_nodes,) else "Give one row for each node."
        raise InputError(f"{where} has features of shape {matrix.shape}, but the graph has {num_nodes:,} nodes. {hint}")
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"{where} has features of type {matrix.dtype}. Save them as numbers, or use a table.")
    check_limit("feature columns", matrix.shape[1], where)
    if matrix.dtype.kind != "f":
        return matrix
    values = matrix if isinstance(matrix, np.ndarray) else matrix.data[:, None]
    start = 0
    for block in in_blocks(values):
        with np.errstate(over="ignore"):
            finite = np.isfinite(block.astype(np.float32, copy=False))
        if not finite.all():
            row, column = np.argwhere(~finite)[0] + (start, 0)
            value = values[row, column]
            if not isinstance(matrix, np.ndarray):
                column = matrix.indices[row]
                row = np.searchsorted(matrix.indptr, row, side="right") - 1
            raise InputError(
                f"{where}, row {row}, column {column} (from 0) is {value}. Features must be finite in float32: "
                "replace such values."
            )
        start += len(block)
    return matrix
