"""Arrays and records as a table's columns, so that they meet the same checks and encoders."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from jat_pipeline.runtime.arrow import as_column
from jat_pipeline.tables.reading import Reading
from jat_pipeline.tables.table import BATCH_ROWS, Table


class ArrayTable(Table):
    """Each array is [rows] or [rows, width]."""

    def __init__(self, path: Path, reading: Reading, arrays: dict[str, np.ndarray]) -> None:
        super().__init__(path, reading)
        self.names = list(arrays)
        flat = (array[:, 0] if array.shape[1:] == (1,) else array for array in arrays.values())
        self._table = pa.table([as_column(a.astype(float) if a.dtype.kind == "f" else a) for a in flat], self.names)

    def batches(self, names: Sequence[str], rows: int = BATCH_ROWS) -> Iterator[pa.Table]:
        yield self._table.select(list(names))


class AttributeTable(Table):
    """Records that may each lack some keys. `describe` names a row in a message."""

    def __init__(
        self, path: Path, reading: Reading, records: Sequence[dict[str, Any]], describe: Callable[[int], str]
    ) -> None:
        super().__init__(path, reading)
        self.names, self._describe = list(dict.fromkeys(chain.from_iterable(records))), describe
        self._table = pa.table({name: _column_of([record.get(name) for record in records]) for name in self.names})

    def batches(self, names: Sequence[str], rows: int = BATCH_ROWS) -> Iterator[pa.Table]:
        yield self._table.select(list(names))

    def where(self, row: int) -> str:
        return f"{self.path}, {self._describe(row)}"


def _column_of(cells: list[Any]) -> pa.Array:
    """Cells of several types become text, as they would in a CSV file."""
    cells = [None if cell == "" else cell for cell in cells]
    if any(isinstance(cell, list) for cell in cells):
        cells = [cell if cell is None or isinstance(cell, list | tuple) else [cell] for cell in cells]
    try:
        return pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return pa.array([None if cell is None or cell != cell else str(cell) for cell in cells])
