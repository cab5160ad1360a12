"""How long self-expression will take, from what a sample of the rows has to read.

The rates are nanoseconds of one core of an AMD EPYC (Zen 3). They cannot foresee how many sweeps a row needs.
"""

import numpy as np

from jat.runtime.compiled import kernel
from jat.structure.gram import ENTRIES_A_PROBE
from jat.structure.lookups import Lookups
from jat.structure.products import ROWS, TEMPLATES, form_of
from jat.structure.variables import choose_variables

_SAMPLE = 4096
_A_ROW, _A_NEIGHBOR = 5000, 60
_AN_ORDINARY_ENTRY, _A_HUBS_ENTRY, _A_CELL = 4.5, 1.5, 5  # With G whole.
_AN_ENTRY_OF_ROWS, _AN_ENTRY_OF_TEMPLATES = 30, 250
_AN_ENTRY_WITHIN_THREE_HOPS = 100  # With all nodes as the support.


def core_seconds(graph: Lookups, numbers: np.ndarray, max_neighbors: int, over_all: bool) -> float:
    """For all rows. Each is sampled in proportion to its length, so that the few long ones are not missed."""
    weights = np.diff(graph.indptr) + 1.0
    if not len(weights):
        return 0.0
    step = weights.sum() / _SAMPLE
    rows, draws = np.unique(np.searchsorted(weights.cumsum(), (np.arange(_SAMPLE) + 0.5) * step), return_counts=True)
    costs = np.array([_row_cost(graph, row, max_neighbors, numbers) for row in rows])
    if over_all:
        neighbors_degree = weights @ weights / weights.sum()
        reached = np.minimum(weights[rows] * neighbors_degree**2, len(graph.indices))
        costs += _AN_ENTRY_WITHIN_THREE_HOPS * reached
    return float((costs * draws * step / weights[rows]).sum() / 1e9)


@kernel
def _row_cost(graph: Lookups, row: int, max_neighbors: int, numbers: np.ndarray) -> float:
    indptr, rank = graph.indptr, graph.hubs.rank
    nodes, _, variable = choose_variables(graph, row, max_neighbors, numbers)
    form, entries, through_templates = form_of(graph, nodes, numbers)
    cost = _A_ROW + _A_NEIGHBOR * len(variable)
    if form == ROWS:
        return cost + _AN_ENTRY_OF_ROWS * entries
    if form == TEMPLATES:
        return cost + _AN_ENTRY_OF_TEMPLATES * through_templates
    ordinary = of_hubs = 0
    for node in nodes:
        ordinary += (indptr[node + 1] - indptr[node]) * (rank[node] < 0)
    for node in nodes:
        degree = (indptr[node + 1] - indptr[node]) * (rank[node] >= 0)
        of_hubs += min(degree, ENTRIES_A_PROBE * ordinary) if rank[node] < len(graph.hubs.bitmaps) else degree
    return cost + _AN_ORDINARY_ENTRY * ordinary + _A_HUBS_ENTRY * of_hubs + _A_CELL * len(nodes) ** 2
