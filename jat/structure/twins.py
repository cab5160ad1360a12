"""Nodes whose rows of A can change places, so that one variable of a lasso stands for them all."""

from typing import NamedTuple

import numpy as np

from jat.graph.csr import Graph
from jat.runtime.compiled import helper, kernel
from jat.runtime.draws import draw

FEWEST_KIN = 8  # Merging fewer saves nothing.


class Twins(NamedTuple):
    """Twins have equal rows. The rows of kin differ only in their own columns. No node has both.

    In A, kin are the nodes with equal closed neighbourhoods. In A + I, they are those with equal open ones.
    """

    first_twin: np.ndarray  # [N]
    first_alike: np.ndarray  # [N]: the first of the node's twins or kin.
    has_kin: np.ndarray  # [N]


def find_twins(graph: Graph, self_loops: bool) -> Twins:
    open_twin, closed_twin = (_first_alike(graph, hashes) for hashes in _hashes(graph.indptr, graph.indices))
    twin, kin = (closed_twin, open_twin) if self_loops else (open_twin, closed_twin)
    # Which nodes are merged must not depend on one-way rows, nor on the empty rows that only those list.
    is_counted = graph.is_mutual & (graph.degrees() > 0)
    has_kin = np.bincount(kin, is_counted)[kin] >= FEWEST_KIN
    return Twins(twin, np.where(has_kin, kin, twin), has_kin)


def _first_alike(graph: Graph, hashes: np.ndarray) -> np.ndarray:
    _, first, group = np.unique(hashes, return_index=True, return_inverse=True)
    return _confirm(graph.indptr, graph.indices, first[group].astype(np.int32))


@helper
def _hash(node: int) -> np.int64:
    return (np.int64(draw(1, node)) << 32) | np.int64(draw(2, node))


@kernel
def _hashes(indptr: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """[2, N]: of the open and the closed neighbourhoods."""
    hashes = np.empty((2, len(indptr) - 1), np.int64)
    for i in range(len(indptr) - 1):
        total = np.int64(0)
        for entry in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            total += _hash(np.int64(indices[entry]))
        hashes[0, i], hashes[1, i] = total, total + _hash(i)
    return hashes


@kernel
def _confirm(indptr: np.ndarray, indices: np.ndarray, first: np.ndarray) -> np.ndarray:
    """Parts each node from `first` unless the two have the same neighbours, apart from each other."""
    for i in range(len(first)):
        other = first[i]
        if other == i:
            continue
        same, theirs = indptr[i + 1] - indptr[i] == indptr[other + 1] - indptr[other], indptr[other]
        for entry in range(indptr[i], indptr[i + 1]):
            if same and indices[entry] != other:
                theirs += indices[theirs] == i
                same = theirs < indptr[other + 1] and indices[theirs] == indices[entry]
                theirs += 1
        if not same:
            first[i] = i
    return first
