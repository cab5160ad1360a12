"""What is known when lists are made: the links so far, any further edges, and the nodes' columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.sparse import csr_array, eye_array

from jat.links.sparse_rows import from_entries, lengths, scaled, with_values

COLUMNS = "node columns"


@dataclass(frozen=True)
class Relation:
    """One table's edges. The nodes of all kinds are numbered together, and each kind is a slice of them."""

    name: str
    num_nodes: int
    sources: slice
    targets: slice
    directed: bool
    ends: np.ndarray  # [2, edges]
    ages: np.ndarray | None = None  # In horizons.

    @property
    def joins_one_kind(self) -> bool:
        return self.sources == self.targets

    def summed(self, values: np.ndarray | float) -> csr_array:
        """Adds up a value of each edge by pair. An undirected edge counts both ways."""
        matrix = from_entries(self.ends[0], self.ends[1], values, (self.num_nodes, self.num_nodes))
        return matrix if self.directed else matrix + matrix.T

    @cached_property
    def weights(self) -> csr_array:
        """Without times every pair has the weight 1. With them, its recent and its repeated events count for more.

        An event that is one horizon old counts half, and the sum levels off, so that no habit drowns out the rest.
        """
        if self.ages is None:
            return with_values(self.summed(1.0), 1.0)
        faded = self.summed(1 / (1 + self.ages))
        weights = faded.data / (1 + faded.data)
        return with_values(faded, weights / np.sqrt(np.mean(weights**2) if len(weights) else 1))

    def recent(self, horizons: float) -> csr_array:
        """Counts each pair's events. One counts half after so many `horizons`, and a quarter after twice as many."""
        assert self.ages is not None
        return self.summed(0.5 ** np.minimum(self.ages / horizons, 60))

    def both_ways(self, loops: bool) -> csr_array:
        """The symmetric adjacency. With `loops`, two nodes of one kind overlap as soon as they are joined."""
        matrix = self.weights.maximum(self.weights.T) if self.directed else self.weights
        if loops and self.joins_one_kind:
            matrix = matrix + scaled(eye_array(self.num_nodes, format="csr"), rows=lengths(matrix) > 0)
            matrix.eliminate_zeros()
        return matrix


@dataclass(frozen=True)
class Description:
    """A way in which nodes can be alike. Its matrix has a row for each node."""

    title: str
    matrix: Callable[[], csr_array]
    describes_sources: bool = True
    describes_targets: bool = True
    is_further: bool = False  # It comes from a further table or from columns. Only the links' own are given a C.
    is_constant: bool = False  # It is the same whichever edges are held out.


@dataclass(frozen=True)
class Known:
    links: Relation
    further: Sequence[Relation] = ()
    columns: Callable[[], csr_array] | None = None  # As `jat.links.columns.as_marks` gives them.
    repeats: bool = False  # Whether a known pair may be recommended again.
    reciprocates: bool = False  # Whether a directed link may be recommended in return for a known one.

    @property
    def has_times(self) -> bool:
        return self.links.ages is not None

    @cached_property
    def descriptions(self) -> list[Description]:
        """The first is always that of the links, whose self-expression is the C of the paper's A = CA."""
        links = self.links
        found = [Description("links", partial(links.both_ways, loops=True))]
        if links.joins_one_kind and links.directed:
            found.append(Description("links out", lambda: links.weights, describes_targets=False))
            found.append(Description("links in", lambda: links.weights.T.tocsr(), describes_sources=False))
        for table in self.further:
            sides = [kind in (table.sources, table.targets) for kind in (links.sources, links.targets)]
            if any(sides):
                found.append(Description(table.name, partial(self._rows_of, table), sides[0], sides[1], True))
        if self.columns:
            found.append(Description(COLUMNS, self.marks, is_further=True, is_constant=True))
        return found

    def marks(self) -> csr_array:
        """Returns the marks of the sources' and the targets' columns, of which there must be some."""
        assert self.columns is not None
        return self._of_ends(self.columns())

    def runs_beside_links(self, table: Relation) -> bool:
        """Whether a further table joins the same kinds as the links do."""
        kinds = self.links.sources, self.links.targets
        return (table.sources, table.targets) in (kinds, kinds[::-1])

    def _rows_of(self, table: Relation) -> csr_array:
        # Held-out pairs are missing from such a table too, so its own pairs would seem never to become links.
        return self._of_ends(table.both_ways(loops=not self.runs_beside_links(table)))

    def _of_ends(self, matrix: csr_array) -> csr_array:
        """Empties the rows of the kinds that are at neither end of a link."""
        is_wanted = np.zeros(self.links.num_nodes, bool)
        is_wanted[self.links.sources] = True
        is_wanted[self.links.targets] = True
        matrix = scaled(matrix, rows=is_wanted).copy()
        matrix.eliminate_zeros()
        return matrix

    @cached_property
    def barred(self) -> csr_array:
        """The pairs that are never recommended."""
        links = self.links
        barred = eye_array(links.num_nodes, format="csr", dtype=np.float32)
        if self.repeats:
            return barred
        both_ways = links.joins_one_kind and not self.reciprocates
        return barred + (links.both_ways(loops=False) if both_ways else links.weights)

    @cached_property
    def exists(self) -> np.ndarray:
        """Marks the nodes that are known to be there. With times, a node is so only from its first edge on."""
        exists = np.full(self.links.num_nodes, not self.has_times)
        for table in (self.links, *(table for table in self.further if table.ages is not None)):
            exists[table.ends] = True
        return exists

    @cached_property
    def popularity(self) -> np.ndarray:
        """How many sources link to each node. With times, the recent ones count for more."""
        pairs = self.links.recent(1.0) if self.has_times else self.links.weights
        return with_values(pairs, np.minimum(pairs.data, 1)).sum(0)

    def most_popular(self, sources: np.ndarray, count: int) -> csr_array:
        """Gives each source the popularity of enough targets to leave `count` that are not barred."""
        order = self._by_popularity
        wanted = np.minimum(count + lengths(self.barred)[sources], len(order))
        rows = np.repeat(np.arange(len(sources)), wanted)
        targets = order[np.arange(len(rows)) - np.repeat(np.cumsum(wanted) - wanted, wanted)]
        return from_entries(rows, targets, self.popularity[targets], (len(sources), self.links.num_nodes))

    @cached_property
    def _by_popularity(self) -> np.ndarray:
        return np.argsort(-self.popularity, kind="stable")[: np.count_nonzero(self.popularity)]
