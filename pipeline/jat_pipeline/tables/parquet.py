"""Parquet files and folders of them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from jat_pipeline.errors import InputError, refusing
from jat_pipeline.tables.parquet_types import Conversion, conversion_for
from jat_pipeline.tables.reading import Reading
from jat_pipeline.tables.table import BATCH_ROWS, Corner, Table, gathered, starts_with

_CELLS_IN_A_CORNER = 100_000


def parts_of(path: Path) -> list[Path]:
    """A table's files, without other tools' notes."""
    if not path.is_dir():
        return [path]
    files = (file for file in path.rglob("*") if file.is_file())
    return sorted(file for file in files if not any(map(_is_note, file.relative_to(path).parts)))


def _is_note(name: str) -> bool:
    """As in Spark, `_day=1` is a partition. Hadoop marks a folder on S3 with a file `NAME_$folder$`."""
    return name[0] == "." or (name[0] == "_" and "=" not in name) or name.endswith("_$folder$")


def _check_names(file: str) -> None:
    for name, count in Counter(pq.read_schema(file).names).most_common(1):
        if count > 1:
            raise InputError(f"{file} has {count} columns called {name!r}. Rename or drop all but one.")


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
            _check_names(files[0])
            dataset = ds.dataset(files, format="parquet", **options)
            # By default the first part's columns and types would stand for all.
            schemas = [dataset.schema, *(part.physical_schema for part in dataset.get_fragments())]
            schema = pa.unify_schemas(schemas, promote_options="permissive")
            self._dataset = ds.dataset(files, schema, format="parquet", **options)
        self.names = schema.names
        self._conversions: dict[str, Conversion | None] = {}

    def batches(self, names: Sequence[str], rows: int = BATCH_ROWS) -> Iterator[pa.Table]:
        with self._reporting_damage():
            yield from gathered(map(self._converted, self._scan(list(names), rows)), rows)

    def _scan(self, names: list[str], rows: int = BATCH_ROWS) -> Iterator[pa.RecordBatch]:
        """A row group at a time, since a scan of the whole reads a gigabyte or more ahead of a slow consumer."""
        for part in self._dataset.get_fragments():
            for group in part.split_by_row_group():
                yield from group.to_batches(self._dataset.schema, names, batch_size=rows, batch_readahead=1)

    def corner(self) -> Corner:
        with self._reporting_damage():
            first = self._dataset.head(max(3, min(2000, _CELLS_IN_A_CORNER // max(len(self.names), 1))))
            columns = [["" if cell is None else str(cell) for cell in column.to_pylist()] for column in first.columns]
            return Corner([self.names, *map(list, zip(*columns, strict=True))], 1 + self._dataset.count_rows())

    def _converted(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        for place, field in enumerate(batch.schema):
            if field.name not in self._conversions:
                self._conversions[field.name] = conversion_for(field.type, self._chunks(field.name))
            if convert := self._conversions[field.name]:
                batch = batch.set_column(place, field.name, convert(batch[place]))
        return batch

    def _chunks(self, name: str) -> Iterator[pa.Array]:
        yield from (batch[0] for batch in self._scan([name]))

    def _reporting_damage(self) -> AbstractContextManager[None]:
        fix = "If it is truncated or damaged, export it again; a folder must hold only parts with the same columns."
        return refusing(f"{self.path} cannot be read as Parquet", fix, pa.ArrowException, OSError)
