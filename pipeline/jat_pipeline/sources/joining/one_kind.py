"""The nodes of one kind, from its table, its side files and the edges that name them."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat_pipeline.runtime.arrow import TEXT
from jat_pipeline.runtime.limits import check_limit
from jat_pipeline.sources.joining.edges import Edges
from jat_pipeline.sources.joining.ids import drop_total_row, find_id_column, require_ids
from jat_pipeline.sources.joining.keyed import Keyed
from jat_pipeline.sources.joining.node_data import NodeData
from jat_pipeline.sources.joining.nodes import Nodes
from jat_pipeline.sources.source import Source
from jat_pipeline.tables.cells import as_integers, is_text
from jat_pipeline.tables.reading import Reading
from jat_pipeline.tables.table import Table


class Use:
    """The `sides` of an edge table at which a kind stands."""

    def __init__(self, edges: Edges, sides: list[int]) -> None:
        self.edges, self.sides = edges, sides
        self._used = np.flatnonzero(edges.uses(sides[0])) if len(sides) == 1 else np.arange(len(edges.ids))
        self.ids = edges.ids.take(self._used) if len(sides) == 1 else edges.ids
        self.places = np.full(len(edges.ids), -1, np.int32)  # Each of the table's ids' node, once joined.

    def join(self, nodes: Nodes) -> None:
        self.places[self._used] = nodes.join(self.ids, self.edges.table.path, self._first_use)

    def _first_use(self, unknown: np.ndarray) -> tuple[str, int]:
        marked = np.isin(np.arange(len(self.places)), self._used[unknown])
        place, number = self.edges.first_use(marked, self.sides)
        return place, int(np.searchsorted(self._used, number))


def read_nodes(
    uses: list[Use],
    known: pa.Array,
    table: Table | None,
    files: dict[str, Path],
    reading: Reading,
    labelled: bool = True,
) -> Source:
    """A source without edges; the `uses` get their places in it. `known` are all their ids."""
    data, node_data = reading.data, NodeData(reading)
    if table is None:
        nodes, keep_text = Nodes(known, None, reading), uses[0].edges.ids_are_text[uses[0].sides[0]]
    else:
        given = table.lookup(data.id_column) if data.id_column else None
        claimed = [data.label_column, data.split_column, data.time_column]
        taken = {name for wanted in claimed if wanted and (name := table.lookup(wanted))}
        name = find_id_column(table, known, reading, set() if "labels" in files else taken, given).name
        drop_total_row(table, name, known, reading)
        column = table.columns[name]
        check_limit("nodes", len(column.values), table.path)
        nodes = Nodes(require_ids(column, unique=True), table.path, reading)
        node_data.node_table = Keyed(table, name, np.arange(len(nodes)))
        keep_text = table.typed and is_text(column.values)
        reading.used_columns["id_column"] = name
    for use in uses:
        use.join(nodes)
    node_data.join_files(files, nodes)
    pa.default_memory_pool().release_unused()  # The joins' hash tables.

    if table is None and len(nodes):
        renumbered = _put_in_order(nodes, node_data)
        for use in uses:
            use.places = renumbered[use.places]
    source = Source(nodes.stored_ids(keep_text), np.empty(0, np.int32), np.empty(0, np.int32))
    node_data.fill(source, has_own_order=table is not None, labelled=labelled)
    return source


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
