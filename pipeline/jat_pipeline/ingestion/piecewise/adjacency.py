"""The compressed rows, by node range: each piece sorts its entries, and each range merges its share of every piece."""

from functools import partial
from itertools import pairwise

import numpy as np

from jat.graph.csr import DroppedEdges, Graph
from jat.tasks.splits import TEST
from jat_pipeline.ingestion.piecewise.piece import Piece
from jat_pipeline.ingestion.piecewise.steps import Done, Made, Part, Steps, across, cut_at, gathered, table_of

# An entry is one number, which sorts by row, column and period: 31, 31 and 2 bits.
_ROW, _COLUMN = np.uint64(33), np.uint64(2)


class Adjacency:
    """`some_ends` are a sample of the edges' ends, by which the ranges get about as many entries each."""

    def __init__(
        self, steps: Steps, pieces: list[Piece], some_ends: np.ndarray, num_nodes: int, last_periods: list[int]
    ) -> None:
        self._steps, ordered = steps, np.sort(some_ends)
        inner = ordered[len(ordered) * np.arange(len(pieces)) // len(pieces)] if len(ordered) else ordered
        bounds = np.unique([0, *inner, num_nodes]).tolist()
        runs: list[Done[list[int]]] = steps.run("sorting edges", [partial(_sort, p, bounds) for p in pieces], list[int])
        merges = [partial(_merge, across(runs, n), *rows, last_periods) for n, rows in enumerate(pairwise(bounds))]
        self._ranges: list[Done[None]] = steps.run("merging edges", merges)
        self._edges, self._loops = np.sum([run.facts for run in runs], 0).tolist()

    def graph(self, last_period: int) -> Graph:
        degrees = gathered(across(self._ranges, f"degrees {last_period}"))[0][0].to_numpy()
        indptr = np.concatenate([[0], np.cumsum(degrees)])
        blocks = (part.arrays()[0] for part in across(self._ranges, f"indices {last_period}"))
        return Graph(indptr, self._steps.mapped((indptr[-1],), np.int32, blocks))

    def dropped(self, whole: Graph) -> DroppedEdges:
        return DroppedEdges(self._loops, self._edges - self._loops - whole.num_edges)


def _sort(piece: Piece, bounds: list[int]) -> Made[list[int]]:
    """With the numbers of edges and of loops."""
    ends = piece.ends()
    no_loop = ends.first != ends.second
    first, second = (nodes[no_loop].astype(np.uint64) for nodes in (ends.first, ends.second))
    periods = np.uint64(TEST) if ends.periods is None else ends.periods[no_loop].astype(np.uint64)
    entries = np.concatenate(
        [row << _ROW | column << _COLUMN | periods for row, column in ((first, second), (second, first))]
    )
    entries = _earliest_of_each(entries)
    sizes = np.diff(np.searchsorted(entries, np.array(bounds, np.uint64) << _ROW))
    return cut_at(table_of(entries), sizes), [len(no_loop), len(no_loop) - len(first)]


def _earliest_of_each(entries: np.ndarray) -> np.ndarray:
    entries.sort()
    pairs = entries >> _COLUMN
    return entries[np.append(True, pairs[1:] != pairs[:-1])[: len(entries)]]


def _merge(parts: list[Part], start: int, stop: int, last_periods: list[int]) -> Made[None]:
    entries, made = _earliest_of_each(np.concatenate([part.arrays()[0] for part in parts])), {}
    for last in last_periods:
        known = entries[entries & np.uint64(3) <= last]
        made[f"degrees {last}"] = table_of(np.bincount((known >> _ROW).astype(int) - start, minlength=stop - start))
        made[f"indices {last}"] = table_of((known >> _COLUMN & np.uint64(2**31 - 1)).astype(np.int32))
    return made, None
