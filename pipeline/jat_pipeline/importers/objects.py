"""Graphs and arrays that are given as Python objects."""

import hashlib
import sys
from collections.abc import Iterator
from dataclasses import is_dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from jat_pipeline.importers import pyg
from jat_pipeline.importers.imported import ImportedGraph
from jat_pipeline.importers.numbered import add_attributes, adjacency_entries, numbered_edges, numbered_nodes
from jat_pipeline.importers.records import graph_of_records, igraph_id_attribute
from jat_pipeline.importers.tensors import as_array
from jat_pipeline.runtime.matrices import Matrix
from jat_pipeline.runtime.memory import in_blocks
from jat_pipeline.settings.schema import Data

__all__ = ["as_array", "fingerprint_of", "import_graph"]

_ROWS_HASHED_AT_ONCE = 2**18


def import_graph(value: Any, data: Data | None = None) -> ImportedGraph | None:
    """Reads a graph of PyG or networkx, or a sparse adjacency matrix. Any other object gives None.

    Of `data`, only `split_index` and `id_column` are read.
    """
    data = data or Data()
    if sparse.issparse(value):
        return _from_adjacency(as_array(value))
    if _is_instance(value, "networkx", "Graph"):
        return _from_networkx(value, data)
    if _is_instance(value, "torch_geometric.data", "HeteroData"):
        return pyg.from_hetero_data(value, data.split_index)
    if _is_instance(value, "torch_geometric.data", "TemporalData"):
        return pyg.from_temporal_data(value, data.split_index)
    if _is_instance(value, "torch_geometric.data", "Data"):
        return pyg.from_data(value, data.split_index)
    return None


def _is_instance(value: object, module: str, name: str) -> bool:
    """These libraries are slow to import, and whoever holds one of their objects has done that already."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def _from_adjacency(matrix: Matrix) -> ImportedGraph:
    where = "The sparse matrix"
    index, weights = adjacency_entries(matrix, where)
    edges = numbered_edges(index, matrix.shape, where)
    notes: list[str] = []
    add_attributes(edges, weights, notes)
    return ImportedGraph({"": numbered_nodes(matrix.shape[0], None, None, where)}, [edges], notes)


def _from_networkx(graph: Any, data: Data) -> ImportedGraph:
    # networkx keeps the defaults of a GraphML file apart from the nodes and edges that they apply to.
    nodes = {node: graph.graph.get("node_default", {}) | record for node, record in graph.nodes(data=True)}
    defaults = graph.graph.get("edge_default", {})
    edges = [(source, target, defaults | record) for source, target, record in graph.edges(data=True)]
    id_attribute = igraph_id_attribute(nodes, prefix="n")
    return graph_of_records(nodes, edges, graph.is_directed(), "The networkx graph", id_attribute, data.id_column)


def fingerprint_of(value: ImportedGraph | Matrix | pa.Table) -> str:
    """Hashes the content, however it is chunked or laid out in memory."""
    digest = hashlib.sha256()
    for block in _content(value):
        digest.update(block)
    return digest.hexdigest()


def _content(value: Any) -> Iterator[Any]:
    """Yields buffers. Each part is preceded by its size or type, so that no two values give the same bytes."""
    if is_dataclass(value):
        yield from _content(vars(value))
    elif isinstance(value, dict):
        yield from _content(list(value.items()))
    elif isinstance(value, list | tuple):
        yield f"{len(value)} items".encode()
        for item in value:
            yield from _content(item)
    elif sparse.issparse(value):
        yield from _content([value.shape, value.data, value.indices, value.indptr])
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype} {value.shape}".encode()
        yield from (block.tobytes() for block in in_blocks(np.atleast_1d(value)))
    elif isinstance(value, pa.Table):
        yield from _content([value.column_names, value.columns])
    elif isinstance(value, pa.Array | pa.ChunkedArray):
        yield f"{value.type} {len(value)}".encode()
        for start in range(0, len(value), _ROWS_HASHED_AT_ONCE):
            yield _serialized(value.slice(start, _ROWS_HASHED_AT_ONCE))
    else:
        yield f"{value!r};".encode()


def _serialized(column: pa.Array | pa.ChunkedArray) -> pa.Buffer:
    # Concatenating copies just the cells, without whatever else a slice's buffers hold.
    batch = pa.record_batch([pa.concat_arrays(getattr(column, "chunks", [column]))], ["cells"])
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write(batch)
    return sink.getvalue()
