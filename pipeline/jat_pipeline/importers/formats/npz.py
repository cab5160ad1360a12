"""A whole graph in one .npz file: CSR matrices or an edge array, under any of the keys in common use."""

import re
from functools import partial
from pathlib import Path

import numpy as np

from jat_pipeline.errors import InputError, refusing
from jat_pipeline.importers.arrays import Npz, checked_csr, read_scipy_npz
from jat_pipeline.importers.imported import GraphFiles, ImportedGraph
from jat_pipeline.importers.numbered import add_attributes, adjacency_entries, numbered_edges, numbered_nodes
from jat_pipeline.importers.splits import add_masks, split_named
from jat_pipeline.runtime.matrices import Matrix
from jat_pipeline.runtime.spelling import fold
from jat_pipeline.settings.schema import Data

_ADJACENCY = ("adj", "adjmatrix", "adjacency", "a")
_EDGES = ("edgeindex", "edges", "edgelist")
_FEATURES = ("attr", "attrmatrix", "nodefeatures", "nodefeat", "nodeattr", "features", "feature", "feats", "feat", "x")
_LABELS = ("labels", "label", "nodelabels", "nodelabel", "y", "target", "targets")
_EDGE_COLUMN = re.compile(r"edge(attrs?|feats?|features|weights?|times?|timestamps?|type)")


class _Entries:
    """Finds a file's entries by their folded names, and remembers which have not been read."""

    def __init__(self, path: Path) -> None:
        self.file = Npz(path)
        self.names = {fold(name): name for name in self.file.names}
        self.unread = set(self.file.names)

    def read(self, name: str) -> np.ndarray:
        self.unread.discard(name)
        return self.file.read(name)

    def array(self, *keys: str) -> np.ndarray | None:
        return next((self.read(self.names[key]) for key in keys if key in self.names), None)

    def matrix(self, *keys: str) -> Matrix | None:
        for key in keys:
            if f"{key}indptr" in self.names:
                data, indices, indptr, shape = (
                    self.array(key + part) for part in ("data", "indices", "indptr", "shape")
                )
                if data is None or indices is None or shape is None:
                    raise InputError(f"{self.file.path}: a sparse matrix needs data, indices, indptr and shape.")
                return checked_csr(data, indices, indptr, shape, f"{self.file.path}, matrix {key!r}")
        return self.array(*keys)


def find(path: Path, data: Data) -> GraphFiles | None:
    archives = [path] if path.suffix == ".npz" else [*path.glob("*.npz"), *path.glob("raw/*.npz")]
    if len(archives) > 1:
        raise InputError(f"{path} holds several .npz files. Give one of them as the source.")
    return GraphFiles(archives, partial(_read, archives[0], data)) if archives else None


def _read(path: Path, data: Data) -> ImportedGraph:
    entries = _Entries(path)
    features = entries.matrix(*_FEATURES)
    labels = entries.matrix(*_LABELS)
    adjacency = None
    attributes: dict[str, np.ndarray] = {}
    if (index := _edge_index(entries)) is None:
        adjacency = _adjacency(entries)
        index, attributes = adjacency_entries(adjacency, path)

    heights = [array.shape[0] for array in (adjacency, labels, features) if array is not None and array.ndim]
    if (stated := entries.array("numnodes", "nnodes")) is not None:
        with refusing(
            f"{path} has a num_nodes that is not one number", "Correct or remove it.", ValueError, OverflowError
        ):
            count = int(stated.item())
    elif heights:
        count = heights[0]
    else:
        count = int(np.nan_to_num(index.max())) + 1 if index.size and index.dtype.kind in "iuf" else 0

    notes: list[str] = []
    nodes = numbered_nodes(count, features, labels, path)
    masks = {name: entries.read(name) for name in entries.file.names if split_named(name)}
    add_masks(nodes, masks, data.split_index, path, notes)
    edges = numbered_edges(index, (count, count), path)
    attributes |= {
        name: entries.read(name) for key, name in sorted(entries.names.items()) if _EDGE_COLUMN.fullmatch(key)
    }
    add_attributes(edges, attributes, notes)
    if entries.unread:
        notes.append(f"Entries of {path.name} ignored: {', '.join(sorted(entries.unread))}.")
    return ImportedGraph({"": nodes}, [edges], notes)


def _edge_index(entries: _Entries) -> np.ndarray | None:
    """Returns [2, E], if the file lists its edges."""
    if (edges := entries.array(*_EDGES)) is None:
        return None
    if edges.size and (edges.ndim != 2 or 2 not in edges.shape):
        raise InputError(f"{entries.file.path} has edges of shape {edges.shape}. Save them as [E, 2] or [2, E].")
    # Only its name tells how to read a 2 x 2 array.
    rows_are_edges = edges.shape[-1:] == (2,) and not ("edgeindex" in entries.names and len(edges) == 2)
    return (edges.T if rows_are_edges else edges).reshape(2, edges.size // 2)


def _adjacency(entries: _Entries) -> Matrix:
    if "format" in entries.names:
        entries.unread.clear()
        return read_scipy_npz(entries.file)
    if (adjacency := entries.matrix(*_ADJACENCY)) is None:
        raise InputError(
            f"{entries.file.path} has no edges: expected `edges`, `edge_index`, or `adj_data`, `adj_indices`, "
            f"`adj_indptr` and `adj_shape`. It has {', '.join(entries.file.names)}."
        )
    return adjacency
