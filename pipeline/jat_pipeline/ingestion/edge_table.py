"""One table's edges in the engine: between numbered nodes, cast by the schema, and in the file's order."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from jat_pipeline.artifacts.schema import ColumnType, TableSchema, TypeName, node_table
from jat_pipeline.ingestion.edge_rows import EdgeRows
from jat_pipeline.ingestion.typed_columns import as_vectors
from jat_pipeline.runtime.memory import blocks_of
from jat_pipeline.tables.casting import NAMED_MISFITS, cast_sql
from jat_pipeline.tables.cells import plain
from jat_pipeline.tables.inference import type_of
from jat_pipeline.tables.table import Column


class EdgeTable:
    """The engine's table `name` has `row`, `source`, `target`, `period` and each attribute that has been cast.

    An edge's `period` is 0 until a split by time sets it.
    """

    def __init__(
        self,
        rows: EdgeRows,
        kinds: tuple[str, str],
        ends: tuple[str, str] | None,
        attributes: list[str],
        declared: Mapping[str, Any] | None = None,
    ) -> None:
        """`ends` are the two columns, if they have names. `declared` are any types that the format gives."""
        self.rows = rows
        self.kinds = kinds
        self.ends = ends
        self.context = rows.table.context
        self.title = self.context.title
        self.engine = rows.engine
        self.samples = rows.columns(attributes)
        self.declared: Mapping[str, TypeName] = declared or {}
        self.directed: bool | None = None  # As the format says.
        self.is_adjacency = False
        self.time_column: str | None = None  # The one that dates each edge, if a setting needed it.
        self.label_column: str | None = None  # It is set if its edges are the cases.
        self.carried: list[str] = []  # The columns that are such edges' own ids.
        self.is_log = False  # Its edges are events, and the engine's table has their `time`.
        self.later_nodes = np.empty(0, np.int32)  # The ends of the edges that `data.as_of` left out.
        self.name = ""
        # The rows of a linked table make several edge tables. `jat.structure.attributes` says what the first two mean.
        self.joins_nodes = True
        self.describes_nodes = True
        self.lasts = False  # Each edge stays in force from its time on.
        self.link = ""  # The column by which each row belongs to its node, if the table joins none.

    @property
    def kept(self) -> str:
        """The condition that a row is stored, which a loop is not."""
        return "source <> target" if self.joins_nodes else "true"

    @property
    def seen(self) -> str:
        """The condition that training may see a row."""
        return f"{self.kept} AND period = 0"

    def join(self, sources: np.ndarray, targets: np.ndarray, kinds: Mapping[str, slice]) -> None:
        """Take each row's nodes within their kinds, or -1 to drop it. `kinds` says where each kind's nodes stand."""
        starts = [np.int32(kinds[kind].start) for kind in self.kinds]

        def blocks() -> Iterator[pa.Table]:
            done = 0
            for first, second in blocks_of(sources, targets):
                kept = np.flatnonzero((first >= 0) & (second >= 0))
                ends = [
                    nodes[kept].astype(np.int32) + start for nodes, start in zip((first, second), starts, strict=True)
                ]
                yield pa.table(
                    [done + kept, *ends, np.zeros(len(kept), np.int8)], ["row", "source", "target", "period"]
                )
                done += len(first)

        self.name = self.engine.load(blocks())
        if self.context.is_linked:  # Its links may be empty, and other tables need the same rows.
            return
        if dropped := len(sources) - self.count():
            self.context.note(f"Dropped {dropped:,} edge(s) with an end that is unknown or empty.")
        if not self.samples:
            self.engine.query(f"DROP TABLE {self.rows.name}")

    def rebuild(self, query: str, **tables: pa.Table) -> None:
        """Replace the table by the result of a query, which must keep the rows in order."""
        self.engine.query(f"CREATE OR REPLACE TABLE {self.name} AS {query}", **tables)

    def drop(self) -> None:
        self.engine.query(f"DROP TABLE {self.name}; DROP TABLE IF EXISTS {self.rows.name}")

    def count(self, where: str = "true") -> int:
        return self.engine.value(f"SELECT count(*) FROM {self.name} WHERE {where}")

    def nodes_where(self, where: str) -> np.ndarray:
        """The nodes at either end of the edges that meet a condition."""
        ends = (f"SELECT {end} FROM {self.name} WHERE {where}" for end in ("source", "target"))
        return self.engine.query(" UNION ".join(ends))[0].to_numpy()

    def type_of(self, name: str, wanted: TypeName | None = None) -> ColumnType:
        return type_of(self.samples[name], wanted, default=self.declared.get(name))

    def cast(self, types: Mapping[str, ColumnType]) -> None:
        """Add these columns of the file to the table, under their names in `rows.cells`, unless they are there.

        Numbers and times are as `cast_sql` gives them, and names stay as they are.
        """
        present = self.engine.connection.table(self.name).columns
        values = []
        vectors = {}
        for name, kind in types.items():
            if (cell := self.rows.cells[name]) in present:
                continue
            if kind.type == "vector":  # Arrow reads their many prints, so such a column passes through memory.
                vectors[cell] = as_vectors(self.rows.columns([name], "true")[name])
            elif kind.type == "category":
                values.append(cell)
            else:
                values.append(f"{cast_sql(cell, self.samples[name].values.type, kind)} AS {cell}")
        if values:
            self._add(f"SELECT {', '.join(values)} FROM {self.rows.name}")
        if vectors:
            self._add("FROM vectors", vectors=pa.table(vectors))

    def _add(self, query: str, **tables: pa.Table) -> None:
        """Add the columns of a query that has a row for each of the file's."""
        self.engine.query(f"CREATE TABLE added AS {query}", **tables)
        is_whole = self.count() == self.rows.count
        self.rebuild(
            f"FROM {self.name} "
            + ("POSITIONAL JOIN added" if is_whole else "JOIN added ON added.rowid = row ORDER BY row")
        )
        self.engine.query("DROP TABLE added")

    def first_cells(self, name: str, where: str) -> Column:
        """The first few cells, as the file has them, of the edges that meet a condition."""
        rows = self.engine.query(f"SELECT row FROM {self.name} WHERE {where} LIMIT {NAMED_MISFITS}")[0].to_pylist()
        return self.rows.columns([name], f"rowid IN {rows}" if rows else "false")[name]

    def sample(self, value: str, where: str, most: int) -> pa.Array:
        """An SQL value for about `most` of the edges that meet a condition, or for all if they are fewer."""
        spacing = 1 + self.count(where) // most
        return plain(
            self.engine.query(f"SELECT {value} FROM {self.name} WHERE {where} AND hash(row) % {spacing} = 0")[0]
        )

    def schema(self) -> TableSchema:
        links = dict(zip(self.ends or (), map(node_table, self.kinds), strict=False))
        schema = TableSchema(
            dialect=self.rows.table.dialect, links=links, time=self.time_column, columns=self.context.types
        )
        if self.label_column:
            return schema.model_copy(update={"label": self.label_column, "carried": self.carried})
        return schema
