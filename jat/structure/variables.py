"""The variables of a row's lasso over its neighbours."""

import numpy as np

from jat.runtime.compiled import kernel
from jat.runtime.draws import draw_below
from jat.runtime.simd import prefetch
from jat.structure.lookups import Lookups


@kernel
def choose_variables(
    graph: Lookups, row: int, most: int, numbers: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(a node for each variable and then the row, each variable's copies, each neighbour's variable or -1)

    Only `most` neighbours get one. `numbers` is zero, and is left so.
    """
    neighbors, first_alike, left = graph.indices[graph.indptr[row] : graph.indptr[row + 1]], graph.twins.first_alike, 0
    for j in neighbors:
        left += j != row
        prefetch(numbers, np.int64(first_alike[j]))
        prefetch(graph.indptr, np.int64(j))
        prefetch(graph.hubs.rank, np.int64(j))
    variable, nodes, copies = np.empty(left, np.int64), np.empty(left + 1, np.int64), np.zeros(left)
    size = 0
    for j in neighbors:
        if j == row:
            continue
        place = len(variable) - left
        variable[place] = -1
        if left <= most or draw_below(row, j, left) < most:  # Selection sampling: every subset is as likely.
            if numbers[first_alike[j]] == 0:
                nodes[size] = j
                size += 1
                numbers[first_alike[j]] = size
            variable[place] = numbers[first_alike[j]] - 1
            copies[variable[place]] += 1
            most -= 1
        left -= 1
    for j in nodes[:size]:
        numbers[first_alike[j]] = 0
    nodes[size] = row
    return nodes[: size + 1], copies, variable


@kernel
def excess_of(has_kin: np.ndarray, nodes: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """`Products.excess`"""
    excess = np.zeros(len(nodes))
    for p in range(len(nodes) - 1):
        if copies[p] > 1 and has_kin[nodes[p]]:
            excess[p] = 1 - 1 / copies[p]
    return excess


@kernel
def share_out(c: np.ndarray, copies: np.ndarray, variable: np.ndarray, values: np.ndarray) -> None:
    """Start `values` with each neighbour's part of its variable."""
    for place in range(len(variable)):
        p = variable[place]
        values[place] = c[p] / copies[p] if p >= 0 else 0.0
