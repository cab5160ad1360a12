"""DuckDB files. Views and computed columns are code, so they are not read."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from jat_pipeline.errors import refusing
from jat_pipeline.tables.containers.container import DeclaredKeys, ForeignKey, Section, quoted
from jat_pipeline.tables.context import Context
from jat_pipeline.tables.engine import SELF_CONTAINED
from jat_pipeline.tables.parquet import best_reading
from jat_pipeline.tables.table import BATCH_ROWS, Table, starts_with

_SETTINGS = SELF_CONTAINED | {"temp_directory": ""}
_IN_TABLE = "database_name = 'given' AND schema_name = ? AND table_name = ?"


class DuckdbFile:
    @staticmethod
    def recognises(path: Path) -> bool:
        return starts_with(path, 12)[8:] == b"DUCK"

    def __init__(self, path: Path) -> None:
        self.path = path

    def files(self) -> list[Path]:
        """The latest changes may still be in a log."""
        return [file for file in (self.path, Path(f"{self.path}.wal")) if file.exists()]

    @contextmanager
    def connected(self) -> Iterator[duckdb.DuckDBPyConnection]:
        """The file is attached to an empty database, so that its macros cannot stand in for DuckDB's functions."""
        fix = "Close any program that is writing to it, or export its tables as Parquet."
        with (
            refusing(f"{self.path} cannot be read as a DuckDB database", fix, duckdb.Error),
            duckdb.connect(config=_SETTINGS) as connection,
        ):
            connection.execute(f"ATTACH {duckdb.ConstantExpression(str(self.path.absolute()))} AS given (READ_ONLY)")
            connection.execute("SET enable_external_access = false; SET lock_configuration = true")
            yield connection

    def rows(self, query: str, *parameters: str) -> list[Any]:
        with self.connected() as connection:
            return connection.execute(query, parameters).fetchall()

    @cached_property
    def _places(self) -> dict[str, tuple[str, str]]:
        found = self.rows("SELECT schema_name, table_name FROM duckdb_tables() WHERE database_name = 'given'")
        return {_full_name(*place): place for place in found}

    def names(self) -> list[str]:
        return list(self._places)

    def declared_keys(self, name: str) -> DeclaredKeys:
        place = self._places[name]
        parts = "constraint_type, constraint_column_names, referenced_table, referenced_column_names"
        constraints = self.rows(f"SELECT {parts} FROM duckdb_constraints() WHERE {_IN_TABLE}", *place)
        foreign = [constraint[1:] for constraint in constraints if constraint[0] == "FOREIGN KEY"]
        return DeclaredKeys(
            next((tuple(columns) for sort, columns, *_ in constraints if sort == "PRIMARY KEY"), ()),
            {own[0]: ForeignKey(_full_name(place[0], table), its[0]) for own, table, its in foreign if len(own) == 1},
            tuple(tuple(own) for own, *_ in foreign if len(own) > 1),
        )

    def open(self, name: str, context: Context, named: Sequence[str]) -> Table:
        return _DuckdbTable(self, name, self._places[name], context)


def _full_name(schema: str, table: str) -> str:
    return table if schema == "main" else f"{schema}.{table}"


class _DuckdbTable(Table):
    def __init__(self, file: DuckdbFile, name: str, place: tuple[str, str], context: Context) -> None:
        super().__init__(Path(str(Section(file, name))), context)
        self._file = file
        self._sql = ".".join(map(quoted, ("given", *place)))
        query = f"SELECT column_name FROM duckdb_columns() WHERE {_IN_TABLE} AND NOT is_generated ORDER BY column_index"
        self.names = [column for (column,) in file.rows(query, *place)]

    def batches(self, names: Sequence[str], rows: int = BATCH_ROWS) -> Iterator[pa.Table]:
        with self._file.connected() as connection:
            chosen = connection.sql(f"SELECT {', '.join(map(quoted, names))} FROM {self._sql}")
            readings = ", ".join(best_reading(chosen, index) for index in range(len(names)))
            for batch in chosen.select(readings).to_arrow_reader(rows):
                yield pa.table(batch.columns, list(names))

    @property
    def height(self) -> int:
        return self._file.rows(f"SELECT count(*) FROM {self._sql}")[0][0]
