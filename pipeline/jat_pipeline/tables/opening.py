"""Opening a table by its content, whatever its file is called."""

from collections.abc import Sequence
from pathlib import Path

from jat_pipeline.tables.networkx_edges import NetworkxEdges
from jat_pipeline.tables.parquet import ParquetTable
from jat_pipeline.tables.reading import Reading
from jat_pipeline.tables.table import Table
from jat_pipeline.tables.text import TextTable

TABLE_FORMATS: list[type[Table]] = [ParquetTable, NetworkxEdges, TextTable]


def open_table(path: Path, reading: Reading, named: Sequence[str | None] = ()) -> Table:
    """`named` are the columns that settings expect in it. Call `settle_header` next."""
    kind = next(kind for kind in TABLE_FORMATS if kind.accepts(path))
    return kind(path, reading, [name for name in named if name])
