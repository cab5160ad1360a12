"""All that ingest asks of the edges, wherever they are kept. The seen ones are no loops, and known to training."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from jat.graph.csr import DroppedEdges, Graph
from jat_pipeline.artifacts.edges import EdgeArrays, EdgeColumn
from jat_pipeline.encoders.encoder import Cells
from jat_pipeline.features.direction import Listed
from jat_pipeline.features.edge_columns import Tally
from jat_pipeline.sources.source import EdgeRows
from jat_pipeline.tables.table import Column

MOST_ROWS_TO_FIT = 200_000


class TableEdges(Protocol):
    """One table's. A column is one of `rows.columns`, and stands for all of the table's cells under that name."""

    rows: EdgeRows

    def __len__(self) -> int: ...

    def date(self, column: Column, cutoffs: tuple[str, str], decimal: str | None) -> bool:
        """Give each edge the period of its time. Returns whether any is in the training period."""

    def sample(self, column: Column) -> Column:
        """Of the seen edges, evenly spaced: at most `MOST_ROWS_TO_FIT`."""

    def read(self, fitted: EdgeColumn, cells: Cells) -> list[Tally]:
        """Keep the column's values."""

    def use(self, columns: list[EdgeColumn], turned: bool = False) -> None:
        """Settle the order of the columns that were read, and whether the ends change places."""

    def seen(self) -> Listed: ...

    def arrays(self, directed: bool) -> EdgeArrays:
        """Without loops and, unless `directed`, without the edges that repeat another the other way round."""


class EdgeList(Protocol):
    @property
    def tables(self) -> Sequence[TableEdges]: ...

    def earliest(self, of_nodes: np.ndarray) -> np.ndarray:
        """int8 [N]: the period of each node's first edge, where no edge is earlier than its ends."""

    def hide_later(self, of_nodes: np.ndarray) -> None:
        """From here on, training knows only the edges that, with both their ends, are of its period."""

    def topology(self, last_period: int | None = None) -> tuple[Graph, DroppedEdges]:
        """Of all tables together."""
