"""Nodes and edges that come as records: mappings that may each lack some keys, or differ in their types."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from jat_pipeline.errors import InputError
from jat_pipeline.importers.imported import ImportedEdges, ImportedGraph, ImportedNodes

Record = Mapping[Any, Any]
Edge = tuple[Hashable, Hashable, Record]


def columns_of(records: Sequence[Record]) -> dict[str, pa.Array]:
    """Gives a column for each key. Cells of several types become text, as they would in a CSV file."""
    keys = dict.fromkeys(chain.from_iterable(records))
    return {str(key): _column_of([_plain(record.get(key)) for record in records]) for key in keys}


def _plain(cell: Any) -> Any:
    """Turns a cell into None, a boolean, a number, text, or a list of those."""
    if hasattr(cell, "tolist") and not isinstance(cell, np.datetime64):
        cell = cell.tolist()
    if isinstance(cell, set | frozenset):
        cell = sorted(cell, key=str)
    if isinstance(cell, list | tuple):
        items = list(map(_plain, cell))
        is_row_of_a_matrix = len(items) == 1 and isinstance(items[0], list)
        return items[0] if is_row_of_a_matrix else items
    if cell is None or isinstance(cell, int | float):
        return cell
    return str(cell) or None


def _column_of(cells: list[Any]) -> pa.Array:
    if any(isinstance(cell, list) for cell in cells):
        cells = [cell if cell is None or isinstance(cell, list) else [cell] for cell in cells]
    try:
        return pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return pa.array([None if cell is None or cell != cell else str(cell) for cell in cells])


def names_every_node(nodes: Mapping[Any, Record], attribute: str) -> bool:
    names = [record.get(attribute) for record in nodes.values()]
    return all(isinstance(name, str) and name for name in names) and len(set(names)) == len(names)


def igraph_id_attribute(nodes: Mapping[Any, Record], prefix: str) -> str | None:
    """igraph numbers its nodes from 0, after a prefix that depends on the format, and keeps the ids in `name`."""
    are_counted = all(str(node) == f"{prefix}{number}" for number, node in enumerate(nodes))
    return "name" if are_counted and names_every_node(nodes, "name") else None


def graph_of_records(
    nodes: Mapping[Any, Record],
    edges: Sequence[Edge],
    directed: bool,
    where: object,
    id_attribute: str | None = None,
    id_column: str | None = None,
) -> ImportedGraph:
    """`id_attribute` holds the ids by the writer's custom. It stays a column only if `id_column` asks for it."""
    if not nodes:
        raise InputError(f"{where} has no nodes. Check that it is the right graph.")
    attributes = columns_of(list(nodes.values()))
    ids = attributes[id_attribute] if id_attribute else pa.array(map(str, nodes))
    if id_attribute and id_attribute != id_column:
        del attributes[id_attribute]
    indices = {node: index for index, node in enumerate(nodes)}
    try:
        sources, targets = (np.array([indices[edge[side]] for edge in edges], np.int32) for side in (0, 1))
    except KeyError as end:
        raise InputError(
            f"{where} has an edge to {end}, which is not among its nodes. Add it or remove the edge."
        ) from None
    table = ImportedEdges(sources, targets, columns_of([record for *_, record in edges]), directed=directed)
    return ImportedGraph({"": ImportedNodes(len(nodes), ids, attributes)}, [table])
