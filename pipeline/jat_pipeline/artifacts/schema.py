"""The schema: what each table of a source holds, and how its cells are spelled.

It is inferred once, at the first ingest, and stored with the graph and the model. A later graph is read by it.
"""

from typing import Literal

from pydantic import Field

from jat_pipeline.storage.records import Record

TypeName = Literal["number", "boolean", "category", "text", "time", "vector", "tags", "id", "ignore"]
DecimalMark = Literal["point", "comma"]
DateOrder = Literal["day first", "month first", "year first"]
TimeUnit = Literal["date", "unix", "compact", "spreadsheet", "plain"]


class ColumnType(Record):
    """A column's type and spelling. A part of the spelling is None where no cell showed it."""

    type: TypeName
    decimal: DecimalMark | None = None
    grouped: bool = False  # Its numbers have thousands separators.
    dash_is_zero: bool = False  # As in a spreadsheet's accounting format.
    unit: TimeUnit | None = None  # A compact time is like 20240201. A plain one is in a unit of the user's.
    date_order: DateOrder | None = None
    date_format: str | None = None  # For strptime, if the user gave one.
    first_year: int | None = None  # Of the hundred that a year of two digits may stand for.


class Dialect(Record):
    """How a text file was written. Each file is examined for itself, so this is a record and binds no later one."""

    encoding: str
    delimiter: str | None
    header: bool


class TableSchema(Record):
    dialect: Dialect | None = None
    key: str | None = None  # The column of a node table's ids.
    links: dict[str, str] = Field(default_factory=dict)  # An edge table's two ends, source first, with their tables.
    time: str | None = None  # The column that dates a row, if a split by time or `data.as_of` needed one.
    columns: dict[str, ColumnType] = Field(default_factory=dict)
    label: str | None = None  # The column of an edge table whose edges are the cases.
    carried: list[str] = Field(default_factory=list)  # That table's ids of its own, which the predictions repeat.
    # The rest are for linked tables, which may have any number of `links`.
    link_targets: dict[str, str] = Field(default_factory=dict)  # The column that each link points at.
    link_shares: dict[str, float] = Field(default_factory=dict)  # The share of each link's cells that name a row.
    lasts: bool = False  # Its rows stay in force from their time on.
    is_kind: bool = False  # Its rows are nodes.


class Schema(Record):
    """A kind's node columns, from whichever files, are under `node_table(kind)`; edges are under `edge_table(name)`.

    Linked tables are under their own names instead.
    """

    tables: dict[str, TableSchema] = Field(default_factory=dict)
    ids_are_text: bool = False
    is_linked: bool = False

    @property
    def labels_edges(self) -> bool:
        return any(table.label for table in self.tables.values())

    def table(self, name: str) -> TableSchema:
        return self.tables.get(name, TableSchema())


def node_table(kind: str) -> str:
    return f"nodes of {kind}" if kind else "nodes"


def edge_table(name: str) -> str:
    return f"edges of {name}" if name else "edges"
