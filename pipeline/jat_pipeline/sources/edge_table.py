"""An edge table, with an optional node table and side files."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat_pipeline.errors import InputError
from jat_pipeline.runtime.arrow import TEXT
from jat_pipeline.runtime.limits import check_limit
from jat_pipeline.sources.joining.edges import Edges, read_edges
from jat_pipeline.sources.joining.ids import drop_total_row, find_id_column, require_ids
from jat_pipeline.sources.joining.keyed import Keyed
from jat_pipeline.sources.joining.node_data import NodeData
from jat_pipeline.sources.joining.nodes import Nodes
from jat_pipeline.sources.source import Source
from jat_pipeline.tables.cells import as_integers, is_text, matches
from jat_pipeline.tables.opening import open_table
from jat_pipeline.tables.reading import Reading
from jat_pipeline.tables.table import Table


def read(files: dict[str, Path], reading: Reading) -> Source:
    data = reading.data
    claimed = [data.label_column, data.split_column, data.time_column]
    edge_table = open_table(files["edges"], reading, [data.source_column, data.target_column])
    table = None
    if "nodes" in files:
        named = [data.id_column, *claimed, *(data.feature_columns or ()), *data.ignore_columns]
        table = open_table(files["nodes"], reading, named)
    edge_table.settle_header("edges_header", table)
    if table is not None:
        table.settle_header("nodes_header", edge_table)
        _check_named_columns(table, reading, only_table=len(files) == 2)
    edges = read_edges(edge_table, table, reading)

    node_data, keep_text = NodeData(reading), edges.ids_are_text
    if table is None:
        if data.unknown_nodes != "add" and not edge_table.typed:
            _check_for_strays(edges)
        nodes = Nodes(edges.ids, None, reading)
        first, second, edge_periods = edges.first, edges.second, edges.periods
    else:
        given = table.lookup(data.id_column) if data.id_column else None
        taken = {name for wanted in claimed if wanted and (name := table.lookup(wanted))}
        name = find_id_column(table, edges.ids, reading, set() if "labels" in files else taken, given).name
        drop_total_row(table, name, edges.ids, reading)
        column = table.columns[name]
        check_limit("nodes", len(column.values), table.path)
        nodes = Nodes(require_ids(column, unique=True), table.path, reading)
        node_data.node_table = Keyed(table, name, np.arange(len(nodes)))
        keep_text = table.typed and is_text(column.values)
        reading.used_columns["id_column"] = name
        first, second, edge_periods = nodes.join_edges(edges)
    node_data.join_files(files, nodes)

    if table is None:
        renumbered = _put_in_order(nodes, node_data)
        first, second = renumbered[first], renumbered[second]
    if not len(nodes):
        raise InputError(f"{files['edges']} has no edges, and no other file names a node. Set data.nodes.")
    if not len(first):
        reading.note(f"{files['edges'].name} has no edges, so each node is classified alone.")
    source = Source(nodes.stored_ids(keep_text), first, second, edge_periods=edge_periods)
    node_data.fill(source, has_own_order=table is not None)
    return source


def _check_named_columns(table: Table, reading: Reading, only_table: bool) -> None:
    """Before the edges are read, which may take minutes."""
    for setting in ("id_column", "label_column", "split_column", "time_column") if only_table else ("id_column",):
        if (wanted := getattr(reading.data, setting)) and setting not in reading.optional:
            table.find(wanted, setting)


def _check_for_strays(edges: Edges) -> None:
    """With no node table to check against, `NaN` or a row of units among numbers would become a node."""
    strays = ~matches(edges.ids, r"^-?[0-9]+$")
    if 0 < strays.sum() <= 0.1 * len(strays):
        place, number = edges.first_use(strays)
        raise InputError(
            f"{place}: {edges.ids[number].as_py()!r} is not a whole number like nearly all the other ids. Correct "
            "it or, if it is a node, set data.unknown_nodes to add."
        )


def _put_in_order(nodes: Nodes, node_data: NodeData) -> np.ndarray:
    """With no node table, sort the nodes by id. Returns each one's new place."""
    heights = [array.shape[0] for _, array in node_data.arrays.values() if array.ndim]
    numbers = as_integers(nodes.index.text)
    if heights and numbers is not None:
        top = pc.max(numbers).as_py() if len(numbers) else -1
        # Rows past the last id are isolated nodes only if a second array agrees; else the height is wrong.
        agreed = top + 1 == heights[0] or (len(heights) == 2 and heights[0] == heights[1] > top)
        if agreed and (pc.min(numbers).as_py() or 0) >= 0:
            nodes.index.add(pa.array(np.arange(heights[0])).cast(TEXT))
            numbers = as_integers(nodes.index.text)
    order = pc.sort_indices(nodes.index.text if numbers is None else numbers)
    nodes.index.text = nodes.index.text.take(order)
    renumbered = np.argsort(order.to_numpy()).astype(np.int32)
    for keyed in filter(None, (node_data.label_table, node_data.feature_table)):
        keyed.nodes = np.where(keyed.nodes >= 0, renumbered[keyed.nodes], -1)
    return renumbered
