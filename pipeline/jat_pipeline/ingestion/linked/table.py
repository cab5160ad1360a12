"""One of several linked tables: its rows in the engine, and what is known of its key, links and time."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat_pipeline.artifacts.schema import TableSchema
from jat_pipeline.errors import InputError, listed, nearest
from jat_pipeline.ingestion.edge_rows import EdgeRows
from jat_pipeline.ingestion.ids import comparable, id_text, is_total, require_ids
from jat_pipeline.runtime.spelling import fold
from jat_pipeline.tables.cells import MISSING_WORDS, among, as_text, blanked
from jat_pipeline.tables.containers.container import DeclaredKeys, Section
from jat_pipeline.tables.context import Context
from jat_pipeline.tables.opening import Input, open_table
from jat_pipeline.tables.table import Column

_FEW_ROWS = 50
NO_ROW = (*MISSING_WORDS, "0", "-1")  # Unless they are keys, these are how exports write an empty link.


@dataclass(frozen=True)
class Question:
    """Something about a table that can be read in two ways. It is about the `link` of a column, or else the time."""

    text: str
    options: list[str]
    link: str | None = None


class LinkedTable:
    """`given` are its entries in `data.tables`. Columns may be named as a setting or a model spells them."""

    def __init__(self, name: str, file: Input, context: Context, given: dict[str, Any] | None = None) -> None:
        self.name = name
        self.given = given or {}
        with_header = replace(context, data=replace(context.data, nodes_header=True))  # Links go by names.
        self.table = open_table(file, with_header.for_linked(name))
        self.table.settle_header("nodes_header", None)
        self.table.context = self.context = self._with_own_edge_columns(self.table.context)
        self.declared = file.container.declared_keys(file.table) if isinstance(file, Section) else DeclaredKeys()
        self.rows = EdgeRows(self.table, self.table.names)
        self._drop_total_row()
        self.key: str | None = None
        self.links: dict[str, Link] = {}
        self.time: str | None = None  # Its own column.
        self.lasts = False  # Its rows stay in force, as accounts do, and are no passing events, as orders are.
        self.is_kind = False  # Its rows are nodes.
        self.questions: list[Question] = []
        self._checked_ids: dict[str, pa.Array] = {}  # Every link into the table needs them.

    def _with_own_edge_columns(self, context: Context) -> Context:
        """`data.edge_columns` lists the columns of all the tables together."""
        if context.data.edge_columns is None:
            return context
        wanted = (name.removeprefix(f"{self.name}.") for name in context.data.edge_columns)
        own = tuple(name for name in wanted if self.table.lookup(name))
        return replace(context, data=replace(context.data, edge_columns=own))

    def _drop_total_row(self) -> None:
        if self.table.typed or not self.rows.count:
            return
        last = self.rows.columns(self.table.names, f"rowid = {self.rows.count - 1}").values()
        cells = [as_text(column.values)[0].as_py() for column in last]
        if None in cells and is_total(first := next(filter(None, cells), "")):
            self.context.note(f"{self.table.path.name}: skipped the last row, {first!r}.")
            self.rows.drop_last()

    @property
    def height(self) -> int:
        return self.rows.count

    @property
    def is_small(self) -> bool:
        """Whether its rows stand for sorts of thing, so that a link into it is also a category."""
        return self.height <= _FEW_ROWS

    @property
    def is_trusted(self) -> bool:
        """Whether the user wants it even if it gives the labels away. `jat schema` never says that by itself."""
        return self.given.get("ignore") is False

    @cached_property
    def samples(self) -> dict[str, Column]:
        return self.rows.columns(self.table.names) if self.table.names else {}

    def find(self, wanted: str) -> str:
        """Returns the column's name as the file spells it."""
        if (name := self.table.lookup(wanted)) is None:
            origin = "the model reads" if self.context.model_schema else "data.tables names"
            raise InputError(
                f"{self.table.path} has no column {wanted!r}, which {origin}.{nearest(wanted, self.table.names)} "
                f"Its columns are {listed(self.table.names, 20)}."
            )
        return name

    def column(self, wanted: str) -> Column:
        """All of a column's cells."""
        name = self.find(wanted)
        return self.rows.columns([name], "true")[name]

    def unique_ids(self, wanted: str) -> pa.Array:
        """A key's cells as text. An empty or a repeated one is refused."""
        if wanted not in self._checked_ids:
            self._checked_ids[wanted] = require_ids(self.column(wanted), unique=True)
        return self._checked_ids[wanted]

    def parents(self) -> list["Link"]:
        """The links that lead to other tables."""
        return [link for link in self.links.values() if link.target is not self]

    def schema(self) -> TableSchema:
        return TableSchema(
            dialect=self.table.dialect,
            key=self.key,
            links={name: link.target.name for name, link in self.links.items()},
            link_targets={name: link.target_column for name, link in self.links.items()},
            link_shares={name: link.share for name, link in self.links.items()},
            time=self.time,
            lasts=self.lasts,
            is_kind=self.is_kind,
            columns=self.context.types,
        )


@dataclass(frozen=True)
class Link:
    """Row r of its table points at the row `rows[r]` of the `target`, or at none if that is -1."""

    target: LinkedTable
    target_column: str
    rows: np.ndarray
    filled: int  # So many cells are not empty.
    origin: str  # How it is known, in words.

    @classmethod
    def resolve(cls, column: Column, target: LinkedTable, target_column: str, origin: str) -> "Link":
        cells = pc.dictionary_encode(id_text(column.values, column.at))
        ids = cells.dictionary
        found = target.rows.engine.indices_in(comparable(ids), comparable(target.unique_ids(target_column)))
        is_filled = blanked(ids, (found < 0) & among(pc.utf8_lower(ids), NO_ROW)).is_valid()
        places = pc.fill_null(cells.indices, -1).to_numpy()
        filled = np.append(is_filled.to_numpy(zero_copy_only=False), False)[places].sum()
        return cls(target, target_column, np.append(found, np.int32(-1))[places], int(filled), origin)

    @property
    def share(self) -> float:
        """Of the cells that are not empty, the share that name a row."""
        return int(np.count_nonzero(self.rows >= 0)) / self.filled if self.filled else 1.0

    def follow(self, of_target: np.ndarray, missing: float) -> np.ndarray:
        """Spreads an array with an entry for each row of the target over the rows that point at it."""
        return np.append(of_target, missing)[self.rows]


def lookup_table(wanted: str, tables: list[LinkedTable]) -> LinkedTable | None:
    """Returns the table of exactly this name, or else the one whose name is another spelling of it."""
    by_name = {fold(table.name): table for table in tables} | {table.name: table for table in tables}
    return by_name.get(wanted) or by_name.get(fold(wanted))


def links_into(target: LinkedTable, tables: list[LinkedTable]) -> list[tuple[LinkedTable, Link]]:
    return [(table, link) for table in tables for link in table.links.values() if link.target is target]
