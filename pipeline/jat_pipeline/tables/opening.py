"""Opening a table by its content, whatever its file is called."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from jat_pipeline.sources.source import Reading
from jat_pipeline.tables.cells import among, is_text, plain
from jat_pipeline.tables.parquet import ParquetTable
from jat_pipeline.tables.table import Table
from jat_pipeline.tables.text import TextTable
from jat_pipeline.tables.text_file import starts_with


def open_table(path: Path, reading: Reading, named: Sequence[str | None] = ()) -> Table:
    """`named` are the columns that settings expect in it. Call `settle_header` next."""
    if path.is_dir() or starts_with(path, 4) == b"PAR1" or path.suffix.lower() in (".parquet", ".pq"):
        return ParquetTable(path)
    table = TextTable(path, reading.data.encoding, [name for name in named if name])
    if table.file.encoding in ("cp1252", "iso8859-1") and not reading.data.encoding:
        reading.note(f"{path.name} is not UTF-8 and was read as Latin-1; data.encoding changes that.")
    if table.layout and table.layout.titles:
        reading.note(f"{path.name}: skipped {len(table.layout.titles)} line(s) above the table.")
    return table


def settle_header(table: Table, reading: Reading, setting: str, ids: Table | pa.Array | None) -> None:
    """`ids` is where else the nodes are named: a first row that holds one of them is data."""

    def is_id(cells: list[str]) -> bool | None:
        if isinstance(ids, pa.Array):
            return bool(among(ids, cells).any())
        for other in filter(None, (ids, table)):
            for batch in other.batches(other.names):
                if any(among(plain(column), cells).any() for column in batch.columns if is_text(plain(column[:0]))):
                    return True
        return None if ids is None else False

    if isinstance(table, TextTable):
        table.settle_header(getattr(reading.data, setting), setting, is_id)
