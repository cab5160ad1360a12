"""Opening a table by its content, whatever its file is called."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from jat_pipeline.errors import InputError
from jat_pipeline.tables.containers import container_at, section_of
from jat_pipeline.tables.containers.container import Section
from jat_pipeline.tables.context import Context
from jat_pipeline.tables.networkx_edges import is_networkx_edge_list, read_networkx_edges
from jat_pipeline.tables.parquet import ParquetTable, is_parquet
from jat_pipeline.tables.table import ArrowTable, InMemory, Table
from jat_pipeline.tables.text import TextTable
from jat_pipeline.tables.text_parts import as_one_table

Input = Path | InMemory | Section


def open_table(given: Input, context: Context, named: Sequence[str | None] = ()) -> Table:
    """`named` are the columns that settings expect in it. Call `settle_header` next."""
    if isinstance(given, InMemory):
        if not isinstance(given.content, pa.Table):
            raise InputError(f"{given} must be a table. Give a data frame or a path.")
        return ArrowTable(Path(given.name), context, given.content)
    expected = [name for name in named if name]
    if isinstance(given, Section):
        return given.container.open(given.table, context, expected)
    if container := container_at(given):
        return open_table(section_of(container), context, named)
    path = as_one_table(given, context.engine.scratch)
    if is_parquet(path):
        return ParquetTable(path, context)
    if is_networkx_edge_list(path):
        return read_networkx_edges(path, context)
    return TextTable(path, context, expected)
