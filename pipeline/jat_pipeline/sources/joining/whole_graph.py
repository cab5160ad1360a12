"""The side files and node attributes of a source that holds a whole graph."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from jat_pipeline.errors import InputError
from jat_pipeline.runtime.arrow import TEXT
from jat_pipeline.sources.joining.keyed import Keyed, join_table
from jat_pipeline.sources.joining.node_data import NodeData
from jat_pipeline.sources.joining.nodes import Nodes
from jat_pipeline.sources.source import Source
from jat_pipeline.tables.opening import open_table
from jat_pipeline.tables.reading import Reading

_TABLE_SETTINGS: tuple[str, ...] = ("source_column", "target_column", "edges_header")
_TABLE_SETTINGS += ("source_kind", "target_kind", "node_tables", "edge_tables")


def with_side_files(read: Callable[[Reading], Source], path: Path, files: dict[str, Path], reading: Reading) -> Source:
    """Any `columns` that `read` gives are a table of the nodes' attributes, ids first, that have no parts yet."""
    for setting in _TABLE_SETTINGS:
        if getattr(reading.data, setting) is not None and setting not in reading.optional:
            raise _only_for_tables(setting, path)
    source = read(reading)
    if "nodes" in files and not source.columns:
        raise _only_for_tables("nodes", path)
    if source.by_kind:
        if files:
            raise InputError(
                f"data.{next(iter(files))} does not go with a HeteroData. Put x and y on its kinds of node."
            )
        return source
    node_data = _with_attributes(source, reading) if source.columns else NodeData(reading)
    if files:
        nodes = Nodes(source.ids.cast(TEXT), path, reading, can_grow=False)
        node_data.join_files(files, nodes)
        if "nodes" in files:
            _join_node_table(files["nodes"], nodes, node_data)
    node_data.fill(source, has_own_order=True)
    return source


def _only_for_tables(setting: str, path: Path) -> InputError:
    return InputError(f"data.{setting} is for edge tables, and {path} has a layout of its own. Remove the setting.")


def _with_attributes(source: Source, reading: Reading) -> NodeData:
    ids, source.columns = source.columns[0], []
    time, of_edges = reading.data.time_column, (c.table for rows in source.edge_tables or () for c in rows.columns)
    if time and any(table.lookup(time) for table in of_edges):
        reading = replace(reading, optional=reading.optional | {"time_column"})
    return NodeData(reading, attributes=Keyed(ids.table, ids.name, np.arange(len(source.ids))))


def _join_node_table(path: Path, nodes: Nodes, node_data: NodeData) -> None:
    data = node_data.reading.data
    claimed = [data.label_column, data.split_column, data.time_column]
    table = open_table(path, node_data.reading, [data.id_column, *claimed])
    node_data.node_table = keyed = join_table(table, nodes, "nodes_header", claimed, unique=True)
    if node_data.arrays and not np.array_equal(keyed.nodes, np.arange(len(nodes))):
        array = next(iter(node_data.arrays.values()))[0]
        raise InputError(
            f"The rows of {array} could follow {path} or {nodes.listed_in}. Put the table in the order of the graph."
        )
