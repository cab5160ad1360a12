"""Graphs whose nodes are numbered from 0, and whose parts are arrays: checks of their shapes and ranges."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from jat.runtime.mapped import is_mapped
from jat_pipeline.errors import InputError
from jat_pipeline.importers.arrays import checked_features
from jat_pipeline.importers.imported import ImportedEdges, ImportedNodes
from jat_pipeline.runtime.limits import check_limit, check_memory
from jat_pipeline.runtime.matrices import Matrix, as_dense
from jat_pipeline.runtime.memory import in_blocks
from jat_pipeline.runtime.spelling import fold

_BYTES_A_NODE = 64


def _check_node_count(count: int, where: object) -> None:
    check_limit("nodes", count, where)
    check_memory(_BYTES_A_NODE * count, f"The {count:,} nodes of {where}")


def numbered_nodes(count: int, features: Matrix | None, labels: Matrix | None, where: object) -> ImportedNodes:
    _check_node_count(count, where)
    if features is not None:
        features = checked_features(features, count, where)
    if labels is not None:
        if labels.ndim not in (1, 2) or labels.shape[0] != count:
            raise InputError(f"{where} has labels of shape {labels.shape} for {count:,} nodes. Give one row a node.")
        if labels.ndim == 2:
            check_limit("classes", labels.shape[1], where)
        labels = as_dense(labels)
    return ImportedNodes(count, features=features, labels=labels)


def numbered_edges(index: np.ndarray, counts: tuple[int, int], where: object) -> ImportedEdges:
    """`index` is [2, E], and `counts` are the numbers of nodes that its two rows may refer to."""
    if index.ndim != 2 or len(index) != 2:
        raise InputError(f"{where} has edges of shape {index.shape}. Give them as [2, E].")
    kind = index.dtype.kind
    if index.size and (kind not in "iuf" or (kind == "f" and (index != np.floor(index)).any())):
        raise InputError(f"{where}: the edges' ends must be whole node numbers, not {index.dtype}.")
    for ends, count in zip(index, counts, strict=True):
        _check_node_count(count, where)
        if not all(0 <= block.min() <= block.max() < count for block in in_blocks(ends)):
            number = ((ends < 0) | (ends >= count)).argmax()
            raise InputError(
                f"{where}: edge {number:,} joins {index[:, number].tolist()}, but the nodes run from 0 to "
                f"{count - 1:,}. Number the nodes from 0, and give each a row."
            )
    if not (is_mapped(index) and kind == "i"):  # A mapped file may be larger than memory.
        index = index.astype(np.int32, order="C")
    return ImportedEdges(index[0], index[1])


def as_relation(edges: ImportedEdges, source: str, relation: str, target: str) -> ImportedEdges:
    return replace(edges, name=f"{source}-{relation}-{target}", kinds=(source, target))


def adjacency_entries(adjacency: Matrix, where: object) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Returns the [2, E] index of the entries that are not zero, and their `weight` unless all are equal."""
    if adjacency.ndim != 2 or adjacency.shape[0] != adjacency.shape[1]:
        raise InputError(f"{where}: the adjacency matrix has the shape {adjacency.shape}, and must be square.")
    ends = adjacency.nonzero()
    weights = adjacency[ends] if isinstance(adjacency, np.ndarray) else adjacency.data[adjacency.data != 0]
    return np.stack(ends), {"weight": weights} if (weights != weights[:1]).any() else {}


def add_attributes(edges: ImportedEdges, arrays: Mapping[str, np.ndarray], notes: list[str]) -> None:
    """Makes a column of each array that is [E] or [E, width], and names the others in `notes`."""
    count = len(edges.sources)
    for name, array in arrays.items():
        if not (array.ndim in (1, 2) and len(array) == count and array.size and array.dtype.kind in "biufUM"):
            if count:
                notes.append(f"{name} was left out: it is {array.dtype} {list(array.shape)}, for {count:,} edges.")
            continue
        values = array.reshape(count, -1)
        is_scalar = values.shape[1] == 1
        if is_scalar and fold(name) == "edgetype":
            values = np.char.add("type ", values.astype(str))
            edges.types[name] = "category"
        elif is_scalar and fold(name).startswith("edgetime"):
            edges.types[name] = "time"
        elif values.dtype == np.float16:  # Few of Arrow's functions take it.
            values = values.astype(np.float32)
        column = pa.array(values.ravel(), from_pandas=is_scalar)
        if not is_scalar:
            column = pa.LargeListArray.from_arrays(np.arange(count + 1) * values.shape[1], column)
        edges.attributes[name] = column


def mask_of(indices: np.ndarray, count: int, where: object) -> np.ndarray:
    if indices.dtype.kind not in "iu" or (len(indices) and not 0 <= indices.min() <= indices.max() < count):
        raise InputError(f"{where} must list node numbers from 0 to {count - 1:,}, and holds others.")
    return np.bincount(indices.astype(np.int64), minlength=count) > 0
