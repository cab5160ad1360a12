"""Python objects as sources. They are saved to scratch files, so that one set of readers checks everything."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse

from jat_pipeline.errors import InputError
from jat_pipeline.sources.formats import graphml, hetero, npz

_PYG_KEYS = ("edge_index", "x", "y", "num_nodes", "train_mask", "val_mask", "valid_mask", "test_mask")
_PYG_EDGE_KEYS = ("edge_attr", "edge_weight", "edge_time", "edge_type")


def _array(value: Any) -> Any:
    """A NumPy array or a SciPy matrix, from those or from a tensor."""
    if not hasattr(value, "detach"):
        return value if sparse.issparse(value) else np.asarray(value)
    value = value.detach().cpu()
    value = value.float() if "bfloat" in str(value.dtype) else value
    if "sparse" not in str(value.layout):
        return value.numpy()
    entries = value.to_sparse_coo().coalesce()
    return sparse.csr_array((entries.values().numpy(), tuple(entries.indices().numpy())), tuple(value.shape))


def as_file(value: Any, scratch: Path, name: str) -> str:
    """A path as it is; a graph of PyG or networkx, a data frame, Arrow table, array or dict saved under `scratch`."""
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    stem = scratch / f"{name} (from Python)"
    if hasattr(value, "to_frame") and hasattr(value, "index"):
        value = value.to_frame("label")
    try:
        if name == "source" and hasattr(value, "node_items"):
            _save_hetero(value, path := stem.with_suffix(hetero.SUFFIX))
        elif name == "source" and hasattr(value, "is_multigraph"):
            graphml.save(value, path := stem.with_suffix(".graphml"))
        elif hasattr(value, "columns"):
            if hasattr(value, "rename") and hasattr(value, "index"):
                value = value.rename(columns=str)
                if not _is_plain_index(value, name):
                    value = value.reset_index(names=[n or "__index_level_0__" for n in value.index.names])
                value = pa.Table.from_pandas(value, preserve_index=False).replace_schema_metadata()
            pq.write_table(pa.table(value), path := stem.with_suffix(".parquet"))
        elif name == "source" and getattr(value, "edge_index", None) is not None:
            _save_pyg(value, path := stem.with_suffix(".npz"))
        elif isinstance(value, Mapping):
            cells = {str(key): _array(cell).tolist() for key, cell in value.items()}
            (path := stem.with_suffix(".json")).write_text(json.dumps(cells))
        elif name == "source" and not sparse.issparse(value):
            raise TypeError("give a path, a PyG Data with edge_index, a networkx graph, or a data frame of edges")
        elif sparse.issparse(array := _array(value)):
            sparse.save_npz(path := stem.with_suffix(".npz"), sparse.csr_array(array), compressed=False)
        else:
            np.save(path := stem.with_suffix(".npy"), array, allow_pickle=False)
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"Cannot use this {type(value).__name__} as {name}: {error}") from None
    return str(path)


def _is_plain_index(frame: Any, name: str) -> bool:
    """Whether a data frame's index can be dropped. That of a node table may hold the ids."""
    names = [index for index in frame.index.names if index is not None]
    return all(index in frame.columns for index in names) if names else name.startswith(("source", "scores", "edges"))


def _pyg_arrays(store: Any, keys: tuple[str, ...]) -> dict[str, Any]:
    arrays = {key: _array(value) for key in keys if (value := getattr(store, key, None)) is not None}
    if sparse.issparse(x := arrays.get("x")):
        del arrays["x"]
        arrays |= {f"x_{part}": np.asarray(getattr(x, part)) for part in ("data", "indices", "indptr", "shape")}
    return arrays


def _pyg_edge_arrays(store: Any) -> dict[str, Any]:
    arrays = _pyg_arrays(store, _PYG_EDGE_KEYS)
    if getattr(store, "time", None) is not None and hasattr(store, "is_edge_attr") and store.is_edge_attr("time"):
        arrays.setdefault("edge_time", _array(store.time))
    return arrays


def _save_pyg(data: Any, path: Path) -> None:
    np.savez(path, **_pyg_arrays(data, _PYG_KEYS))
    if arrays := _pyg_edge_arrays(data):
        with path.with_suffix(npz.EDGE_VALUES_SUFFIX).open("wb") as stream:
            np.savez(stream, **arrays)


def _save_hetero(data: Any, path: Path) -> None:
    """The reversed copies that `ToUndirected` adds are left out: every edge is read from both its ends."""
    stores = dict(data.edge_items())
    relations = [
        (source, name, target)
        for source, name, target in sorted(stores)
        if not (name.startswith("rev_") and (target, name.removeprefix("rev_"), source) in stores)
    ]
    sizes = {kind: store.num_nodes for kind, store in data.node_items() if len(store)}
    arrays: dict[str, Any] = {}
    largest: dict[str, int] = {}
    for number, relation in enumerate(relations):
        if (edges := getattr(stores[relation], "edge_index", None)) is None:
            raise ValueError(f"{relation} has no edge_index")
        own = {"edge_index": _array(edges)} | _pyg_edge_arrays(stores[relation])
        arrays |= {f"edge/{number}/{name}": array for name, array in own.items()}
        for kind, ends in zip(relation[::2], own["edge_index"], strict=True):
            largest[kind] = max(largest.get(kind, 0), int(ends.max(initial=-1)) + 1)
    sizes = largest | {kind: size for kind, size in sizes.items() if size is not None}
    for number, (kind, size) in enumerate(sizes.items()):
        if ":" in kind:
            raise ValueError(f"the name of the kind {kind!r} must not hold a colon")
        own = _pyg_arrays(dict(data.node_items()).get(kind), _PYG_KEYS) | {"num_nodes": size}
        arrays |= {f"node/{number}/{name}": array for name, array in own.items()}
    np.savez(path, kinds=np.array(list(sizes), str), relations=np.array(relations, str).reshape(-1, 3), **arrays)
