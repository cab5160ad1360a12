"""An edge table's rows in the engine, as the file has them, and the join of their two ends to the nodes."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from jat.runtime.mapped import let_go
from jat_pipeline.errors import InputError
from jat_pipeline.ingestion.ids import id_text
from jat_pipeline.ingestion.node_list import NodeList
from jat_pipeline.runtime.arrow import TEXT
from jat_pipeline.runtime.limits import check_limit
from jat_pipeline.runtime.memory import blocks_of
from jat_pipeline.tables.cells import as_text, flags, is_dated, is_list, is_numeric, is_text, plain
from jat_pipeline.tables.table import Column, Table

_SAMPLE_ROWS = 50_000


class EdgeRows:
    """The table `name` has these `columns` of the file as c0, c1 and so on, and its `rowid` is the file's row.

    The table `sample` has the same for a seeded choice of rows, and their numbers as `row`.
    """

    def __init__(self, table: Table, columns: Sequence[str]) -> None:
        self.table = table
        self.engine = table.context.engine
        self.cells = {column: f"c{number}" for number, column in enumerate(columns)}
        self.count = 0
        self.is_small = table.height <= _SAMPLE_ROWS  # The sample is then all of it.
        self._sampled: list[pa.Table] = []
        self.name = self.engine.load(self._batches())
        self.sample = self.engine.load([pa.concat_tables(self._sampled)])

    def _batches(self) -> Iterator[pa.Table]:
        """Yield at least one batch, and take the sample from each on its way to the engine."""
        names = list(self.cells.values())
        chosen = np.unique(np.random.default_rng(0).integers(max(self.table.height, 1), size=_SAMPLE_ROWS))
        for batch in self.table.batches(list(self.cells)) if self.table.names and names else ():
            cells = pa.table([_loadable(plain(column)) for column in batch.columns], names)
            start, stop = self.count, self.count + len(cells)
            rows = np.arange(start, stop) if self.is_small else chosen[(chosen >= start) & (chosen < stop)]
            self._sampled.append(cells.take(rows - start).append_column("row", [rows]))
            self.count = stop
            check_limit("edges", self.count, self.table.path)
            yield cells
        if not self._sampled:
            empty = pa.table({name: pa.array([], TEXT) for name in names or ["c0"]})
            self._sampled.append(empty.append_column("row", [np.arange(0)]))
            yield empty

    def set_column(self, column: str, values: pa.Array) -> None:
        """Add a column with a cell for each row, in place of any of that name."""
        cell = self.cells[column] = f"{self.engine.new_name()}_cell"
        sampled = self.engine.query(f"SELECT row FROM {self.sample}")[0]
        for table, own in ((self.name, values), (self.sample, values.take(sampled))):
            query = f"CREATE OR REPLACE TABLE {table} AS FROM {table} POSITIONAL JOIN added"
            self.engine.query(query, added=pa.table({cell: own}))

    def drop_last(self) -> None:
        self.count -= 1
        self.engine.query(f"DELETE FROM {self.name} WHERE rowid = {self.count}")
        self.engine.query(f"DELETE FROM {self.sample} WHERE row = {self.count}")

    def columns(self, names: Sequence[str], where: str | None = None) -> dict[str, Column]:
        """The cells of the rows that meet an SQL condition, or else of the sample, in the file's order."""
        cells = "".join(f", {self.cells[name]}" for name in names)
        query = (
            f"SELECT rowid{cells} FROM {self.name} WHERE {where}" if where else f"SELECT row{cells} FROM {self.sample}"
        )
        rows, *found = map(plain, self.engine.query(query).columns)
        return {name: Column(name, values, self.table, rows) for name, values in zip(names, found, strict=True)}


def _loadable(values: pa.Array) -> pa.Array:
    """The engine gives times of day and the like back in other types, so they go in as text."""
    kind = values.type
    is_common = is_text(values) or is_numeric(kind) or is_dated(kind) or pa.types.is_boolean(kind)
    return values if is_common or pa.types.is_nested(kind) or "binary" in str(kind) else as_text(values)


class End:
    """The sources or the targets of an edge table."""

    def __init__(self, rows: EdgeRows, name: str) -> None:
        self.rows = rows
        self.name = name
        self._cell = rows.cells[name]
        self._every_row = f"SELECT {self._cell}, rowid AS row FROM {rows.name}"
        if is_list(self.sampled_ids.values):
            raise InputError(f"{self.sampled_ids.at(0)} holds lists. Give one row for each edge.")

    @cached_property
    def sampled_ids(self) -> Column:
        return self._distinct(f"SELECT {self._cell}, row FROM {self.rows.sample}")

    @cached_property
    def all_ids(self) -> Column:
        return self.sampled_ids if self.rows.is_small else self._distinct(self._every_row)

    @cached_property
    def nodes(self) -> np.ndarray:
        """Each row's node among those of its kind, once `join_ends` has run. It is -1 for a row that is dropped."""
        blocks = blocks_of(np.broadcast_to(np.int32(-1), self.rows.count))
        return self.rows.engine.mapped((block for (block,) in blocks), np.int32)

    def _distinct(self, cells: str, **tables: pa.Table) -> Column:
        """Each different cell of a query once, at the row where it first stands."""
        query = f"SELECT {self._cell}, min(row) AS first FROM ({cells}) GROUP BY ALL ORDER BY first"
        values, rows = self.rows.engine.query(query, **tables).columns
        return Column(self.name, plain(values), self.rows.table, plain(rows))

    def unmatched_ids(self, nodes: NodeList) -> Column:
        """Join the cells that spell a listed node exactly, and return the others for a closer look.

        A sample of all the ids comes with them, since it shows how the column was written.
        """
        if nodes.listed_in is None or self.rows.is_small:
            return self.all_ids
        if self.assign(nodes.ids, np.arange(len(nodes), dtype=np.int32), f"{self._cell}::VARCHAR") == self.rows.count:
            return self.sampled_ids.take(np.arange(0))
        is_known = f"coalesce({self._cell}::VARCHAR IN (FROM known), false)"
        return self._distinct(
            f"{self._every_row} WHERE NOT {is_known} UNION ALL SELECT {self._cell}, row FROM {self.rows.sample}",
            known=pa.table({"id": nodes.ids}),
        )

    def assign(self, ids: pa.Array, nodes: np.ndarray, cell: str | None = None) -> int:
        """Give the rows that have these ids their nodes. Returns the number of those rows."""
        engine = self.rows.engine
        count = 0
        known = engine.load([pa.table({"id": ids, "node": nodes})])
        query = f"SELECT edges.rowid, node FROM {self.rows.name} AS edges JOIN {known} ON id = {cell or self._cell}"
        for rows, found in engine.batches(query):
            self.nodes[rows] = found
            count += len(rows)
        engine.query(f"DROP TABLE {known}")
        let_go(self.nodes)
        return count


def ids_of(columns: Sequence[Column]) -> pa.Array:
    """The different ids in these columns, as text."""
    return pa.concat_arrays([id_text(column.values, column.at) for column in columns]).drop_null().unique()


def join_ends(ends: Sequence[End], nodes: NodeList) -> None:
    """Join the ends of one table at which this kind of node stands."""
    columns = [end.unmatched_ids(nodes) for end in ends]
    if nodes.context.data.unknown_nodes != "drop":
        for column in columns:
            is_empty = flags(id_text(column.values, column.at).is_null())
            column.refuse(is_empty, "has no id. Fill it in, or set data.unknown_nodes to drop, which drops such rows.")
    if any(len(column.values) for column in columns):
        for end, column, found in zip(ends, columns, nodes.join(columns), strict=True):
            end.assign(column.values, found)
