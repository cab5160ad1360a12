"""The nodes of one kind that are most like a given one, in their neighbours and in their columns."""

import numpy as np
from scipy.sparse import csr_array

from jat.links.columns import as_marks
from jat.links.known import Relation
from jat.links.likeness import cosines_with
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.kinds import kind_numbers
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
    adjacency, with_loops = _adjacencies(graph)
    cosines = {
        "by_neighbours": cosines_with(with_loops[rows], own),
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


def _adjacencies(graph: StoredGraph) -> tuple[csr_array, csr_array]:
    """Returns A between the nodes, with the edges of all snapshots, and the same with loops where a kind has ties."""
    topology = graph.topology()
    ends = np.stack([topology.rows(), topology.indices])
    ends = graph.cases.node_of(ends[:, topology.is_mutual[ends[0]]])
    count = graph.facts.nodes
    kinds = kind_numbers(graph.facts.kinds or {"": count})
    # Two nodes of one kind that are joined are alike in that too, so each counts as its own neighbour.
    tied = np.unique(ends[0, kinds[ends[0]] == kinds[ends[1]]])
    everything = slice(0, count)
    plain, looped = (
        Relation("", count, everything, everything, True, each).weights
        for each in (ends, np.hstack([ends, [tied, tied]]))
    )
    return plain, looped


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
    spread = csr_array((np.ones(len(present)), (present, np.arange(len(present)))), (len(latest[nodes]), len(present)))
    return spread @ marks
