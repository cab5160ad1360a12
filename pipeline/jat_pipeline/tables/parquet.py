"""Parquet files and folders of them, read by the engine."""

import glob
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from urllib.parse import unquote

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from jat_pipeline.errors import InputError, refusing
from jat_pipeline.tables.cells import as_integers
from jat_pipeline.tables.context import Context
from jat_pipeline.tables.table import BATCH_ROWS, Table, starts_with

_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"

# Each query gives the type in which the whole column is best read. A database's NUMBER is exported as a wide decimal,
# though it may hold ids. Hive and Impala save text as binary, which may happen to be as long as a UUID.
_BEST_TYPE = {
    "decimal": """
        CASE
            WHEN bool_or({0} <> trunc({0})) THEN 'DOUBLE'
            WHEN count(try_cast({0} AS BIGINT)) = count({0}) THEN 'BIGINT'
            ELSE 'HUGEINT::VARCHAR'
        END
    """,
    "blob": r"""
        CASE
            WHEN bool_and(octet_length({0}) = 16) AND bool_or(coalesce(regexp_matches(try(decode({0})), '\pC'), true))
            THEN 'UUID::VARCHAR'
            ELSE 'BLOB'
        END
    """,
}


def parts_of(path: Path) -> list[Path]:
    """A table's files, without other tools' notes."""
    if not path.is_dir():
        return [path]
    files = (file for file in path.rglob("*") if file.is_file())
    return sorted(file for file in files if not any(map(_is_note, file.relative_to(path).parts)))


def _is_note(name: str) -> bool:
    """As in Spark, `_day=1` is a partition. Hadoop marks a folder on S3 with a file `NAME_$folder$`."""
    return name[0] == "." or (name[0] == "_" and "=" not in name) or name.endswith("_$folder$")


def is_parquet(path: Path) -> bool:
    return path.is_dir() or starts_with(path, 4) == b"PAR1" or path.suffix.lower() in (".parquet", ".pq")


class ParquetTable(Table):
    """Parts may differ in their columns and types. A partition's key is a column too, unless the files have it."""

    def __init__(self, path: Path, context: Context) -> None:
        super().__init__(path, context)
        files = parts_of(path)
        if not files:
            raise InputError(f"{path} is a folder with no Parquet files, nor any other layout that jat reads.")
        # The engine would take a bracket or a star in a name for a pattern.
        self._files = [glob.escape(str(file.absolute())) for file in files]
        with self._reporting_damage():
            names = pq.read_schema(files[0]).names  # The engine renames those that differ only in letter case.
            for name, count in Counter(names).most_common(1):
                if count > 1:
                    raise InputError(f"{files[0]} has {count} columns called {name!r}. Rename or drop all but one.")
            whole = self._scan(context.engine.connection)
            self._selections = {
                name: best_reading(whole, index) for index, name in enumerate(names + whole.columns[len(names) :])
            }
        self._partitions = _partitions(path, files)
        self.names = list(self._selections | self._partitions)

    def _scan(self, connection: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyRelation:
        return connection.read_parquet(self._files, union_by_name=True, hive_partitioning=False)

    def batches(self, names: Sequence[str], rows: int = BATCH_ROWS) -> Iterator[pa.Table]:
        selections = ", ".join(self._selections.get(name, "file_index") for name in names)
        with self._reporting_damage(), self.context.engine.connection.cursor() as cursor:
            for batch in self._scan(cursor).select(selections).to_arrow_reader(rows):
                columns = [
                    cells if name in self._selections else self._partitions[name].take(cells)
                    for name, cells in zip(names, batch.columns, strict=True)
                ]
                yield pa.table(columns, list(names))

    @property
    def height(self) -> int:
        return len(self._scan(self.context.engine.connection))

    def _reporting_damage(self) -> AbstractContextManager[None]:
        fix = "If it is truncated or damaged, export it again; a folder must hold only parts of one table."
        return refusing(f"{self.path} cannot be read as Parquet", fix, duckdb.Error, pa.ArrowException, OSError)


def best_reading(table: duckdb.DuckDBPyRelation, index: int) -> str:
    """The SQL that reads a column as one of the types that the rest of jat knows."""
    column = f"#{index + 1}"
    kind = table.types[index].id
    if kind not in _BEST_TYPE:
        return column
    return f"{column}::{table.aggregate(_BEST_TYPE[kind].format(column)).fetchall()[0][0]}"


def _partitions(folder: Path, files: list[Path]) -> dict[str, pa.Array]:
    """For each key of folders such as `day=1`, its value for each file. Leading zeros keep the values text."""
    keys = [dict(part.split("=", 1) for part in file.relative_to(folder).parts[:-1] if "=" in part) for file in files]
    columns = {}
    for name in dict.fromkeys(name for found in keys for name in found):
        written = (found.get(name, _NO_PARTITION) for found in keys)
        text = pa.array([None if value == _NO_PARTITION else unquote(value) for value in written], pa.string())
        integers = as_integers(text)
        columns[unquote(name)] = text if integers is None else integers
    return columns
