"""Arrays as a table's columns, so that they meet the same checks and encoders."""

from collections.abc import Iterator, Sequence
from pathlib import Path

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
