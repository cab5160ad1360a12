"""Tasks that read one piece of an edge column."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from jat.tasks.splits import TRAIN
from jat_pipeline.artifacts.edges import EdgeColumn
from jat_pipeline.encoders.encoder import Cells
from jat_pipeline.features.edge_columns import Tally, read_column
from jat_pipeline.ingestion.piecewise.outline import Outline, Styles
from jat_pipeline.ingestion.piecewise.piece import Piece
from jat_pipeline.ingestion.piecewise.steps import Made, Part, table_of
from jat_pipeline.tables.table import Column
from jat_pipeline.tables.times import periods


@dataclass(frozen=True)
class Found:
    """What reading a piece showed."""

    styles: Styles
    tally: Tally | None = None
    has_training_edges: bool = False


@dataclass(frozen=True)
class StoredColumn:
    table: Outline
    name: str
    number: int  # Among each piece's cells.
    telling: Part

    def sample(self, piece: Piece, skip: int, spacing: int) -> Made[None]:
        """Of the piece's seen edges."""
        rows = np.flatnonzero(piece.ends().seen)[skip::spacing]
        column = piece.column(self.table, self.name, self.number).reordered(pa.array(rows))
        return {0: table_of(column.values, column.rows)}, None

    def date(self, piece: Piece, cutoffs: tuple[str, str], decimal: str | None) -> Made[Found]:
        column, skip = self._after_telling_cells(piece)
        dates = periods(column, cutoffs, decimal)[skip:]
        return {0: table_of(dates)}, Found(self.table.styles(), has_training_edges=bool((dates == TRAIN).any()))

    def read(self, piece: Piece, fitted: EdgeColumn, decimal: str | None, categorical: bool) -> Made[Found]:
        column, skip = self._after_telling_cells(piece)
        values, tally = read_column(fitted, Cells(column, decimal, categorical), skip)
        return {0: table_of(*np.ascontiguousarray(values))}, Found(self.table.styles(), tally)

    def _after_telling_cells(self, piece: Piece) -> tuple[Column, int]:
        """(those cells and then the piece's, how many the former are)"""
        own, telling = piece.column(self.table, self.name, self.number), self.telling.table()
        values, rows = pa.concat_tables([telling, table_of(own.values, own.rows)]).columns
        return Column(self.name, values.combine_chunks(), self.table, rows.combine_chunks()), len(telling)
