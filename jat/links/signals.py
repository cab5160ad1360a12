"""The signals that speak for a link. Each is a product of two sparse matrices, so it is zero for nearly all pairs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from jat.links.known import Description, Known
from jat.links.likeness import discounted
from jat.links.sparse_rows import heaviest, lengths, scaled, with_values

C = "(C)"  # The brackets keep these two groups apart from those that are named after a table.
EDGES = "(edges)"
# These bound the work of a source, however large the hubs are.
_MOST_LEFT = 500
_MOST_RIGHT = 1000
_NEAREST = 50  # Of a node's likes, so many count by their cosines.


class Alike(NamedTuple):
    """What the solver found for one description, with a row for each node."""

    c: csr_array
    cosines: csr_array


@dataclass(frozen=True)
class Signal:
    """A source's row of `left` says which rows of `right` speak for it. Without `left`, its own row does."""

    group: str  # `C`, `EDGES`, or the title of a further description. A mix uses all of a group's signals or none.
    reason: str  # In words. The nodes whose rows added most follow it.
    left: csr_array | None
    right: csr_array

    def scores(self, sources: np.ndarray) -> csr_array:
        return self.right[sources] if self.left is None else self.left[sources] @ self.right

    def costs(self) -> np.ndarray:
        """Returns, for each node as a source, how many terms its scores have."""
        return lengths(self.right) if self.left is None else with_values(self.left, 1.0) @ lengths(self.right)


def signals_of(known: Known, alikes: list[Alike]) -> list[Signal]:
    """They come in the order in which they are tried as reasons. `alikes` follow the descriptions."""
    links = known.links
    matrix = links.both_ways(loops=True) if links.joins_one_kind and not links.directed else links.weights
    own = heaviest(matrix, _MOST_LEFT)  # A source's own links,
    rarest = heaviest(discounted(matrix), _MOST_LEFT)  # the same with less weight on the hubs,
    theirs = heaviest(discounted(matrix), _MOST_RIGHT)  # and the links of the sources that are like it.

    signals = list(_of_the_pair(known))
    described = list(zip(known.descriptions, alikes, strict=True))
    for description, (c, _) in described:
        if description.is_further:
            continue
        if description.describes_targets:
            expressed = heaviest(_rows(c, links.targets).T.tocsr(), _MOST_RIGHT)
            signals.append(Signal(C, "because of ", own, expressed))
            if known.has_times:
                signals.append(Signal(C, "because of ", heaviest(_of_late(known), _MOST_LEFT), expressed))
        if description.describes_sources:
            signals.append(Signal(C, "similar nodes link to it: ", c, theirs))
    if links.joins_one_kind:
        adjacency = links.both_ways(loops=False)
        shares = heaviest(scaled(adjacency, columns=1 / np.maximum(lengths(adjacency), 1)), _MOST_LEFT)
        signals.append(Signal(EDGES, "both are linked with ", shares, heaviest(adjacency, _MOST_RIGHT)))
    for description, (_, cosines) in described:
        signals += _by_cosines(known, description, cosines, rarest, theirs)
    return signals


def _of_late(known: Known) -> csr_array:
    """Returns the links with weights that fade much faster than the usual ones."""
    recent = known.links.recent(1.0)
    return with_values(recent, np.minimum(recent.data, 1))


def _of_the_pair(known: Known) -> Iterator[Signal]:
    """Yields the signals of what has already passed between the two ends."""
    links = known.links
    if known.repeats:
        for pairs in (links.summed(1.0), links.recent(3.0), links.recent(0.5)):
            yield Signal(EDGES, "linked before", None, pairs)
    if known.reciprocates:
        returned = [links.weights, _of_late(known)] if known.has_times else [links.weights]
        for pairs in returned:
            yield Signal(EDGES, "in return for its link", None, pairs.T.tocsr())
    for table in known.further:
        if table.ages is not None and known.runs_beside_links(table):
            recent = table.recent(1.0)
            yield Signal(table.name, f"linked in {table.name}", None, recent.maximum(recent.T))


def _by_cosines(
    known: Known, description: Description, cosines: csr_array, own: csr_array, theirs: csr_array
) -> Iterator[Signal]:
    """Yields the signals of nearest neighbours, which need no C."""
    group = description.title if description.is_further else EDGES
    by = f"by {description.title}"
    nearest = cosines if description.is_further else heaviest(cosines, _NEAREST)
    nearest = with_values(nearest, nearest.data**2)
    if description.is_further:  # A node without links is seldom among the likes of one with links, but has likes.
        nearest = heaviest(nearest.maximum(nearest.T), _MOST_LEFT)
    if description.is_further and known.links.joins_one_kind:
        yield Signal(group, f"similar {by}", None, nearest)
    if description.describes_targets:
        yield Signal(group, f"similar {by} to ", own, nearest)
    if description.describes_sources:
        yield Signal(group, f"nodes that are similar {by} link to it: ", nearest, theirs)


def _rows(matrix: csr_array, rows: slice) -> csr_array:
    """Empties all other rows, and copies nothing."""
    first, last = matrix.indptr[[rows.start, rows.stop]]
    indptr = np.clip(matrix.indptr, first, last) - first
    return csr_array((matrix.data[first:last], matrix.indices[first:last], indptr), matrix.shape)
