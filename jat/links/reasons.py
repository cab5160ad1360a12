"""Why a candidate is on a list: the first signal that speaks for it, and the nodes that add most to that signal."""

from typing import NamedTuple

import numpy as np

from jat.links.signals import Signal
from jat.links.sparse_rows import Parts, parts_of, values_at
from jat.runtime.compiled import kernel, read_only

NAMED = 3
POPULAR = "popular"


class Reasons(NamedTuple):
    openings: list[str]  # As `Signal.reason`.
    chosen: np.ndarray  # [sources, length] indices into `openings`.
    nodes: np.ndarray  # [sources, length, NAMED], the strongest first, and then -1.


def reasons_for(signals: list[Signal], sources: np.ndarray, candidates: np.ndarray) -> Reasons:
    """A candidate that no signal speaks for came by its popularity."""
    chosen = np.full(candidates.shape, len(signals))
    nodes = np.full((*candidates.shape, NAMED), -1, np.int32)
    for number, signal in enumerate(signals):
        is_open = (chosen == len(signals)) & (candidates >= 0)
        rows = np.flatnonzero(is_open.any(1))
        asked = np.where(is_open[rows], candidates[rows], -1)
        found = np.full((*asked.shape, NAMED), -1, np.int32)
        if signal.left is None:
            speaks = values_at(signal.scores(sources[rows]), asked) > 0
        else:
            arguments = read_only(sources[rows], np.int64), read_only(asked, np.int32)
            _largest_terms(parts_of(signal.left), parts_of(signal.right), *arguments, found)
            speaks = found[:, :, 0] >= 0
        chosen[rows] = np.where(speaks, number, chosen[rows])
        nodes[rows] = np.where(speaks[:, :, None], found, nodes[rows])
    return Reasons([*(signal.reason for signal in signals), POPULAR], chosen, nodes)


@kernel
def _largest_terms(left: Parts, right: Parts, sources: np.ndarray, asked: np.ndarray, found: np.ndarray) -> None:
    """Finds the j with the largest positive left[source, j] * right[j, candidate], other than the pair's own ends."""
    left_indptr, left_indices, left_data = left
    right_indptr, right_indices, right_data = right
    slot_of = np.full(len(right_indptr), -1, np.int32)  # Its spare last entry takes the candidate -1.
    for row, source in enumerate(sources):
        terms = np.zeros((asked.shape[1], NAMED), np.float32)
        for slot in range(asked.shape[1]):
            slot_of[asked[row, slot]] = slot
        for entry in range(left_indptr[source], left_indptr[source + 1]):
            node = left_indices[entry]
            for other in range(right_indptr[node], right_indptr[node + 1]):
                slot = slot_of[right_indices[other]]
                if slot < 0 or node == source or node == right_indices[other]:
                    continue
                term = left_data[entry] * right_data[other]
                place = NAMED
                while place and term > terms[slot, place - 1]:
                    place -= 1
                    if place + 1 < NAMED:
                        terms[slot, place + 1] = terms[slot, place]
                        found[row, slot, place + 1] = found[row, slot, place]
                if place < NAMED:
                    terms[slot, place] = term
                    found[row, slot, place] = node
        for slot in range(asked.shape[1]):
            slot_of[asked[row, slot]] = -1
