"""NumPy and SciPy files. Sizes are checked before anything is allocated, and nothing is unpickled."""

import math
import tempfile
import zipfile
import zlib
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from scipy import sparse

from jat_pipeline.errors import InputError, refusing
from jat_pipeline.runtime.limits import check_limit, check_memory
from jat_pipeline.runtime.matrices import Matrix
from jat_pipeline.runtime.memory import in_blocks, is_mapped, let_go

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, OSError, NotImplementedError, OverflowError)
_AGAIN = "Save it again."
_BYTES_WORTH_MAPPING, _BLOCK = 2**30, 2**22


def as_dense(matrix: Matrix) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def read_npy(path: Path) -> np.ndarray:
    with refusing(f"{path} is truncated, or is no .npy file", _AGAIN, *_DAMAGE), path.open("rb") as stream:
        _size_in_header(stream, path)
        return np.lib.format.open_memmap(path, mode="r").view(np.ndarray)


def _size_in_header(stream: IO[bytes], where: object) -> tuple[tuple[int, ...], int]:
    """(shape, bytes)"""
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

    def __getitem__(self, name: str) -> np.ndarray:
        where, entry = f"{self.path}, entry {name!r}", f"{name}.npy"
        if name not in self.names:
            raise InputError(f"{self.path} has no entry {name!r}; it has {', '.join(self.names)}.")
        with refusing(f"{where} is damaged", _AGAIN, *_DAMAGE), zipfile.ZipFile(self.path) as archive:
            shape, nbytes = _size_in_header(archive.open(entry), where)
            if nbytes > archive.getinfo(entry).file_size:
                raise InputError(f"{where} claims the shape {shape} but holds far less. {_AGAIN}")
            check_memory(nbytes, where)
            return np.lib.format.read_array(archive.open(entry), allow_pickle=False)

    def mapped(self, name: str) -> np.ndarray:
        """A large entry is unpacked into a temporary file, so that it need not fit in memory."""
        where, entry = f"{self.path}, entry {name!r}", f"{name}.npy"
        with zipfile.ZipFile(self.path) as archive:
            if name not in self.names or archive.getinfo(entry).file_size < _BYTES_WORTH_MAPPING:
                return self[name]
            damaged = partial(refusing, f"{where} is damaged", _AGAIN, *_DAMAGE)
            with tempfile.NamedTemporaryFile(prefix="jat-") as file:  # The map outlives its name.
                with damaged():
                    _size_in_header(archive.open(entry), where)
                    stream = archive.open(entry)
                while True:
                    with damaged():  # A full disk is no damage.
                        block = stream.read(_BLOCK)
                    if not file.write(block):
                        break
                file.flush()
                with damaged():
                    return np.lib.format.open_memmap(file.name, mode="r").view(np.ndarray)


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


def read_scipy_npz(file: Npz, most_rows: int) -> sparse.csr_array:
    """What `scipy.sparse.save_npz` writes. A height past `most_rows` is refused before it is allocated."""
    form, shape = np.char.decode(file["format"].astype("S")).item(), file["shape"].tolist()
    if len(shape) != 2 or shape[0] > most_rows:
        raise InputError(f"{file.path} has the shape {shape}, but at most {most_rows:,} rows fit here.")
    if form == "csr":
        return checked_csr(file["data"], file["indices"], file["indptr"], shape, file.path)
    if form == "csc":
        return checked_csr(file["data"], file["indices"], file["indptr"], shape[::-1], file.path).T.tocsr()
    if form != "coo":
        raise InputError(f"{file.path} is a {form} matrix. Convert it with .tocsr() and save it again.")
    with refusing(f"{file.path} is no sound sparse matrix", _AGAIN, ValueError):
        ends = tuple(file["coords"]) if "coords" in file.names else (file["row"], file["col"])
        return sparse.coo_array((file["data"], ends), shape=shape).tocsr()


def checked_features(matrix: Matrix, num_nodes: int, where: object) -> Matrix:
    """A numeric [N, F] matrix whose values all fit in float32."""
    if isinstance(matrix, np.ndarray) and matrix.ndim == 1:
        matrix = matrix[:, None]
    if matrix.ndim != 2 or matrix.shape[0] != num_nodes:
        hint = "Transpose it." if matrix.shape[-1:] == (num_nodes,) else "Give one row for each node."
        raise InputError(f"{where} has features of shape {matrix.shape}, but the graph has {num_nodes:,} nodes. {hint}")
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"{where} has features of type {matrix.dtype}. Save them as numbers, or use a table.")
    check_limit("feature columns", matrix.shape[1], where)
    values = matrix if isinstance(matrix, np.ndarray) else matrix.data[:, None]
    step = max(1, 2**22 // max(values.shape[1], 1))
    for start in range(0, len(values) if matrix.dtype.kind == "f" else 0, step):
        with np.errstate(over="ignore"):
            finite = np.isfinite(values[start : start + step].astype(np.float32, copy=False))
        let_go(values)
        if not finite.all():
            row, column = np.argwhere(~finite)[0] + (start, 0)
            value = values[row, column]
            if not isinstance(matrix, np.ndarray):
                row, column = np.searchsorted(matrix.indptr, row, side="right") - 1, matrix.indices[row]
            raise InputError(
                f"{where}, row {row}, column {column} (from 0) is {value}. Features must be finite in float32: "
                "replace such values."
            )
    return matrix


def checked_ends(edges: np.ndarray, num_nodes: int, where: object) -> tuple[np.ndarray, np.ndarray]:
    """The two rows of `edges` [2, E], as int32. Those of a mapped file of integers stay there, as they are."""
    check_limit("nodes", num_nodes, where)
    check_memory(64 * num_nodes, f"The {num_nodes:,} nodes of {where}")
    if edges.size and (edges.dtype.kind not in "iuf" or (edges.dtype.kind == "f" and (edges != np.floor(edges)).any())):
        raise InputError(f"{where}: the edges' ends must be whole node numbers, not {edges.dtype}.")
    if not all(0 <= block.min() <= block.max() < num_nodes for block in in_blocks(edges.T)):
        number = int(((edges < 0) | (edges >= num_nodes)).any(0).argmax())
        raise InputError(
            f"{where}: edge {number:,} joins {edges[:, number].tolist()}, but the nodes run from 0 to "
            f"{num_nodes - 1:,}. Number the nodes from 0, and give each a row."
        )
    if is_mapped(edges) and edges.dtype.kind == "i":
        return edges[0], edges[1]
    return edges[0].astype(np.int32), edges[1].astype(np.int32)
