"""Refusing labels without a time that only say whether a node has an edge after some date."""

import numpy as np

from jat.tasks.hindsight import find_hindsight
from jat.tasks.labels import Labels
from jat.tasks.splits import sample
from jat_pipeline.artifacts.snapshots import moment_in_words
from jat_pipeline.errors import InputError
from jat_pipeline.runtime.memory import blocks_of
from jat_pipeline.runtime.spelling import fold
from jat_pipeline.tables.context import Context

_MOST_NODES = 20_000


def refuse_hindsight(
    labels: Labels, ends: np.ndarray, times: np.ndarray, column: str, dated: bool, context: Context
) -> None:
    """Edge e joins `ends[:, e]` at `times[e]`, which `column` gave. A user who names that column has vouched for it."""
    if fold(column) in map(fold, context.data.edge_columns or ()):
        return
    nodes = sample(np.flatnonzero(labels.present), _MOST_NODES)
    indices = np.full(len(labels.values), -1, np.int32)
    indices[nodes] = np.arange(len(nodes))
    sides = [side for end in ends if len((side := _edges_of(indices, end, times))[0])]
    if len(sides) == 2:
        sides.append((np.concatenate([sides[0][0], sides[1][0]]), np.concatenate([sides[0][1], sides[1][1]])))
    for owners, own_times in sides:
        order = np.argsort(own_times, kind="stable")
        if found := find_hindsight(labels.of(nodes), owners[order], own_times[order]):
            date = moment_in_words(found.start, dated)
            until = "" if found.stop >= own_times.max() else f" and up to {moment_in_words(found.stop, dated)}"
            raise InputError(
                f"For {found.agreement:.0%} of the nodes, the label is {found.quiet} just where the node has no edge "
                f"after {date}{until} (column {column!r}). The graph shows the answer, so the score would not hold in "
                f"the future. Set data.as_of to {date}, or let jat make the labels with data.outcome, such as "
                f"'count(*) = 0', and data.horizon. If the labels do come later than all the edges, name {column!r} "
                "among data.edge_columns."
            )


def _edges_of(indices: np.ndarray, owners: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the owner's index and the time of each dated edge whose owner has an index."""
    found = []
    for some_owners, some_times in blocks_of(owners, times):
        kept = (indices[some_owners] >= 0) & np.isfinite(some_times)
        found.append((indices[some_owners[kept]], some_times[kept]))
    return np.concatenate([each[0] for each in found]), np.concatenate([each[1] for each in found])
