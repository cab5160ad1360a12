"""The edges in this process's memory."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from jat.graph.csr import DroppedEdges, Graph
from jat.tasks.splits import TEST, TRAIN
from jat_pipeline.artifacts.edges import EdgeArrays, EdgeColumn
from jat_pipeline.encoders.encoder import Cells
from jat_pipeline.features.direction import Listing
from jat_pipeline.features.edge_columns import Tally, read_column
from jat_pipeline.features.edge_list import MOST_ROWS_TO_FIT
from jat_pipeline.settings.schema import Data
from jat_pipeline.sources.source import EdgeRows, Source
from jat_pipeline.tables.table import Column
from jat_pipeline.tables.times import periods


@dataclass
class Ends:
    first: np.ndarray
    second: np.ndarray
    dates: np.ndarray  # int8: the period of each edge's own time, or the first.
    of_nodes: np.ndarray | None = None  # The nodes' periods, when training is inductive.

    def of(self, rows: slice) -> "Ends":
        return Ends(self.first[rows], self.second[rows], self.dates[rows], self.of_nodes)

    def arrivals(self, of_nodes: np.ndarray) -> np.ndarray:
        return np.maximum(self.dates, np.maximum(of_nodes[self.first], of_nodes[self.second]))

    @cached_property
    def periods(self) -> np.ndarray | None:
        return None if self.of_nodes is None else self.arrivals(self.of_nodes)

    @property
    def seen(self) -> np.ndarray:
        no_loop = self.first != self.second
        return no_loop if self.periods is None else no_loop & (self.periods == TRAIN)

    def earliest(self, of_nodes: np.ndarray) -> np.ndarray:
        earliest, arrivals = np.full(len(of_nodes), TEST, np.int8), self.arrivals(of_nodes)
        for ends in (self.first, self.second):
            np.minimum.at(earliest, ends, arrivals)
        return earliest


class HeldEdges:
    def __init__(self, source: Source, data: Data) -> None:
        self._ends, self._nodes = (
            Ends(source.first, source.second, np.zeros(len(source.first), np.int8)),
            len(source.ids),
        )
        self.tables = [HeldTable(rows, self._ends.of(rows.rows)) for rows in source.listed_edges(data)]

    def earliest(self, of_nodes: np.ndarray) -> np.ndarray:
        return self._ends.earliest(of_nodes)

    def hide_later(self, of_nodes: np.ndarray) -> None:
        for ends in (self._ends, *(table.ends for table in self.tables)):
            ends.of_nodes = of_nodes

    def topology(self, last_period: int | None = None) -> tuple[Graph, DroppedEdges]:
        ends = self._ends
        known = slice(None) if last_period is None or ends.periods is None else ends.periods <= last_period
        return Graph.from_edges(ends.first[known], ends.second[known], self._nodes)


class HeldTable:
    def __init__(self, rows: EdgeRows, ends: Ends) -> None:
        self.rows, self.ends = rows, ends
        self._read: dict[str, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self.ends.first)

    def date(self, column: Column, cutoffs: tuple[str, str], decimal: str | None) -> bool:
        self.ends.dates[:] = periods(column, cutoffs, decimal)
        return bool((self.ends.dates == TRAIN).any())

    def sample(self, column: Column) -> Column:
        rows = np.flatnonzero(self.ends.seen)
        return column.reordered(pa.array(rows[:: 1 + len(rows) // MOST_ROWS_TO_FIT]))

    def read(self, fitted: EdgeColumn, cells: Cells) -> list[Tally]:
        self._read[fitted.column], tally = read_column(fitted, cells)
        return [tally]

    def use(self, columns: list[EdgeColumn], turned: bool = False) -> None:
        values, start = np.empty((sum(column.width for column in columns), len(self))), 0
        for column in columns:  # Each is freed as it is copied.
            values[start : (start := start + column.width)] = self._read.pop(column.column)
        whole = Listing(self.ends.first, self.ends.second, values)
        self._whole = whole.reversed() if turned else whole

    def seen(self) -> Listing:
        return self._whole.of(self.ends.seen)

    def arrays(self, directed: bool) -> EdgeArrays:
        kept, of_edges = self._whole.first != self._whole.second, self.ends.periods
        if not directed:
            kept &= ~self._whole.mirror_copies_by_period(of_edges)
        listing = self._whole.of(kept)
        ends = np.stack([listing.first, listing.second], dtype=np.int32, casting="same_kind")
        return EdgeArrays(ends, listing.values, None if of_edges is None else of_edges[kept])
