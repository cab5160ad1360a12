"""The DuckDB database in which one ingest does its joins, casts and sorts. It spills to disk past its memory limit."""

import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from typing import Any, Self

import duckdb
import numpy as np
import psutil
import pyarrow as pa
from joblib import cpu_count

from jat_pipeline.errors import InputError
from jat_pipeline.settings.schema import Cluster

# With these settings DuckDB fetches no extension, and a query cannot name a Python variable.
SELF_CONTAINED: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}
_MACROS = Path(__file__).with_name("casts.sql")
_GB_A_THREAD = 0.25  # With less, a thread's own buffers leave no room for a sort.
_BATCH_ROWS = 2**20


class Engine:
    """A query may name the Arrow tables that it is given as keywords.

    No name or cell of the user's is spliced into a query: columns are numbered, and cells come in tables.
    """

    def __init__(self, cluster: Cluster, folder: Path | None = None) -> None:
        """The engine's files go in a new folder within `folder`, or within the system's temporary folder."""
        cores = cluster.cpus_per_worker or cpu_count()
        self.memory_gb = cluster.memory_gb or min(max(1.0, cores / 2), psutil.virtual_memory().total / 4e9)
        self._scratch = tempfile.TemporaryDirectory(prefix="_jat-", dir=folder, ignore_cleanup_errors=True)
        self.scratch = Path(self._scratch.name)
        self._numbers = count()
        self.connection = duckdb.connect(
            config=SELF_CONTAINED
            | {
                "memory_limit": f"{self.memory_gb}GB",
                "threads": max(1, min(cores, int(self.memory_gb / _GB_A_THREAD))),
                "temp_directory": str(self.scratch / "spill"),
            }
        )
        self.connection.execute(_MACROS.read_text("utf-8"))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.connection.close()
        self._scratch.cleanup()
        if isinstance(error, duckdb.OutOfMemoryException):
            raise InputError(f"Ingest needs more than {self.memory_gb:g} GB here. Raise cluster.memory_gb.") from error
        if isinstance(error, duckdb.IOException):
            raise OSError(f"Ingest could not use its scratch folder {self.scratch}: {error}") from error
        if error and isinstance(error.__cause__, KeyboardInterrupt):  # DuckDB wraps it in a RuntimeError.
            raise error.__cause__

    def new_name(self) -> str:
        return f"table_{next(self._numbers)}"

    def query(self, sql: str, **tables: pa.Table) -> pa.Table:
        """The result of a query. A statement that gives no rows gives an empty table."""
        for name, table in tables.items():
            self.connection.register(name, table)
        relation = self.connection.sql(sql)
        result = pa.table({}) if relation is None else relation.to_arrow_table()
        for name in tables:
            self.connection.unregister(name)
        return result

    def value(self, sql: str) -> Any:
        """The result of a query that gives one cell."""
        return self.query(sql)[0][0].as_py()

    def batches(self, sql: str) -> Iterator[list[np.ndarray]]:
        """The columns of a result that need not fit in memory, a batch at a time. An empty cell is NaN."""
        with self.connection.cursor() as cursor:
            for batch in cursor.sql(sql).to_arrow_reader(_BATCH_ROWS):
                yield [column.to_numpy(zero_copy_only=False) for column in batch.columns]

    def load(self, batches: Iterable[pa.Table]) -> str:
        """Copy at least one batch into a new table, whose name is returned. Its `rowid` counts the rows in order."""
        name = self.new_name()
        remaining = iter(batches)
        self.query(f"CREATE TABLE {name} AS FROM batch", batch=next(remaining))
        with self.connection.cursor() as cursor, ThreadPoolExecutor(1) as inserter:
            inserting = inserter.submit(lambda: None)
            for batch in remaining:  # Each is read while the one before it is inserted.
                inserting.result()
                inserting = inserter.submit(cursor.from_arrow(batch).insert_into, name)
            inserting.result()
        return name

    def indices_in(self, values: pa.Array, options: pa.Array) -> np.ndarray:
        """Each value's int32 index among the distinct `options`, or -1."""
        found = self.query(
            "SELECT sought.index, known.index FROM sought JOIN known USING (value)",
            sought=pa.table({"value": values, "index": np.arange(len(values), dtype=np.uint32)}),
            known=pa.table({"value": options, "index": np.arange(len(options), dtype=np.int32)}),
        )
        indices = np.full(len(values), -1, np.int32)
        for batch in found.to_batches():
            indices[batch[0].to_numpy()] = batch[1].to_numpy()
        return indices

    def mapped(self, blocks: Iterable[np.ndarray], dtype: type) -> np.ndarray:
        """The blocks end to end, as an array that is mapped from a file and so need not fit in memory."""
        path = self.scratch / self.new_name()
        with path.open("wb") as file:
            file.writelines(np.ascontiguousarray(block, dtype).data for block in blocks)
        return np.memmap(path, dtype, "r+").view(np.ndarray) if path.stat().st_size else np.empty(0, dtype)
