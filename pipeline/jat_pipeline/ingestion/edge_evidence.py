"""What an edge table says about the labels: whether a column copies them, and whether direction helps."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from jat.graph.csr import Graph
from jat.runtime.mapped import let_go
from jat.shallow.judge import LinearJudge, gain
from jat.structure.attributes import EdgeSummaries
from jat.tasks.labels import Labels
from jat.tasks.leaks import LeakCheck
from jat.tasks.splits import TRAIN, VALID
from jat.training.scaling import squeezed, squeezing
from jat_pipeline.artifacts.edges import EdgeArrays, EdgeTransform

_EDGES_AT_ONCE = 2**22
_MOST_EDGES = 2**21
_LEAST_GAIN = 0.02
_FEWEST_NODES = 50  # With edges at one end. Among fewer, one of the many aggregates could match by chance.


class Evidence(Protocol):
    def copying_columns(self, transform: EdgeTransform, arrays: EdgeArrays) -> list[str]: ...

    def direction_helps(self, transform: EdgeTransform, make_arrays: Callable[[], EdgeArrays]) -> bool: ...


@dataclass(frozen=True)
class EdgeEvidence:
    """It reads training and validation labels, each with the edges of its own period."""

    labels: Labels
    train: np.ndarray
    valid: np.ndarray
    degrees: np.ndarray

    def copying_columns(self, transform: EdgeTransform, arrays: EdgeArrays) -> list[str]:
        """The columns of which a node's aggregates, or just one of its edges, give its label away.

        No threshold on an aggregate counts, since the mean of many honest amounts can part the classes faultlessly.
        """
        if not (transform.columns and len(self.train)):
            return []
        check = LeakCheck.on(self.labels, self._affordable(self.train))
        ends, values = self._edges_of(check.nodes, arrays, TRAIN)
        found = []
        start = 0
        for column in transform.columns:
            own = values[start : start + column.width]
            start += column.width
            for owners in ends:
                edges = np.flatnonzero(owners >= 0)
                rows, firsts, groups = np.unique(owners[edges], return_index=True, return_inverse=True)
                if len(rows) < min(_FEWEST_NODES, len(check.nodes) / 2):
                    continue
                among = check.of(rows)
                by_one_edge = among.copied_by_names if column.levels else among.copied_by_numbers
                aggregates = [
                    summary
                    for attribute, cells in zip(column.attributes(), own[:, edges], strict=True)
                    for summary in attribute.summaries(groups, cells, len(rows), attribute.OF_NODES)
                ]
                if (
                    any(map(by_one_edge, own[:, edges[firsts]]))
                    or any(among.copied_by_names(each) for each in aggregates if len(np.unique(each)) <= 16)
                    or among.copying_marks(np.nan_to_num(np.column_stack(aggregates)))
                ):
                    found.append(column.column)
                    break
        return found

    def direction_helps(self, transform: EdgeTransform, make_arrays: Callable[[], EdgeArrays]) -> bool:
        """Whether a linear model clearly gains by summarising a node's edges in and out apart."""
        if not len(self.valid):
            return False
        judge = LinearJudge(self.labels, self._affordable(self.train), self._affordable(self.valid))
        if not judge.can_judge:
            return False
        arrays = make_arrays()
        sides = [self._edges_of(nodes, arrays, last) for nodes, last in ((judge.train, TRAIN), (judge.valid, VALID))]
        groups = []
        for directed in (False, True):
            either_way = transform.model_copy(update={"directed": directed, "parallel": False})
            train, valid = (
                _aggregates(either_way, *side, len(nodes))
                for side, nodes in zip(sides, (judge.train, judge.valid), strict=True)
            )
            groups.append([squeezed(each, squeezing(train)) for each in (train, valid)])
        found = gain(*judge.losses(groups[:1], groups))
        return found.share > max(2 * found.error, _LEAST_GAIN)

    def _affordable(self, nodes: np.ndarray) -> np.ndarray:
        return nodes[:: 1 + int(self.degrees[nodes].sum()) // _MOST_EDGES]

    def _edges_of(self, nodes: np.ndarray, arrays: EdgeArrays, last_period: int) -> tuple[np.ndarray, np.ndarray]:
        """The ends and the values of the nodes' edges up to that period. An end is an index into `nodes`, or -1."""
        indices = np.full(len(self.degrees), -1, np.int32)
        indices[nodes] = np.arange(len(nodes))
        ends = []
        values = []
        for start in range(0, max(arrays.ends.shape[1], 1), _EDGES_AT_ONCE):
            block = slice(start, start + _EDGES_AT_ONCE)
            found = indices[arrays.ends[:, block]]
            kept = (found >= 0).any(0)
            if arrays.periods is not None:
                kept &= arrays.periods[block] <= last_period
            ends.append(found[:, kept])
            values.append(arrays.values[:, block][:, kept])
            let_go(arrays.ends)
            let_go(arrays.values)
        return np.hstack(ends), np.hstack(values)


def _aggregates(transform: EdgeTransform, ends: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """The aggregates of `count` nodes. All the others are lumped together as one more, whose row is dropped."""
    no_edges = Graph(np.zeros(count + 2, np.int64), np.empty(0, np.int32))
    return EdgeSummaries(no_edges, [transform.table(np.where(ends < 0, count, ends), values)]).aggregates()[:count]
