"""Consecutive rows of an edge table, in the store."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from jat_pipeline.features.direction import Listing
from jat_pipeline.features.held_edges import Ends
from jat_pipeline.stages.piecewise.steps import Part
from jat_pipeline.tables.table import Column, Table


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
