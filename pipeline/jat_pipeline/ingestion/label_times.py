"""Finding the column of moments in a table of labels, and the cases that its rows make."""

from collections.abc import Container

import numpy as np
import pyarrow.compute as pc

from jat_pipeline.errors import InputError, listed
from jat_pipeline.ingestion.keyed import JsonTable, Keyed
from jat_pipeline.ingestion.typed_columns import Times
from jat_pipeline.tables.inference import holds_times
from jat_pipeline.tables.table import Column


def time_columns(keyed: Keyed, taken: Container[str | None]) -> list[Column]:
    """The column that `data.label_time_column` names, or else all that hold times and are not `taken`."""
    table = keyed.table
    context = table.context
    wanted = context.data.label_time_column
    if isinstance(table, JsonTable) or (wanted and wanted.lower() == "none" and table.lookup(wanted) is None):
        return []
    if wanted and (table.lookup(wanted) or "label_time_column" not in context.optional):
        return [table.columns[table.find(wanted, "label_time_column")]]
    others = [column for name, column in table.columns.items() if name != keyed.id_column]
    return [column for column in others if len(others) > 1 and column.name not in taken and holds_times(column)]


def has_repeats(keyed: Keyed, column: Column) -> bool:
    """Whether any node has rows at different times."""
    cells = pc.dictionary_encode(column.values, null_encoding="encode").indices.to_numpy()
    kept = keyed.nodes >= 0
    last = np.zeros(keyed.nodes.max(initial=0) + 1, cells.dtype)
    last[keyed.nodes[kept]] = cells[kept]
    return bool((last[keyed.nodes[kept]] != cells[kept]).any())


def read_moments(columns: list[Column]) -> Times:
    if len(columns) > 1:
        raise InputError(
            f"{columns[0].table.path}: {listed(column.name for column in columns)} could each say when a label was to "
            "be predicted. Set data.label_time_column to that one, or to none."
        )
    return Times.read(columns[0])


def cases_of_rows(keyed: Keyed, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns each row's case or -1, and each case's first row. A case is a node at a moment."""
    kept = np.flatnonzero(keyed.nodes >= 0)
    ranks = np.unique(moments[kept], return_inverse=True)[1]
    _, firsts, cases = np.unique(ranks << 32 | keyed.nodes[kept], return_index=True, return_inverse=True)
    of_rows = np.full(len(moments), -1)
    of_rows[kept] = cases
    return of_rows, kept[firsts]
