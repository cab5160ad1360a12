"""PyG's `Data`, `TemporalData` and `HeteroData`. A field that is not read is named in a note."""

from collections.abc import Collection
from typing import Any

import numpy as np

from jat_pipeline.errors import InputError, listed
from jat_pipeline.importers.imported import ImportedEdges, ImportedGraph, ImportedNodes
from jat_pipeline.importers.numbered import add_attributes, as_relation, numbered_edges, numbered_nodes
from jat_pipeline.importers.splits import add_masks
from jat_pipeline.importers.tensors import as_array
from jat_pipeline.runtime.matrices import as_dense

_MASKS = ("train_mask", "val_mask", "valid_mask", "test_mask")
_NODE_FIELDS = ("x", "y", "num_nodes", *_MASKS)
_EDGE_FIELDS = ("edge_index", "edge_attr", "edge_time", "edge_type", "edge_weight")


def from_data(data: Any, split_index: int) -> ImportedGraph:
    return _one_kind(data, _edge_fields(data), _NODE_FIELDS, split_index)


def from_temporal_data(data: Any, split_index: int) -> ImportedGraph:
    """Its `y` is read only if it has a row for each node. As a rule it labels the events."""
    edge_fields = {"edge_index": "edge_index", "edge_attr": "msg", "edge_time": "t"}
    edge_fields |= {name: name for name in _EDGE_FIELDS if name in data}
    node_fields = ["src", "dst", *_NODE_FIELDS]
    if "y" in data and len(data.y) != data.num_nodes:
        node_fields.remove("y")
    return _one_kind(data, edge_fields, node_fields, split_index)


def _one_kind(data: Any, edge_fields: dict[str, str], node_fields: Collection[str], split_index: int) -> ImportedGraph:
    where = f"The {type(data).__name__}"
    notes = _unread(data, [*node_fields, *edge_fields.values()], where)
    arrays = _edge_arrays(data, edge_fields, where)
    nodes = _nodes(data, node_fields, int(data.num_nodes), split_index, where, notes)
    return ImportedGraph({"": nodes}, [_edges(arrays, (nodes.count, nodes.count), where, notes)], notes)


def from_hetero_data(data: Any, split_index: int) -> ImportedGraph:
    notes = _unread(data.stores[0], (), "The HeteroData")
    relations = {}
    for relation, store in sorted(data.edge_items()):
        where = f"The relation {relation}"
        fields = _edge_fields(store)
        notes += _unread(store, fields.values(), where)
        relations[relation] = _edge_arrays(store, fields, where)

    stores = {kind: store for kind, store in data.node_items() if len(store)}
    counts = dict.fromkeys(stores, 0)
    for (source, _, target), arrays in relations.items():
        for kind, ends in zip((source, target), arrays["edge_index"], strict=False):
            counts[kind] = max(counts.get(kind, 0), int(ends.max(initial=-1)) + 1)
    nodes = {}
    for kind, count in sorted(counts.items()):
        if ":" in kind:
            raise InputError(f"The name of the kind {kind!r} must not hold a colon. Rename it.")
        where = f"The kind {kind!r}"
        store = stores.get(kind, {})
        notes += _unread(store, _NODE_FIELDS, where)
        stated = getattr(store, "num_nodes", None)
        nodes[kind] = _nodes(store, _NODE_FIELDS, count if stated is None else int(stated), split_index, where, notes)

    edges = []
    for (source, name, target), arrays in relations.items():
        where = f"The relation {(source, name, target)}"
        forward = relations.get((target, name.removeprefix("rev_"), source))
        table = _edges(arrays, (nodes[source].count, nodes[target].count), where, notes)
        if name.startswith("rev_") and forward and _is_mirror(arrays, forward):
            notes.append(f"{where} only mirrors another and was left out, as every edge is read from both its ends.")
        else:
            edges.append(as_relation(table, source, name, target))
    return ImportedGraph(nodes, edges, notes)


def _is_mirror(reverse: dict[str, np.ndarray], forward: dict[str, np.ndarray]) -> bool:
    """Whether `reverse` holds the edges of `forward` the other way round, in any order, and no values of its own."""

    def in_order(arrays: dict[str, np.ndarray], index: np.ndarray) -> set[tuple[str, bytes]]:
        order = np.lexsort(index)
        by_edge = arrays | {"edge_index": index.T.astype(np.int64)}
        return {(name, array[order].tobytes()) for name, array in by_edge.items() if array.shape[:1] == order.shape}

    return in_order(reverse, reverse["edge_index"][::-1]) <= in_order(forward, forward["edge_index"])


def _unread(store: Any, read: Collection[str], where: str) -> list[str]:
    fields = sorted(set(store.keys()) - set(read))
    return [f"{where} has fields that were left out: {listed(fields, most=len(fields))}."] if fields else []


def _edge_fields(store: Any) -> dict[str, str]:
    """Gives the field that holds each array. PyG's `time` may date the nodes or the edges."""
    fields = {name: name for name in _EDGE_FIELDS}
    if "time" in store and "edge_time" not in store and store.is_edge_attr("time"):
        fields["edge_time"] = "time"
    return fields


def _edge_arrays(store: Any, fields: dict[str, str], where: str) -> dict[str, np.ndarray]:
    values = {name: getattr(store, field, None) for name, field in fields.items()}
    if values["edge_index"] is None:
        raise InputError(f"{where} has no edge_index. Give it one, of shape [2, E].")
    return {name: as_dense(as_array(value)) for name, value in values.items() if value is not None}


def _edges(arrays: dict[str, np.ndarray], counts: tuple[int, int], where: str, notes: list[str]) -> ImportedEdges:
    attributes = dict(arrays)
    edges = numbered_edges(attributes.pop("edge_index"), counts, where)
    add_attributes(edges, attributes, notes)
    return edges


def _nodes(
    store: Any, fields: Collection[str], count: int, split_index: int, where: str, notes: list[str]
) -> ImportedNodes:
    values = {field: getattr(store, field, None) for field in ("x", "y", *_MASKS) if field in fields}
    arrays = {field: as_array(value) for field, value in values.items() if value is not None}
    nodes = numbered_nodes(count, arrays.pop("x", None), arrays.pop("y", None), where)
    add_masks(nodes, arrays, split_index, where, notes)
    return nodes
