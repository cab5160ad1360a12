"""Labelled nodes that did not exist yet at `data.as_of`."""

import numpy as np

from jat_pipeline.ingestion.source import Source
from jat_pipeline.tables.context import Context
from jat_pipeline.tables.present import read_present


def unlabel_newcomers(source: Source, context: Context) -> None:
    """Takes the label from each node that first appears after `data.as_of`.

    Such a node has no edge yet, and is listed only because it gets one later. That gives away a label such as churn.
    """
    if not any(len(table.later_nodes) for table in source.edges):
        return
    has_edge = np.zeros(len(source.ids), bool)
    has_later_edge = np.zeros(len(source.ids), bool)
    for table in source.edges:
        if table.time_column:
            has_edge[table.nodes_where("true")] = True
            has_later_edge[table.later_nodes] = True
    is_new = source.labels.present & ~has_edge
    for kind, nodes in source.nodes.items():
        rows = source.rows[kind]
        if nodes.times and (present := read_present(nodes.times.column, nodes.times.kind)) is not None:
            is_new[rows] = source.labels.present[rows] & (nodes.times.values > present)
        # If at least half of the nodes without an edge never get one, having none tells little, and all keep their
        # labels. Otherwise all lose them, since keeping just those that never get an edge would choose by the future.
        elif 2 * np.count_nonzero(is_new[rows] & has_later_edge[rows]) <= np.count_nonzero(is_new[rows]):
            is_new[rows] = False
    if is_new.any():
        source.labels = source.labels.without(is_new)
        context.note(
            f"{np.count_nonzero(is_new):,} labelled node(s) first appear after data.as_of, if at all, so their labels "
            "are left out."
        )
