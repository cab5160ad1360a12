"""`predictions/`."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from jat_pipeline.artifacts.artifact import Stored

METRICS = "_metrics.json"


def part_name(number: int, hidden: bool) -> str:
    """Beside a CSV file the parts are `hidden`, so that the folder shows one thing to open."""
    return f"{'_' * hidden}part-{number:05d}.parquet"


class StoredPredictions(Stored):
    stage = "predictions"

    def parts(self) -> Iterator[Path]:
        return (self.file(name) for name in self.manifest.files if name.lstrip("_").startswith("part-"))

    def table(self, columns: list[str] | None = None) -> pa.Table:
        """One row for each node, in the graph's order."""
        return pa.concat_tables(pq.ParquetFile(part).read(columns) for part in self.parts())
