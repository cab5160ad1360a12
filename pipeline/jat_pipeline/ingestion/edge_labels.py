"""Reading labels that are on the edges, with those edges' split and their other columns."""

from collections.abc import Container, Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from jat_pipeline.errors import InputError, listed, nearest
from jat_pipeline.ingestion.edge_ends import named_columns
from jat_pipeline.ingestion.edge_table import EdgeTable
from jat_pipeline.ingestion.keyed import Keyed
from jat_pipeline.ingestion.node_files import NodeFiles
from jat_pipeline.ingestion.source import NodeSet
from jat_pipeline.tables.context import Context
from jat_pipeline.tables.stacked import StackedTable
from jat_pipeline.tables.table import Table


def edge_label_column(
    edges: list[Table], nodes: Iterable[Table], files: Container[str], context: Context
) -> str | None:
    """Returns the name of the labels' column if the edges are the cases. A later table of edges may lack it."""
    wanted = context.data.label_column
    if context.model_schema:
        if context.model_schema.labels_edges and "labels" in files:
            raise InputError("This model's labels are a column of the edges. Leave out data.labels.")
        return wanted if context.model_schema.labels_edges else None
    nodes = list(nodes)
    if wanted is None or "labels" in files or any(table.lookup(wanted) for table in nodes):
        return None
    if edges[0].lookup(wanted):
        return wanted
    for table in edges[1:]:
        if table.lookup(wanted):
            raise InputError(
                f"{wanted!r} (data.label_column) is a column of {table.path}. To score those edges, give that table as "
                "the source, and list the others in data.edge_tables."
            )
    if not nodes and "nodes" not in files and "features" not in files:
        names = edges[0].names
        raise InputError(
            f"{edges[0].path} has no column {wanted!r} (data.label_column).{nearest(wanted, names)} Its columns are "
            f"{listed(names, 20)}. For labels of nodes, set data.nodes or data.labels."
        )
    return None


def with_settings_for_cases(table: Table, label: str) -> Table:
    """The edges' columns are screened as nodes' are, so `data.edge_columns` becomes their `data.feature_columns`."""
    data = table.context.data
    chosen = tuple(name for name in data.feature_columns or () if table.lookup(name)) or None
    if data.edge_columns is not None:
        chosen = tuple(named_columns(table, "edge_columns"))
    if table.lookup(label) in map(table.lookup, chosen or ()):
        raise InputError(f"{label!r} is the label, and cannot be among the columns to use. Remove it from those.")
    table.context = replace(table.context, data=replace(data, feature_columns=chosen, edge_columns=None))
    return table


def without_claims(context: Context, edges: Table) -> Context:
    """The context for the nodes, whose tables then have no label, no split and no time."""
    data = context.data
    if data.time_column and not edges.lookup(data.time_column):
        raise InputError(
            f"The edges are the cases, so their times decide, and {edges.path} has no column {data.time_column!r} "
            "(data.time_column). Name theirs as data.edge_time_column."
        )
    id_column = data.id_column if data.nodes or data.node_tables or data.features else None  # Else it is the edges'.
    return replace(
        context, data=replace(data, label_column=None, split_column=None, time_column=None, id_column=id_column)
    )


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
