"""Reading a graph that an importer gave, with any side files."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy import sparse

from jat_pipeline.errors import InputError, listed
from jat_pipeline.importers.imported import ImportedEdges, ImportedGraph, ImportedNodes
from jat_pipeline.ingestion import given_splits, labels
from jat_pipeline.ingestion.edge_ends import attribute_columns
from jat_pipeline.ingestion.edge_rows import EdgeRows, End, join_ends
from jat_pipeline.ingestion.edge_table import EdgeTable
from jat_pipeline.ingestion.ids import require_ids
from jat_pipeline.ingestion.keyed import Keyed, join_table
from jat_pipeline.ingestion.node_files import CLAIMS, NodeFiles, open_node_table
from jat_pipeline.ingestion.node_list import NodeList
from jat_pipeline.ingestion.source import NodeSet, Source
from jat_pipeline.runtime.arrow import TEXT
from jat_pipeline.runtime.spelling import fold
from jat_pipeline.settings.links import LINKS
from jat_pipeline.settings.schema import Data
from jat_pipeline.tables.context import Context
from jat_pipeline.tables.opening import Input
from jat_pipeline.tables.table import ArrowTable

_TABLE_SETTINGS = (
    "source_column",
    "target_column",
    "edges_header",
    "source_kind",
    "target_kind",
    "node_tables",
    "edge_tables",
)
_ENDS = "(source)", "(target)"  # No attribute is likely to have these names.


def read_imported(graph: ImportedGraph, path: Path, files: Mapping[str, Input], context: Context) -> Source:
    data = context.data
    for setting in _TABLE_SETTINGS:
        if getattr(data, setting) is not None and setting not in context.optional:
            raise InputError(
                f"data.{setting} is for edge tables, and {path} has a layout of its own. Remove the setting."
            )
    if files and "" not in graph.nodes:
        raise InputError(
            f"data.{next(iter(files))} does not go with a source that has kinds. Put x and y on its kinds of node."
        )
    if data.label_kind is not None and data.label_kind not in graph.nodes:
        raise InputError(
            f"data.label_kind is {data.label_kind!r}, and the kinds are {listed(graph.nodes)}. Choose one of those."
        )
    for note in graph.notes:
        context.note(note)
    tables = [
        _load_edges(edges, path, context.for_edges(edges.name, _own_settings(edges, graph, data)))
        for edges in graph.edges
    ]
    if data.time_column and ("" not in graph.nodes or any(each.rows.table.lookup(data.time_column) for each in tables)):
        context = context.may_lack("time_column")
    # Edges that name their ends by id belong to a graph of one kind.
    ends = [[End(table.rows, name) for name in _ENDS] for table in tables if _ENDS[0] in table.rows.cells]
    source = Source({}, tables)
    for kind, nodes in graph.nodes.items():
        labelled = data.label_kind in (None, kind) and data.task != LINKS
        source.nodes[kind] = _read_nodes(nodes, path, files, ends, context.for_nodes(kind), labelled)
    by_id = iter(ends)
    for table, edges in zip(tables, graph.edges, strict=True):
        indices = [end.nodes for end in next(by_id)] if _ENDS[0] in table.rows.cells else [edges.sources, edges.targets]
        table.join(indices[0], indices[1], source.rows)
    return source


def _own_settings(edges: ImportedEdges, graph: ImportedGraph, data: Data) -> Data:
    """A setting may name a column that only the other relations have."""
    foreign = {fold(name) for other in graph.edges for name in other.attributes} - set(map(fold, edges.attributes))
    columns = data.edge_columns and tuple(name for name in data.edge_columns if fold(name) not in foreign)
    time = "none" if fold(data.edge_time_column or "") in foreign else data.edge_time_column
    return replace(data, edge_columns=columns, edge_time_column=time)


def _load_edges(edges: ImportedEdges, path: Path, context: Context) -> EdgeTable:
    ends = (
        {} if isinstance(edges.sources, np.ndarray) else dict(zip(_ENDS, (edges.sources, edges.targets), strict=True))
    )
    table = ArrowTable(path, context, pa.table(ends | edges.attributes), lambda row: f"edge {row + 1:,}")
    table.typed = not ends
    attributes = attribute_columns(table, _ENDS)
    loaded = EdgeTable(EdgeRows(table, [*ends, *attributes]), edges.kinds, None, attributes, edges.types)
    loaded.directed = edges.directed
    loaded.is_adjacency = edges.are_adjacency
    return loaded


def _read_nodes(
    given: ImportedNodes,
    path: Path,
    files: Mapping[str, Input],
    ends: list[list[End]],
    context: Context,
    labelled: bool,
) -> NodeSet:
    data = context.data
    node_files = NodeFiles(context)
    found = NodeSet(pa.array(np.arange(given.count)), context, matrix=given.features)
    if given.ids is not None or given.attributes or files:
        own = "(the file's id)" if "id" in given.attributes else "id"
        ids = found.ids if given.ids is None else given.ids
        table = ArrowTable(
            path, context, pa.table({own: ids} | given.attributes), lambda row: f"node {ids[row].as_py()!r}"
        )
        key = own
        if data.id_column and given.ids is not None:
            may_lack = files or "id_column" in context.optional
            key = (table.lookup(data.id_column) or own) if may_lack else table.find(data.id_column, "id_column")
        if given.attributes:
            node_files.attributes = Keyed(table, key, np.arange(given.count))
        if given.ids is not None or files:
            text = ids.cast(TEXT) if given.ids is None else require_ids(table.columns[key], unique=True)
            nodes = NodeList(text, path, context, can_grow=bool(ends))
            for pair in ends:
                join_ends(pair, nodes)
            node_files.join(files, nodes)
            if "nodes" in files:
                _join_node_table(files["nodes"], nodes, node_files)
            found.ids = ids if given.ids is None else nodes.stored_ids(keep_text=False)

    added = len(found.ids) - given.count
    if added and isinstance(found.matrix, sparse.csr_array):
        found.matrix.resize(len(found.ids), found.matrix.shape[1])
    if given.labels is not None and labelled:
        read = labels.from_array(given.labels, given.count, path, context)
        no_label = np.nan if read.values.dtype.kind == "f" else -1
        found.labels = read.like(np.pad(read.values, (0, added), constant_values=no_label)) if added else read
    if given.masks:
        masks = {split: np.pad(mask, (0, added)) for split, mask in given.masks.items()}
        found.split = given_splits.from_masks(masks, path, lambda node: repr(found.ids[node].as_py()), context)
    node_files.fill(found, has_own_order=True, labelled=labelled)
    return found


def _join_node_table(file: Input, nodes: NodeList, node_files: NodeFiles) -> None:
    table = open_node_table(file, node_files.context)
    claimed = [getattr(node_files.context.data, setting) for setting in CLAIMS]
    node_files.node_table = keyed = join_table(table, nodes, "nodes_header", claimed, unique=True)
    if node_files.arrays and not np.array_equal(keyed.nodes, np.arange(len(nodes))):
        array = next(iter(node_files.arrays.values()))[0]
        raise InputError(
            f"The rows of {array} could follow {file} or {nodes.listed_in}. Put the table in the order of the graph."
        )
