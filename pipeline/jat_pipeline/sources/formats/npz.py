"""A whole graph in one .npz file: CSR matrices or an edge array, under any of the keys in common use."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy import sparse

from jat.tasks.splits import SPLITS
from jat_pipeline.errors import InputError
from jat_pipeline.runtime.limits import check_limit
from jat_pipeline.settings.schema import Data
from jat_pipeline.settings.tables import EdgeSettings
from jat_pipeline.sources import labels, splits
from jat_pipeline.sources.arrays import Npz, checked_csr, checked_ends, checked_features, read_scipy_npz
from jat_pipeline.sources.source import EdgeRows, Matrix, Source
from jat_pipeline.tables.arrays import ArrayTable
from jat_pipeline.tables.cells import fold
from jat_pipeline.tables.reading import Reading
from jat_pipeline.tables.table import Column

_ADJACENCY = ("adj", "adjmatrix", "adjacency", "a")
_EDGES = ("edgeindex", "edges", "edgelist")
_FEATURES = ("attr", "attrmatrix", "nodefeatures", "nodefeat", "nodeattr", "features", "feature", "feats", "feat", "x")
_LABELS = ("labels", "label", "nodelabels", "nodelabel", "y", "target", "targets")
_MOST_NODES_IN_A_BARE_MATRIX = 200_000_000
_EDGE_COLUMNS = r"edge(attrs?|feats?|features|weights?|times?|timestamps?|type)"
# A PyG graph's edge columns are saved apart, so that the rest has the fingerprint that graph folders of format 1 know.
EDGE_VALUES, EDGE_VALUES_SUFFIX = "edge_values", ".edge-values"


class Entries:
    """Those whose names start with `prefix`, by their folded names without it."""

    def __init__(self, file: Npz, prefix: str = "") -> None:
        self.file, self.used, self.prefix = file, set[str](), prefix
        self.names = {fold(name.removeprefix(prefix)): name for name in file.names if name.startswith(prefix)}

    def array(self, *keys: str) -> np.ndarray | None:
        name = next((self.names[key] for key in keys if key in self.names), None)
        if name is None:
            return None
        self.used.add(name)
        return self.file[name]

    def csr(self, *keys: str) -> sparse.csr_array | None:
        for key in keys:
            if f"{key}indptr" in self.names:
                parts = [self.array(key + part) for part in ("data", "indices", "indptr", "shape")]
                if any(part is None for part in parts):
                    raise InputError(f"{self.file.path}: a sparse matrix needs data, indices, indptr and shape.")
                return checked_csr(*parts, f"{self.file.path}, matrix {key!r}")  # type: ignore[call-arg]
        return None

    def matrix(self, *keys: str) -> Matrix | None:
        found = self.csr(*keys)
        return self.array(*keys) if found is None else found


def find_files(path: Path, data: Data) -> dict[str, Path] | None:
    archives = [path] if path.suffix == ".npz" else sorted([*path.glob("*.npz"), *path.glob("raw/*.npz")])
    if len(archives) > 1:
        raise InputError(f"{path} holds several .npz files. Give one of them as the source.")
    if not archives:
        return None
    beside = archives[0].with_suffix(EDGE_VALUES_SUFFIX)
    return {"graph": archives[0]} | ({EDGE_VALUES: beside} if beside.exists() else {})


def read(files: dict[str, Path], reading: Reading) -> Source:
    path = files["graph"]
    entries = Entries(Npz(path))
    edges, num_nodes, weights = _edges(entries)
    source = nodes_in(entries, num_nodes, int(edges.max(initial=-1)) + 1 if edges.dtype.kind in "iuf" else 0, reading)
    source.first, source.second = checked_ends(edges, len(source.ids), path)
    holder = Entries(Npz(files[EDGE_VALUES])) if EDGE_VALUES in files else entries
    columns = edge_columns(holder, len(source.first), reading, weights)
    source.edge_tables = [EdgeRows(EdgeSettings("", None, reading.data), slice(None), columns)]
    if unused := [name for name in entries.file.names if name not in entries.used]:
        reading.note(f"Entries of {path.name} ignored: {', '.join(unused)}.")
    return source


def nodes_in(entries: Entries, num_nodes: int | None, at_least: int, reading: Reading, labelled: bool = True) -> Source:
    """A source without edges. It has `at_least` nodes if nothing else gives their number."""
    path = entries.file.path
    features, classes = entries.matrix(*_FEATURES), entries.matrix(*_LABELS) if labelled else None
    if classes is not None and not isinstance(classes, np.ndarray):
        check_limit("classes", classes.shape[1], path)
        classes = classes.toarray()
    if (stated := entries.array("numnodes", "nnodes")) is not None:
        num_nodes = int(stated.item())
    if num_nodes is None:
        sized = [array.shape[0] for array in (classes, features) if array is not None and array.ndim]
        num_nodes = sized[0] if sized else at_least
    no_edges = checked_ends(np.empty((2, 0), int), num_nodes, path)  # Refuses too many nodes.
    return Source(
        pa.array(np.arange(num_nodes)),
        *no_edges,
        matrix=None if features is None else checked_features(features, num_nodes, path),
        labels=None if classes is None else labels.from_array(classes, num_nodes, path, reading),
        split=_split(entries, num_nodes, reading),
    )


def edge_columns(entries: Entries, count: int, reading: Reading, weights: np.ndarray | None = None) -> list[Column]:
    arrays = {} if weights is None else {"weight": weights}
    for key in sorted(key for key in entries.names if re.fullmatch(_EDGE_COLUMNS, key)):
        name, array = entries.names[key].removeprefix(entries.prefix), np.asarray(entries.array(key))
        if array.ndim in (1, 2) and len(array) == count and array.size and array.dtype.kind in "biufUM":
            arrays[name] = np.char.add("type ", array.astype(str)) if key == "edgetype" else array
        elif count:
            reading.note(f"{name} was left out: it is {array.dtype} {list(array.shape)}, for {count:,} edges.")
    return list(ArrayTable(entries.file.path, reading, arrays).columns.values()) if arrays else []


def _edges(entries: Entries) -> tuple[np.ndarray, int | None, np.ndarray | None]:
    """[2, E], the number of nodes if the form states it, and an adjacency matrix's weights if they differ."""
    path = entries.file.path
    if (edges := entries.array(*_EDGES)) is not None:
        by_column = "edgeindex" in entries.names  # Decides a 2 x 2 array.
        if edges.size and (edges.ndim != 2 or 2 not in edges.shape):
            raise InputError(f"{path} has edges of shape {edges.shape}. Save them as [E, 2] or [2, E].")
        rows_are_edges = edges.shape[-1:] == (2,) and not (by_column and len(edges) == 2)
        return (edges.T if rows_are_edges else edges).reshape(2, edges.size // 2), None, None
    if "format" in entries.names:
        entries.used.update(entries.file.names)
        adjacency: Matrix | None = read_scipy_npz(entries.file, _MOST_NODES_IN_A_BARE_MATRIX)
    else:
        adjacency = entries.matrix(*_ADJACENCY)
    if adjacency is None:
        raise InputError(
            f"{path} has no edges: expected `edges`, `edge_index`, or `adj_data`, `adj_indices`, `adj_indptr` and "
            f"`adj_shape`. It has {', '.join(entries.file.names)}."
        )
    if adjacency.ndim != 2 or adjacency.shape[0] != adjacency.shape[1]:
        raise InputError(f"{path}: the adjacency matrix has the shape {adjacency.shape}, and must be square.")
    ends = adjacency.nonzero()
    weights = adjacency[ends] if isinstance(adjacency, np.ndarray) else adjacency.data[adjacency.data != 0]
    return np.stack(ends), adjacency.shape[0], weights if (weights != weights[:1]).any() else None


def _split(entries: Entries, num_nodes: int, reading: Reading) -> np.ndarray | None:
    masks = {}
    for split, words in zip(SPLITS, splits.SPLIT_WORDS, strict=True):
        kinds = "(masks?|idx|index|indices|ids|nodes)"
        pattern = re.compile(f"{kinds}?({'|'.join(words)}){kinds}?")
        if key := next(filter(pattern.fullmatch, entries.names), None):
            where = f"{entries.file.path}, entry {entries.names[key]!r}"
            array = np.asarray(entries.array(key))
            masks[split] = _mask(array, "mask" in key, num_nodes, reading.data.split_index, where)
    if masks and all(count == 1 for _, count in masks.values()) and reading.data.split_index:
        raise InputError(f"{entries.file.path} has one split, so data.split_index must be 0.")
    if masks and (count := max(count for _, count in masks.values())) > 1:
        reading.note(f"Used split {reading.data.split_index} of {count}; data.split_index chooses another.")
    chosen = {split: mask for split, (mask, _) in masks.items()}
    return splits.from_masks(chosen, entries.file.path, str, reading) if masks else None


def _mask(array: np.ndarray, is_mask: bool, num_nodes: int, index: int, where: str) -> tuple[np.ndarray, int]:
    """(the chosen split's mask, the number of splits)."""
    is_mask = is_mask or array.dtype == bool or (num_nodes > 2 and num_nodes in array.shape and array.max() <= 1)
    if is_mask and array.ndim == 2 and array.shape[1] != num_nodes:
        array = array.T
    count = len(array) if array.ndim == 2 else 1
    if array.ndim == 2 and index >= count:
        raise InputError(f"{where} has {count} splits, so data.split_index must be below {count}.")
    array = array[index] if array.ndim == 2 else array
    if is_mask and array.shape != (num_nodes,):
        raise InputError(f"{where} has the shape {array.shape} for {num_nodes:,} nodes. Give one value a node.")
    return array.astype(bool) if is_mask else splits.mask_of(array, num_nodes, where), count
