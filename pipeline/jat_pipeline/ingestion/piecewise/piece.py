"""Consecutive rows of an edge table, in the store."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from jat_pipeline.features.direction import Listing
from jat_pipeline.features.held_edges import Ends
from jat_pipeline.ingestion.piecewise.steps import Done, Part, across, arrays_of, gathered, table_of
from jat_pipeline.tables.table import Column, Table

_LEAST_BYTES, _MOST_BYTES, _PIECES_AT_LEAST = 2**15, 2**26, 8  # A task needs up to twenty times its piece.
_ENDS_A_PIECE = 1000


def piece_bytes(whole: int) -> int:
    return min(max(whole // _PIECES_AT_LEAST, _LEAST_BYTES), _MOST_BYTES)


@dataclass(frozen=True)
class Piece:
    nodes: Part  # At the two ends, as places within their kinds.
    dropped: Part  # The rows that name an unknown node.
    cells: tuple[Part, ...]  # Of each other column, with those rows.
    start: int  # Rows of the table before it.
    # These are added as they become known.
    kind_starts: tuple[int, int] = (0, 0)
    dates: Part | None = None
    of_nodes: Part | None = None
    values: tuple[Part, ...] = ()
    turned: bool = False

    def ends(self) -> Ends:
        first, second = (nodes + start for nodes, start in zip(self.nodes.arrays(), self.kind_starts, strict=True))
        dates = self.dates.arrays()[0] if self.dates else np.zeros(len(first), np.int8)
        return Ends(first, second, dates, self.of_nodes.arrays()[0] if self.of_nodes else None)

    def column(self, table: Table, name: str, number: int) -> Column:
        values = self.cells[number].table()[0].combine_chunks()
        kept = np.delete(np.arange(len(values)), self.dropped.arrays()[0])
        return Column(
            name, values if len(kept) == len(values) else values.take(kept), table, pa.array(self.start + kept)
        )

    def listing(self, ends: Ends) -> Listing:
        values = np.array([row for part in self.values for row in part.arrays()] or np.empty((0, len(ends.first))))
        whole = Listing(ends.first, ends.second, values)
        return whole.reversed() if self.turned else whole


def tables_of_ends(first: np.ndarray, second: np.ndarray) -> dict[str, pa.Table]:
    """What a piece stores of its ends. -1 is an unknown node."""
    is_kept = (first >= 0) & (second >= 0)
    ends = table_of(first[is_kept], second[is_kept])
    some = np.random.default_rng(0).choice(len(ends), min(len(ends), _ENDS_A_PIECE), replace=False)
    return {"ends": ends, "dropped": table_of(np.flatnonzero(~is_kept)), "some ends": ends.take(some)}


@dataclass(frozen=True)
class StoredRows:
    """All of a table's pieces."""

    pieces: list[Piece]
    count: int
    some_ends: list[np.ndarray]  # A sample of the sources, and of the targets.

    @classmethod
    def of(cls, made: Sequence[Done[int]], cells: Sequence[tuple[Part, ...]], starts: Sequence[int]) -> "StoredRows":
        """Each of `made` has `tables_of_ends`, and the number of its edges."""
        pieces = [
            Piece(each["ends"], each["dropped"], own, row) for each, own, row in zip(made, cells, starts, strict=True)
        ]
        return cls(pieces, sum(done.facts for done in made), arrays_of(gathered(across(made, "some ends"))[0]))
