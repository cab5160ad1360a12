"""Guessing an edge's label from the labels that nodes like one of its ends gave to the other end.

This is neighbourhood collaborative filtering. A label is modelled as the mean, plus a bias of each end, plus a
residual, and an edge's residual is estimated by weighted means of the known residuals at its target.
"""

from typing import NamedTuple

import numpy as np

from jat.runtime.compiled import kernel, read_only

MOST_EDGES_A_NODE = 300  # Of a hub's edges, a fixed choice of so many is read.
_PRIOR_EDGES = 3.0  # Each bias is drawn towards zero as if by so many edges of the mean label.
_ROUNDS = 5


class Guesses(NamedTuple):
    """Each has a number for each pair that was asked about. The last three are residuals at the pair's target."""

    source_bias: np.ndarray
    common_neighbours: np.ndarray
    of_neighbours: np.ndarray  # The mean of those from the source's neighbours.
    of_similar: np.ndarray  # Weighted by the squared cosine of each sender's targets with the source's.
    of_agreeing: np.ndarray  # Weighted by how far each sender's residuals agree with the source's.


def guess_labels(ends: np.ndarray, labels: np.ndarray, pairs: np.ndarray, num_nodes: int) -> Guesses:
    """Edge e runs from `ends[0, e]` to `ends[1, e]`, and its label is NaN if it is hidden. `pairs` is [2, P].

    Turn both `ends` and `pairs` round for the guesses from nodes like the target.
    """
    is_known = ~np.isnan(labels)
    centred = labels - (labels[is_known].mean() if is_known.any() else 0.0)
    biases = _biases(ends[:, is_known], centred[is_known], num_nodes)
    residuals = centred - biases[0, ends[0]] - biases[1, ends[1]]
    outgoing = _lists(ends[0], ends[1], residuals, num_nodes)
    incoming = _lists(ends[1], ends[0], residuals, num_nodes)
    order = np.argsort(pairs[0], kind="stable")
    found = np.empty((4, len(order)))
    found[:, order] = _weighted_residuals(*outgoing[:-1], *incoming, read_only(pairs[:, order], np.int64))
    return Guesses(biases[0, pairs[0]], *found)


def _biases(ends: np.ndarray, centred: np.ndarray, num_nodes: int) -> np.ndarray:
    """Returns each node's bias as a source and as a target, by alternating ridge regressions."""
    biases = np.zeros((2, num_nodes))
    for end in (1, 0) * _ROUNDS:
        unexplained = centred - biases[1 - end, ends[1 - end]]
        counts = np.bincount(ends[end], minlength=num_nodes)
        biases[end] = np.bincount(ends[end], unexplained, num_nodes) / (counts + _PRIOR_EDGES)
    return biases


def _lists(owners: np.ndarray, others: np.ndarray, residuals: np.ndarray, num_nodes: int) -> list[np.ndarray]:
    """Returns compressed rows: their pointers, the other ends, the residuals or 0, and marks of the known ones."""
    scrambled = (others.astype(np.int64) + owners) * 2654435761 % 2**32
    order = np.lexsort((scrambled, owners))
    indptr = np.searchsorted(owners[order], np.arange(num_nodes + 1))
    kept = order[np.arange(len(order)) - indptr[owners[order]] < MOST_EDGES_A_NODE]
    indptr = np.searchsorted(owners[kept], np.arange(num_nodes + 1))
    parts = indptr, others[kept].astype(np.int64), np.nan_to_num(residuals[kept]), ~np.isnan(residuals[kept])
    return [read_only(part) for part in parts]


@kernel
def _weighted_residuals(
    out_ptr: np.ndarray,
    targets: np.ndarray,
    out_residuals: np.ndarray,
    in_ptr: np.ndarray,
    senders: np.ndarray,
    in_residuals: np.ndarray,
    in_known: np.ndarray,
    pairs: np.ndarray,
) -> np.ndarray:
    """The pairs of one source follow each other, so that its likeness to each sender is worked out once."""
    found = np.zeros((4, pairs.shape[1]))
    # A node's entries count only while it is marked with the present source, so nothing needs clearing.
    neighbour_of = np.full(len(out_ptr), -1)
    compared_with = np.full(len(out_ptr), -1)
    overlap = np.zeros(len(out_ptr))
    agreement = np.zeros(len(out_ptr))
    for pair in range(pairs.shape[1]):
        source = pairs[0, pair]
        target = pairs[1, pair]
        if pair == 0 or source != pairs[0, pair - 1]:
            for entry in range(in_ptr[source], in_ptr[source + 1]):
                neighbour_of[senders[entry]] = source
            for own in range(out_ptr[source], out_ptr[source + 1]):
                shared = targets[own]
                neighbour_of[shared] = source
                weight = out_residuals[own] / np.sqrt(in_ptr[shared + 1] - in_ptr[shared] + _PRIOR_EDGES)
                for entry in range(in_ptr[shared], in_ptr[shared + 1]):
                    sender = senders[entry]
                    if compared_with[sender] != source:
                        compared_with[sender] = source
                        overlap[sender] = 0.0
                        agreement[sender] = 0.0
                    overlap[sender] += 1.0
                    agreement[sender] += weight * in_residuals[entry]
        own_size = out_ptr[source + 1] - out_ptr[source] + _PRIOR_EDGES
        neighbours = 1.0
        likeness = 0.01
        for entry in range(in_ptr[target], in_ptr[target + 1]):
            sender = senders[entry]
            if neighbour_of[sender] == source:
                found[0, pair] += 1.0
                found[1, pair] += in_residuals[entry]
                neighbours += in_known[entry]
            if in_known[entry] and sender != source and compared_with[sender] == source:
                sizes = own_size * (out_ptr[sender + 1] - out_ptr[sender] + _PRIOR_EDGES)
                found[2, pair] += overlap[sender] ** 2 / sizes * in_residuals[entry]
                likeness += overlap[sender] ** 2 / sizes
                found[3, pair] += agreement[sender] / np.sqrt(sizes) * in_residuals[entry]
        found[1, pair] /= neighbours
        found[2, pair] /= likeness
        found[3, pair] /= np.sqrt(in_ptr[target + 1] - in_ptr[target] + _PRIOR_EDGES)
    return found
