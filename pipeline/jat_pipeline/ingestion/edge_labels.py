"""Reading labels that are on the edges, with those edges' split and their other columns."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from jat_pipeline.errors import InputError, listed, nearest
from jat_pipeline.ingestion.edge_ends import named_columns
from jat_pipeline.ingestion.edge_table import EdgeTable
from jat_pipeline.ingestion.keyed import Keyed, array_in, open_keyed
from jat_pipeline.ingestion.node_files import NodeFiles
from jat_pipeline.ingestion.source import NodeSet
from jat_pipeline.tables.context import Context
from jat_pipeline.tables.opening import Input
from jat_pipeline.tables.stacked import StackedTable
from jat_pipeline.tables.table import Table


def edge_label_column(
    edges: list[Table], nodes: Mapping[str, Table], files: Mapping[str, Input], context: Context
) -> str | None:
    """Returns the name of the labels' column if the edges are the cases. A later table of edges may lack it."""
    wanted = context.data.label_column
    if context.model_schema:
        if context.model_schema.labels_edges and "labels" in files:
            raise InputError("This model's labels are a column of the edges. Leave out data.labels.")
        return wanted if context.model_schema.labels_edges else None
    if wanted is None or "labels" in files:
        return None
    holder = next((table for table in edges if table.lookup(wanted)), None)
    if holder is None and not (nodes or "nodes" in files or "features" in files):
        names = edges[0].names
        raise InputError(
            f"{edges[0].path} has no column {wanted!r} (data.label_column).{nearest(wanted, names)} Its columns are "
            f"{listed(names, 20)}. For labels of nodes, set data.nodes or data.labels."
        )
    if holder is None or _nodes_have(wanted, edges[0], nodes, files, context):
        return None
    if holder is not edges[0]:
        raise InputError(
            f"{wanted!r} (data.label_column) is a column of {holder.path}. To score those edges, give that table as "
            "the source, and list the others in data.edge_tables."
        )
    return wanted


def _nodes_have(
    column: str, edges: Table, nodes: Mapping[str, Table], files: Mapping[str, Input], context: Context
) -> bool:
    """Whether any table about the nodes has this column. Those that are not yet open are only looked at."""
    tables = list(nodes.values())
    for part in ("features",) if "" in nodes else ("nodes", "features"):
        if part in files and array_in(files[part]) is None:
            tables.append(open_keyed(files[part], replace(context, notes=[]), [column]))
            tables[-1].settle_header("nodes_header", edges)
    return any(table.lookup(column) for table in tables)


def give_settings_to_edges(
    edges: Table, label: str, nodes: Mapping[str, Table], files: Mapping[str, Input], context: Context
) -> Context:
    """Changes the context of the `edges`, and returns that of the nodes, which have no label, split or time.

    The edges' columns are screened as those of nodes are, so `data.edge_columns` becomes their `feature_columns`.
    """
    data = edges.context.data
    chosen = tuple(filter(edges.lookup, data.feature_columns or ())) or None
    if data.edge_columns is not None:
        chosen = tuple(named_columns(edges, "edge_columns"))
    if chosen and edges.lookup(label) in map(edges.lookup, chosen):
        raise InputError(f"{label!r} is the label, and cannot be among the columns to use. Remove it from those.")
    if data.time_column and not edges.lookup(data.time_column):
        raise InputError(
            f"The edges are the cases, so their times decide, and {edges.path} has no column {data.time_column!r} "
            "(data.time_column). Name theirs as data.edge_time_column."
        )
    of_edges = replace(data, feature_columns=chosen, edge_columns=None)
    of_nodes = replace(data, label_column=None, split_column=None, time_column=None)
    if (key := data.id_column) and edges.lookup(key) and not _nodes_have(key, edges, nodes, files, context):
        of_edges = replace(of_edges, types={key: "id"} | (data.types or {}))
        of_nodes = replace(of_nodes, id_column=None)
    edges.context = replace(edges.context, data=of_edges)
    return replace(context, data=of_nodes)


def read_labelled_edges(edges: EdgeTable, label: str) -> NodeSet:
    """Reads the table's rows as a table of nodes would be read, so that labels and splits may be written alike."""
    table = edges.rows.table
    ends = list(edges.rows.cells)[:2]
    edges.label_column = table.lookup(label) or label
    if edges.label_column in ends:
        raise InputError(
            f"Column {label!r} of {table.path} holds an end of the edges, and cannot be their label too. Correct "
            "data.label_column, or name the ends as data.source_column and data.target_column."
        )
    if edges.directed is None:  # Edges that are listed both ways may still have different labels.
        edges.directed = True
    numbers = np.arange(edges.rows.count)
    first = table.earlier_rows if isinstance(table, StackedTable) else 0
    rows = NodeSet(pa.array(numbers - first), edges.context)
    context = replace(edges.context, data=replace(edges.context.data, time_column=None))
    NodeFiles(context, node_table=Keyed(table, ends[0], numbers)).fill(rows, has_own_order=True)
    rows.columns = [column for column in rows.columns if column.name not in ends]
    rows.roles = {name: role for name, role in rows.roles.items() if name not in ends}
    return rows
