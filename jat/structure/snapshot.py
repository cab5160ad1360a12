"""The graph as it stood at a moment: the pairs of nodes with a recent event, and any cases that came soon after.

A case after the moment is a one-way row. It lists the nodes that it had recent events with by its own moment, as those
stood in the snapshot. Nothing lists it, so no case can see another. A case that is an edge lists just its two ends.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jat.graph.csr import Graph
from jat.structure.events import SOURCE, TARGET, Events

MOST_EVENTS_A_CASE = 200  # A one-way row lists its latest so many, for each table and end.


class Rows(NamedTuple):
    """A snapshot's rows. Row r is `nodes[r]` as it stood at `moments[r]`, or its edge to `targets[r]`."""

    nodes: np.ndarray
    moments: np.ndarray
    one_way: np.ndarray
    targets: np.ndarray  # It is -1 for a row that is a node.

    @property
    def edges(self) -> np.ndarray:
        """The rows that are edges."""
        return np.flatnonzero(self.targets >= 0)

    @property
    def late_nodes(self) -> np.ndarray:
        """The one-way rows that are nodes."""
        return np.flatnonzero(self.one_way & (self.targets < 0))


class Pairs(NamedTuple):
    """One table's pairs of rows. Their `values` are the number of events, the latest one's age, and each mean."""

    ends: np.ndarray
    values: np.ndarray


def choose_rows(
    tables: Sequence[Events], moment: float, window: float, cases: Rows, num_nodes: int
) -> tuple[Rows, np.ndarray]:
    """Returns the snapshot's rows, and each case's row. The cases that are not one-way are at the `moment`.

    The rows stand in the order in which they are first needed, so no row's number depends on what came after it.
    """
    is_member = np.zeros(num_nodes, bool)
    is_member[cases.nodes[~cases.one_way]] = True
    for events in tables:
        is_member[events.ends[:, events.recent(moment, window)]] = True
    needed_from = np.where(is_member, -np.inf, np.inf)
    for events in tables:
        for end, owners, found in _events_of(events, cases, cases.late_nodes, window):
            np.minimum.at(needed_from, events.ends[1 - end, found], cases.moments[owners])
    for ends in (cases.nodes, cases.targets):
        np.minimum.at(needed_from, ends[cases.edges], cases.moments[cases.edges])
    listed = np.flatnonzero(needed_from < np.inf)

    late = np.flatnonzero(cases.one_way)
    targets = np.concatenate([np.full(len(listed), -1), cases.targets[late]]).astype(np.int32)
    nodes = np.concatenate([listed, cases.nodes[late]]).astype(np.int32)
    moments = np.concatenate([np.full(len(listed), moment), cases.moments[late]])
    one_way = np.arange(len(nodes)) >= len(listed)
    order = np.lexsort((nodes, one_way, np.concatenate([needed_from[listed], cases.moments[late]])))
    unsorted = np.searchsorted(listed, cases.nodes)
    unsorted[late] = len(listed) + np.arange(len(late))
    return Rows(nodes[order], moments[order], one_way[order], targets[order]), np.argsort(order)[unsorted]


def connect(tables: Sequence[Events], moment: float, window: float, rows: Rows) -> tuple[Graph, list[Pairs]]:
    """Returns the adjacency of the rows that `choose_rows` gave, and each table's pairs.

    Any rows that are edges are of the first table.
    """
    count = len(rows.nodes)
    listed = np.flatnonzero(~rows.one_way)
    row_of = np.full(rows.nodes.max() + 1, -1, np.int64)
    row_of[rows.nodes[listed]] = listed
    pairs = []
    for events in tables:
        recent = events.recent(moment, window)
        ends = [row_of[events.ends[:, recent]]]
        numbers = [np.arange(recent.start, recent.stop)]
        for end, owners, found in _events_of(events, rows, rows.late_nodes, window):
            partners = row_of[events.ends[1 - end, found]]
            ends.append(np.stack([owners, partners] if end == SOURCE else [partners, owners]))
            numbers.append(found)
        pairs.append(_summarised(events, np.hstack(ends), np.concatenate(numbers), rows.moments))
    if len(rows.edges):
        pairs[0] = _with_edge_rows(pairs[0], rows, row_of)
    first, second = np.hstack([np.empty((2, 0), np.int32), *(each.ends for each in pairs)])
    both_ways = Graph.from_edges(first, second, count)[0]
    graph = both_ways.keep(~rows.one_way[both_ways.indices])
    return Graph(graph.indptr, graph.indices, rows.one_way), pairs


def _with_edge_rows(pairs: Pairs, rows: Rows, row_of: np.ndarray) -> Pairs:
    """An edge's row stands between its ends, so that the direction of each entry tells the source from the target."""
    edges = rows.edges
    ends = np.hstack([pairs.ends, [row_of[rows.nodes[edges]], edges], [edges, row_of[rows.targets[edges]]]])
    no_values = np.full((len(pairs.values), 2 * len(edges)), np.nan)
    return Pairs(ends.astype(np.int32), np.hstack([pairs.values, no_values]))


def _events_of(
    events: Events, rows: Rows, chosen: np.ndarray, window: float
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """For each end, yields it, and the row and the number of each recent event that a `chosen` row has there."""
    nodes = rows.nodes[chosen]
    moments = rows.moments[chosen]
    for end in (SOURCE, TARGET) if len(chosen) else ():
        index = events.by_end[end]
        stops = index.stops(nodes, moments)
        starts = index.starts(nodes) if events.lasting else index.stops(nodes, moments - window)
        counts = np.minimum(stops - starts, MOST_EVENTS_A_CASE)
        entries = np.arange(counts.sum()) + np.repeat(stops - np.cumsum(counts), counts)
        yield end, np.repeat(chosen, counts), index.order[entries]


def _summarised(events: Events, ends: np.ndarray, numbers: np.ndarray, moments: np.ndarray) -> Pairs:
    """Event `numbers[k]` joins the rows `ends[:, k]`."""
    if not events.directed:
        ends = np.sort(ends, axis=0)
    keys, pair_of = np.unique(ends[0] << 32 | ends[1], return_inverse=True)
    distinct = np.stack([keys >> 32, keys & 0xFFFFFFFF]).astype(np.int32)
    latest = np.full(len(keys), -np.inf)
    np.maximum.at(latest, pair_of, events.times[numbers])
    ages = np.where(latest > -np.inf, moments[distinct].max(0, initial=-np.inf) - latest, np.nan)
    columns = [np.bincount(pair_of, minlength=len(keys)), ages]
    for values in events.values:
        own = values[numbers]
        is_filled = ~np.isnan(own)
        counts = np.bincount(pair_of[is_filled], minlength=len(keys))
        columns.append(np.bincount(pair_of[is_filled], own[is_filled], len(keys)) / np.where(counts, counts, np.nan))
    return Pairs(distinct, np.stack(columns))
