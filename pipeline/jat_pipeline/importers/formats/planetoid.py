"""Planetoid's `ind.NAME.*` files, with the standard split of Yang et al. (2016)."""

import codecs
import collections
import pickle
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from jat.graph.indicators import indicators
from jat_pipeline.errors import InputError, refusing
from jat_pipeline.importers.arrays import checked_csr
from jat_pipeline.importers.imported import GraphFiles, ImportedGraph
from jat_pipeline.importers.numbered import mask_of, numbered_edges, numbered_nodes
from jat_pipeline.settings.schema import Data

_PARTS = ("y", "tx", "ty", "allx", "ally", "graph", "test.index")
_VALIDATION_NODES = 500


class _SparseState:
    """Takes a pickled CSR matrix's attributes without running SciPy's code on them."""

    data: Any
    indices: Any
    indptr: Any
    _shape: Any


def _bytes_of(text: str, encoding: str) -> bytes:
    return codecs.latin_1_encode(text)[0]


_reconstruct = np.empty(0).__reduce__()[0]  # The function that NumPy's own pickles call.
_ALLOWED = {
    **{(module, "_reconstruct"): _reconstruct for module in ("numpy.core.multiarray", "numpy._core.multiarray")},
    **{(module, "csr_matrix"): _SparseState for module in ("scipy.sparse.csr", "scipy.sparse._csr")},
    **{(module, "list"): list for module in ("__builtin__", "builtins")},
    ("numpy", "ndarray"): type("Array", (np.ndarray,), {"__new__": None}),  # Rebuilt, never called.
    ("numpy", "dtype"): np.dtype,
    ("collections", "defaultdict"): collections.defaultdict,
    ("_codecs", "encode"): _bytes_of,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ALLOWED:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is not on the allow-list")
        return _ALLOWED[module, name]


def _load(path: Path) -> Any:
    with refusing(f"{path} is not a Planetoid file that is safe to read", "Fetch it again.", Exception):
        with path.open("rb") as file:
            content = _Unpickler(file, encoding="latin1").load()
        if isinstance(content, _SparseState):
            return checked_csr(content.data, content.indices, content.indptr, content._shape, path)
        return content.view(np.ndarray) if isinstance(content, np.ndarray) else content


def find(path: Path, data: Data) -> GraphFiles | None:
    graphs = [path] if path.match("ind.*.graph") else [*path.glob("ind.*.graph"), *path.glob("raw/ind.*.graph")]
    if not graphs:
        return None
    if len(graphs) > 1:
        raise InputError(f"{path} holds several Planetoid data sets. Give one's ind.NAME.graph file as the source.")
    paths = [graphs[0].with_suffix(f".{part}") for part in _PARTS]
    for file in paths:
        if not file.exists():
            raise InputError(f"{file} is missing. Fetch the data set again.")
    return GraphFiles(paths, partial(_read, paths))


def _read(paths: list[Path]) -> ImportedGraph:
    *pickles, test_index = paths
    where = test_index.parent
    y, tx, ty, allx, ally, neighbors = map(_load, pickles)
    faults = ValueError, TypeError, AttributeError
    with refusing(f"The Planetoid files in {where} do not fit together", "Fetch them again.", *faults):
        test = np.array(test_index.read_text().split(), np.int64)
        pairs = np.array([(node, other) for node, others in neighbors.items() for other in others], np.int64)
        # The test rows come in the index file's order. CiteSeer's index has gaps: nodes with no row at all.
        rows = np.concatenate([np.arange(allx.shape[0]), test])
        count = max(int(rows.max()) + 1, len(neighbors))
        edges = numbered_edges(pairs.reshape(-1, 2).T, (count, count), where)
        scatter = indicators(rows, np.arange(len(rows)), (count, len(rows)))
        features = sparse.csr_array(scatter @ sparse.vstack([allx, tx]).tocsr())
        nodes = numbered_nodes(count, features, scatter @ np.vstack([ally, ty]), where)
        valid = np.arange(len(y), min(len(y) + _VALIDATION_NODES, allx.shape[0]))
    for split, indices in {"train": np.arange(len(y)), "valid": valid, "test": test}.items():
        nodes.masks[split] = mask_of(indices, count, where)
    return ImportedGraph({"": nodes}, [replace(edges, are_adjacency=True)])
