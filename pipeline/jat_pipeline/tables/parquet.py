"""Parquet files and folders of them."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset as ds

from jat_pipeline.errors import InputError, refusing
from jat_pipeline.tables.reading import Reading
from jat_pipeline.tables.table import BATCH_ROWS, Table, gathered, starts_with


def parts_of(path: Path) -> list[Path]:
    """A table's files. Names that start with `_` or `.` are other tools' notes."""
    if not path.is_dir():
        return [path]
    files = (file for file in path.rglob("*") if file.is_file())
    return sorted(file for file in files if not any(part[0] in "_." for part in file.relative_to(path).parts))


class ParquetTable(Table):
    @classmethod
    def accepts(cls, path: Path) -> bool:
        return path.is_dir() or starts_with(path, 4) == b"PAR1" or path.suffix.lower() in (".parquet", ".pq")

    def __init__(self, path: Path, reading: Reading, named: Sequence[str] = ()) -> None:
        super().__init__(path, reading, named)
        files = [str(file) for file in parts_of(path)]
        if not files:
            raise InputError(f"{path} is a folder with no Parquet files, nor any other layout that jat reads.")
        options = {"partitioning": "hive", "partition_base_dir": str(path)} if path.is_dir() else {}
        with self._reporting_damage():
            dataset = ds.dataset(files, format="parquet", **options)
            # By default the first part's columns and types would stand for all.
            schemas = [dataset.schema, *(part.physical_schema for part in dataset.get_fragments())]
            schema = pa.unify_schemas(schemas, promote_options="permissive")
            self._dataset = ds.dataset(files, schema, format="parquet", **options)
        self.names = schema.names

    def batches(self, names: Sequence[str], rows: int = BATCH_ROWS) -> Iterator[pa.Table]:
        with self._reporting_damage():
            batches = self._dataset.to_batches(list(names), batch_size=rows, batch_readahead=1, fragment_readahead=1)
            yield from gathered(batches, rows)

    def _reporting_damage(self) -> AbstractContextManager[None]:
        fix = "If it is truncated or damaged, export it again; a folder must hold only parts with the same columns."
        return refusing(f"{self.path} cannot be read as Parquet", fix, pa.ArrowException, OSError)
