"""Planetoid's `ind.NAME.*` files, with the standard split of Yang et al. (2016)."""

import codecs
import collections
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from jat.graph.indicators import indicators
from jat_pipeline.errors import InputError, refusing
from jat_pipeline.settings.schema import Data
from jat_pipeline.sources import labels, splits
from jat_pipeline.sources.arrays import checked_csr, checked_ends, checked_features
from jat_pipeline.sources.source import Source
from jat_pipeline.tables.reading import Reading

PARTS = ("y", "tx", "ty", "allx", "ally", "graph", "test.index")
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


def find_files(path: Path, data: Data) -> dict[str, Path] | None:
    graphs = [path] if path.match("ind.*.graph") else sorted([*path.glob("ind.*.graph"), *path.glob("raw/ind.*.graph")])
    if len(graphs) > 1:
        raise InputError(f"{path} holds several Planetoid data sets. Give one's ind.NAME.graph file as the source.")
    return {part: graphs[0].with_suffix(f".{part}") for part in PARTS} if graphs else None


def read(files: dict[str, Path], reading: Reading) -> Source:
    where = files["graph"].parent
    y, tx, ty, allx, ally, neighbors = (_load(files[part]) for part in PARTS[:-1])
    faults = ValueError, TypeError, AttributeError
    with refusing(f"The Planetoid files in {where} do not fit together", "Fetch them again.", *faults):
        test = np.array(files["test.index"].read_text().split(), np.int64)
        edges = np.array([(node, other) for node, others in neighbors.items() for other in others], np.int64)
        # The test rows come in the index file's order. CiteSeer's index has gaps: nodes with no row at all.
        nodes = np.concatenate([np.arange(allx.shape[0]), test])
        num_nodes = max(int(nodes.max()) + 1, len(neighbors))
        ends = checked_ends(edges.reshape(-1, 2).T, num_nodes, where)
        scatter = indicators(nodes, np.arange(len(nodes)), (num_nodes, len(nodes)))
        features, classes = scatter @ sparse.vstack([allx, tx]).tocsr(), scatter @ np.vstack([ally, ty])
        valid = np.arange(len(y), min(len(y) + _VALIDATION_NODES, allx.shape[0]))
    lists = {"train": np.arange(len(y)), "valid": valid, "test": test}
    masks = {name: splits.mask_of(places, num_nodes, where) for name, places in lists.items()}
    return Source(
        pa.array(np.arange(num_nodes)),
        *ends,
        matrix=checked_features(sparse.csr_array(features), num_nodes, where),
        labels=labels.from_array(classes, num_nodes, where, reading),
        split=splits.from_masks(masks, where, str, reading),
        edge_tables=[],
    )
