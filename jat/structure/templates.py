"""Long rows of A that are nearly equal, as in a clique or a bipartite block, each as a template and a short difference.

    A_p = T_template[p] + added_p - removed_p

A clique of n then takes about n entries to read, not n^2. This is exact whichever rows are grouped.
"""

from typing import NamedTuple

import numpy as np

from jat.graph.csr import Graph
from jat.runtime.compiled import kernel, read_only
from jat.runtime.draws import draw

_LEAST_DEGREE = 32
_FEWEST_MEMBERS = 4
_LARGEST_DIFFERENCE = 0.3  # Of the row's own length.
_ROUNDS = 4  # A row that missed its group in one round may find it, or another, in the next.


class Templates(NamedTuple):
    """List k is `entries[starts[k]:starts[k + 1]]`. A group is its template's list, then two for each member."""

    template: np.ndarray  # [N]: the list of the node's template, or -1.
    added: np.ndarray  # [N]: the list of its added columns. That of the removed ones follows it.
    starts: np.ndarray
    entries: np.ndarray


def find_templates(matrix: Graph) -> Templates:
    template, added = np.full((2, matrix.num_nodes), -1, np.int32)
    votes, lists = np.zeros(matrix.num_nodes, np.int32), [np.empty(0, np.int32)]
    long_rows = np.flatnonzero((matrix.degrees() >= _LEAST_DEGREE) & matrix.is_mutual)
    for keys in _min_hashes(matrix.indptr, matrix.indices, long_rows):
        free = np.flatnonzero(template[long_rows] < 0)
        order = free[np.argsort(keys[free], kind="stable")]
        _, firsts, sizes = np.unique(keys[order], return_index=True, return_counts=True)
        for first, size in zip(firsts[sizes >= _FEWEST_MEMBERS], sizes[sizes >= _FEWEST_MEMBERS], strict=True):
            group = long_rows[order[first : first + size]]
            columns, close = _majority(matrix.indptr, matrix.indices, group, votes)
            if len(members := group[close]) >= _FEWEST_MEMBERS:
                template[members], added[members] = len(lists), len(lists) + 1 + 2 * np.arange(len(members))
                lists.append(columns)
                for member in members:
                    row = matrix.indices[matrix.indptr[member] : matrix.indptr[member + 1]]
                    lists += np.setdiff1d(row, columns, True), np.setdiff1d(columns, row, True)
    return Templates(template, added, np.cumsum([0, *map(len, lists)]), read_only(np.concatenate(lists)))


@kernel
def _min_hashes(indptr: np.ndarray, indices: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """[_ROUNDS, nodes]. Two rows with a Jaccard similarity of J have the same key with probability J^2."""
    keys = np.zeros((_ROUNDS, len(nodes)), np.int64)
    for place, node in enumerate(nodes):
        for key in range(2 * _ROUNDS):
            least, salt = np.uint32(2**32 - 1), np.int64(draw(0, key))
            for entry in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
                least = min(least, draw(salt, np.int64(indices[entry])))
            keys[key // 2, place] = (keys[key // 2, place] << 32) | np.int64(least)
    return keys


@kernel
def _majority(
    indptr: np.ndarray, indices: np.ndarray, group: np.ndarray, votes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(the columns that most of the group's rows have, which rows are close to those). Leaves `votes` zero."""
    needed, entries = len(group) // 2 + 1, 0
    for node in group:
        entries += indptr[node + 1] - indptr[node]
    columns, width = np.empty(entries // needed + 1, np.int32), 0
    for node in group:
        for column in indices[indptr[node] : indptr[node + 1]]:
            votes[column] += 1
            columns[width] = column
            width += votes[column] == needed
    close = np.empty(len(group), np.bool_)
    for place, node in enumerate(group):
        degree, common = indptr[node + 1] - indptr[node], 0
        for column in indices[indptr[node] : indptr[node + 1]]:
            common += votes[column] >= needed
        close[place] = degree + width - 2 * common <= _LARGEST_DIFFERENCE * degree
    for node in group:
        for column in indices[indptr[node] : indptr[node + 1]]:
            votes[column] = 0
    return columns[:width].copy(), close
