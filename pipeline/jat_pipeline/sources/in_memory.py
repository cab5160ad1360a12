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

_PYG_KEYS = ("edge_index", "x", "y", "num_nodes", "train_mask", "val_mask", "valid_mask", "test_mask")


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
    """A path as it is; a PyG `Data`, data frame, Arrow table, array or dict saved under `scratch`."""
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    stem = scratch / f"{name} (from Python)"
    if hasattr(value, "to_frame") and hasattr(value, "index"):
        value = value.to_frame("label")
    try:
        if hasattr(value, "columns"):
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
            raise TypeError("give a path, a PyG Data with edge_index, or a data frame of edges")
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
    return all(index in frame.columns for index in names) if names else name in ("source", "scores")


def _save_pyg(data: Any, path: Path) -> None:
    arrays = {key: _array(value) for key in _PYG_KEYS if (value := getattr(data, key, None)) is not None}
    if sparse.issparse(x := arrays.get("x")):
        del arrays["x"]
        arrays |= {f"x_{part}": np.asarray(getattr(x, part)) for part in ("data", "indices", "indptr", "shape")}
    np.savez(path, **arrays)
