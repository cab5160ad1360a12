"""SQLite files. Views, virtual tables and computed columns are code, so they are not read."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

import pyarrow as pa

from jat_pipeline.errors import refusing
from jat_pipeline.runtime.arrow import TEXT
from jat_pipeline.tables.containers.container import DeclaredKeys, ForeignKey, Section, quoted
from jat_pipeline.tables.context import Context
from jat_pipeline.tables.table import BATCH_ROWS, Table, starts_with

_CELLS_A_BATCH = 2**21  # Each is a Python object on its way to Arrow.


class SqliteFile:
    @staticmethod
    def recognises(path: Path) -> bool:
        return starts_with(path, 16) == b"SQLite format 3\0"

    def __init__(self, path: Path) -> None:
        self.path = path

    def files(self) -> list[Path]:
        """The latest changes may still be in a journal."""
        journals = (Path(f"{self.path.resolve()}-{suffix}") for suffix in ("wal", "journal"))
        return [self.path, *(journal for journal in journals if journal.exists())]

    @contextmanager
    def connected(self) -> Iterator[sqlite3.Connection]:
        # Unless it is told that the file cannot change, even a reader may leave a journal beside it.
        address = f"{self.path.resolve().as_uri()}?mode=ro&immutable={int(len(self.files()) == 1)}"
        fix = "If it is damaged or another program is writing to it, make a copy with SQLite's .backup and give that."
        with (
            refusing(f"{self.path} cannot be read as a SQLite database", fix, sqlite3.Error),
            closing(sqlite3.connect(address, uri=True, check_same_thread=False)) as connection,
        ):
            connection.execute("PRAGMA trusted_schema = OFF")
            yield connection

    def rows(self, query: str, *parameters: str) -> list[Any]:
        with self.connected() as connection:
            return connection.execute(query, parameters).fetchall()

    def names(self) -> list[str]:
        query = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0 AND name NOT GLOB 'sqlite_*'"
        return [name for (name,) in self.rows(query)]

    def declared_keys(self, name: str) -> DeclaredKeys:
        primary = self.rows("SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk", name)
        parts = self.rows('SELECT id, "from", "table", "to" FROM pragma_foreign_key_list(?) ORDER BY id, seq', name)
        keys = [[part[1:] for part in key] for _, key in groupby(parts, lambda part: part[0])]
        return DeclaredKeys(
            tuple(column for (column,) in primary),
            {key[0][0]: ForeignKey(*key[0][1:]) for key in keys if len(key) == 1},
            tuple(tuple(part[0] for part in key) for key in keys if len(key) > 1),
        )

    def open(self, name: str, context: Context, named: Sequence[str]) -> Table:
        return _SqliteTable(self, name, context)


class _SqliteTable(Table):
    def __init__(self, file: SqliteFile, name: str, context: Context) -> None:
        super().__init__(Path(str(Section(file, name))), context)
        self._file = file
        self._sql = quoted(name)
        self.names = [column for (column,) in file.rows("SELECT name FROM pragma_table_info(?)", name)]

    @cached_property
    def _readings(self) -> dict[str, tuple[str, pa.DataType]]:
        """Each column's SQL and Arrow type. SQLite lets any cell have any type, so the cells decide."""
        sorts = ", ".join(f"group_concat(DISTINCT typeof({_cell(name)}))" for name in self.names)
        (found,) = self._file.rows(f"SELECT {sorts} FROM {self._sql}")
        return {
            name: _reading(_cell(name), set((own or "null").split(",")) - {"null"})
            for name, own in zip(self.names, found, strict=True)
        }

    def batches(self, names: Sequence[str], rows: int = BATCH_ROWS) -> Iterator[pa.Table]:
        values, types = zip(*(self._readings[name] for name in names), strict=True)
        with self._file.connected() as connection:
            # Through an index, some columns would come in another order than others.
            cursor = connection.execute(f"SELECT {', '.join(values)} FROM {self._sql} NOT INDEXED")
            while batch := cursor.fetchmany(min(rows, _CELLS_A_BATCH // len(names))):
                yield pa.table(list(map(pa.array, zip(*batch, strict=True), types)), list(names))

    @property
    def height(self) -> int:
        return self._file.rows(f"SELECT count(*) FROM {self._sql}")[0][0]


def _cell(name: str) -> str:
    """Empty text is an empty cell. The column's own collation may be one that only its program has."""
    return f"nullif({quoted(name)} COLLATE BINARY, '')"


def _reading(cell: str, sorts: set[str]) -> tuple[str, pa.DataType]:
    if sorts == {"integer"}:
        return cell, pa.int64()
    if sorts and sorts <= {"integer", "real"}:
        return f"CAST({cell} AS REAL)", pa.float64()
    if sorts == {"blob"}:
        return f"CASE WHEN length({cell}) = 16 THEN lower(hex({cell})) END", TEXT  # Only a UUID is of any use.
    return f"CASE typeof({cell}) WHEN 'blob' THEN NULL ELSE CAST({cell} AS TEXT) END", TEXT
