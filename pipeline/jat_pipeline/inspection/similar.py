"""The nodes of one kind that are most like a given one, in their neighbours and in their columns."""

import numpy as np
from scipy.sparse import csr_array

from jat.links.columns import as_marks
from jat.links.likeness import cosines_with
from jat.links.sparse_rows import from_entries, lengths, with_values
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.run import graph_of
from jat_pipeline.inspection.finding import check_top, find_node
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.records import Record


class SimilarNode(Record):
    id: int | str
    similarity: float  # The mean of those of the two cosines that the node that was asked about has.
    by_neighbours: float | None
    by_columns: float | None
    shared_neighbours: int


class Similar(Record):
    id: int | str
    kind: str | None
    nodes: list[SimilarNode]


def similar(root: Folder, node_id: str, top: int = 10) -> Similar:
    """It reads only the graph, so it serves a run of any task, and one that has not finished."""
    check_top(top)
    graph = graph_of(root)
    node = find_node(graph, node_id, root, graph.labelled_kinds() or ())
    kind, rows = next((kind, rows) for kind, rows in graph.kind_rows.items() if node < rows.stop)
    own = node - rows.start
    adjacency = _adjacency(graph)
    cosines = {
        "by_neighbours": cosines_with(_with_loops(adjacency, rows), own),
        "by_columns": cosines_with(_marks(graph, rows), own),
    }
    found = [values for values in cosines.values() if values is not None]
    similarity = np.mean(found, axis=0) if found else np.zeros(rows.stop - rows.start)
    similarity[own] = 0
    nearest = np.argsort(-similarity, kind="stable")[: min(top, np.count_nonzero(similarity))]
    shared = adjacency[rows.start + nearest] @ adjacency[[node]].toarray()[0]
    nodes = [
        SimilarNode(
            id=graph.ids[rows.start + other].as_py(),
            similarity=similarity[other],
            shared_neighbours=int(count),
            **{name: None if values is None else values[other] for name, values in cosines.items()},
        )
        for other, count in zip(nearest, shared, strict=True)
    ]
    return Similar(id=graph.ids[node].as_py(), kind=kind or None, nodes=nodes)


def _adjacency(graph: StoredGraph) -> csr_array:
    """Returns A between the nodes, with the edges of all snapshots."""
    topology = graph.topology()
    if graph.cases.nodes is None:
        return topology.matrix()
    ends = np.stack([topology.rows(), topology.indices])
    sources, targets = graph.cases.node_of(ends[:, topology.is_mutual[ends[0]]])
    return with_values(from_entries(sources, targets, 1.0, (graph.facts.nodes, graph.facts.nodes)), 1.0)


def _with_loops(adjacency: csr_array, nodes: slice) -> csr_array:
    """Returns these nodes' rows. Two that are joined are alike in that too, so each counts as its own neighbour."""
    rows = adjacency[nodes]
    joined = np.flatnonzero(lengths(rows[:, nodes]))
    return rows + from_entries(joined, nodes.start + joined, 1.0, rows.shape)


def _marks(graph: StoredGraph, nodes: slice) -> csr_array:
    """Returns the marks of these nodes' own columns, as of each one's latest row. A node without a row has none."""
    is_own = graph.given_columns()
    is_own[graph.history_columns()] = False
    transforms = graph.description.transforms
    if transforms.links:
        is_own[np.flatnonzero(is_own)[-len(transforms.links) :]] = False
    rows = np.arange(graph.facts.rows)
    if graph.cases.targets is not None:
        rows = rows[graph.cases.targets < 0]
    latest = np.full(graph.facts.nodes, -1)
    np.maximum.at(latest, graph.cases.node_of(rows), rows)
    present = np.flatnonzero(latest[nodes] >= 0)
    marks = as_marks(graph.features()[latest[nodes][present]][:, is_own], [slice(None)])
    return from_entries(present, np.arange(len(present)), 1.0, (nodes.stop - nodes.start, len(present))) @ marks
