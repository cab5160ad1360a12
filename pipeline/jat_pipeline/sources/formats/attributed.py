"""What GraphML and GML share: a networkx graph, whose attributes become columns of nodes and of edges."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc

from jat_pipeline.errors import InputError
from jat_pipeline.runtime.limits import check_memory
from jat_pipeline.settings.tables import EdgeSettings
from jat_pipeline.sources.joining.ids import as_stored, require_ids
from jat_pipeline.sources.source import EdgeRows, Source
from jat_pipeline.tables.arrays import AttributeTable
from jat_pipeline.tables.reading import Reading
from jat_pipeline.tables.table import Column
from jat_pipeline.tables.text_file import open_unpacked

_MEMORY_A_BYTE = 20  # Of the file, once networkx holds the graph.


def has_suffix(path: Path, suffix: str) -> bool:
    return path.is_file() and path.name.lower().removesuffix(".gz").removesuffix(".bz2").endswith(suffix)


def unpacked(path: Path) -> bytes:
    """Refuses an archive that holds too much before it is all in memory."""
    blocks, size = [], 0
    with open_unpacked(path, "gzip" if path.suffix == ".graphmlz" else "detect") as stream:
        while block := stream.read(2**24):
            blocks.append(block)
            size += len(block)
            check_memory(_MEMORY_A_BYTE * size, f"Just the start of {path}")
    return b"".join(blocks)


def names_every_node(graph: Any, attribute: str) -> bool:
    names = [name for _, name in graph.nodes(data=attribute)]
    return all(isinstance(name, str) and name for name in names) and len(set(names)) == len(names)


def source_of(graph: Any, path: Path, reading: Reading, id_attribute: str | None) -> Source:
    """`id_attribute` holds the ids by the writer's custom, in place of the file's own."""
    if not graph:
        raise InputError(f"{path} has no nodes. Check that it is the right file.")
    ids, *others = _node_columns(graph, path, reading, id_attribute)
    text = require_ids(ids, unique=True)
    places = {node: place for place, node in enumerate(graph)}
    edges = list(graph.edges(data=True))
    ends = np.array([(places[source], places[target]) for source, target, _ in edges], np.int32).reshape(-1, 2)
    data = reading.data
    if not graph.is_directed():  # Ends that are always in order are known to have no direction.
        falling = pc.greater(text.take(ends[:, 0]), text.take(ends[:, 1])).to_numpy(zero_copy_only=False)
        ends[falling] = ends[falling, ::-1]
    elif data.directed is None:
        data = replace(data, directed=True)
    records = [graph.graph.get("edge_default", {}) | attributes for *_, attributes in edges]
    table = AttributeTable(path, reading, records, lambda row: f"the edge {tuple(text.take(ends[row]).to_pylist())}")
    rows = EdgeRows(EdgeSettings("", None, data), slice(None), list(table.columns.values()))
    stored = as_stored(text, reading.learned.ids_are_text)
    return Source(stored, ends[:, 0].copy(), ends[:, 1].copy(), columns=[ids, *others], edge_tables=[rows])


def _node_columns(graph: Any, path: Path, reading: Reading, id_attribute: str | None) -> list[Column]:
    """The ids first."""
    data, nodes = reading.data, list(graph)
    records = [graph.graph.get("node_default", {}) | attributes for _, attributes in graph.nodes(data=True)]
    names = [record.pop(id_attribute) for record in records] if id_attribute else nodes
    own = "id" if not any("id" in record for record in records) else "(the file's id)"
    records = [{own: str(name)} | record for name, record in zip(names, records, strict=True)]
    table = AttributeTable(path, reading, records, lambda row: f"node {names[row]!r}")
    chosen = own
    if data.id_column and data.id_column != id_attribute:
        may_lack = "id_column" in reading.optional or data.nodes or data.labels or data.features
        chosen = (table.lookup(data.id_column) or own) if may_lack else table.find(data.id_column, "id_column")
    return [table.columns[chosen], *(column for name, column in table.columns.items() if name != chosen)]
