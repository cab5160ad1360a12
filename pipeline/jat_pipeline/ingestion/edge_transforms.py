"""Each edge table as it will be stored: fitted on the edges that training sees, or read as a model's was."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice

import pyarrow as pa

from jat_pipeline.artifacts.edges import EdgeArrays, EdgeColumn, EdgeTableFacts, EdgeTransform
from jat_pipeline.artifacts.schema import ColumnType
from jat_pipeline.errors import InputError, listed, nearest
from jat_pipeline.ingestion.direction import Listing
from jat_pipeline.ingestion.edge_columns import MOST_VALUES, ReadColumn, clean_value, fit_column, read_column
from jat_pipeline.ingestion.edge_ends import named_columns
from jat_pipeline.ingestion.edge_evidence import Evidence
from jat_pipeline.ingestion.edge_table import EdgeTable
from jat_pipeline.ingestion.screening import COPIES_LABELS, NAMED_AS_LABEL
from jat_pipeline.ingestion.source import Source
from jat_pipeline.runtime.spelling import fold
from jat_pipeline.tables.inference import declared_type

_NO_ROOM = f"an edge has room for {MOST_VALUES} values (data.edge_columns chooses them)"
_DATES_EVENTS = "the time of each event"
_USABLE_TYPES = ("number", "boolean", "time", "category", "vector")


@dataclass(frozen=True)
class PreparedTable:
    transform: EdgeTransform
    facts: EdgeTableFacts
    arrays: EdgeArrays | None  # It is None if the adjacency says all that the table does.
    as_of: dict[str, float]  # `data.as_of` on the scale of each column of times.
    copies: list[str] = field(default_factory=list)  # The columns that were left out as copies of the label.
    values: list[str] = field(default_factory=list)  # The SQL of the arrays' values.


@dataclass(frozen=True)
class EdgeFitter:
    source: Source
    evidence: Evidence
    pairs: int | None  # In the graph that training sees, if they have been counted.
    inductive: bool

    def fit(self, table: EdgeTable) -> PreparedTable:
        columns, treatments = self._fit_columns(table)
        listing = _listing(table, columns)
        is_alone = len(self.source.edges) == 1 and table.joins_nodes
        pairs = self.pairs if is_alone and self.pairs is not None else listing.pairs()
        fitted = [column.fitted for column in columns]
        transform = EdgeTransform(
            name=table.title, kinds=table.kinds, ends=table.ends, directed=True, parallel=False, columns=fitted
        )
        transform, direction = self._with_direction(transform, listing, pairs)
        parallel = table.joins_nodes and listing.repeats_an_edge(transform.directed, pairs)
        transform = transform.model_copy(update={"parallel": parallel})
        if table.context.is_linked:
            parts = {"joins_nodes": table.joins_nodes, "describes_nodes": table.describes_nodes}
            transform = transform.model_copy(update=parts)

        def arrays() -> EdgeArrays | None:
            is_plain = is_alone and not (table.is_log or transform.directed or transform.parallel or transform.columns)
            return None if is_plain else listing.arrays(transform.directed, self.inductive)

        stored = arrays()
        copies = []
        if stored and table.context.data.edge_columns is None:
            copies = self.evidence.copying_columns(transform, stored)
        if copies:
            columns = [column for column in columns if column.fitted.column not in copies]
            listing = _listing(table, columns)
            transform = transform.model_copy(update={"columns": [column.fitted for column in columns]})
            treatments |= dict.fromkeys(copies, f"left out: {COPIES_LABELS}")
            table.context.left_out.update(dict.fromkeys(copies, COPIES_LABELS))
            stored = arrays()
        facts = _facts(transform, table, direction, treatments)
        return PreparedTable(transform, facts, stored, _as_of_by_column(columns), copies, listing.values)

    def _with_direction(self, directed: EdgeTransform, listing: Listing, pairs: int) -> tuple[EdgeTransform, str]:
        """Return the transform with its direction kept or dropped, and which and why in words."""
        undirected = directed.model_copy(update={"directed": False, "ends": None})
        table = listing.table
        if table.kinds[0] != table.kinds[1]:
            return directed, f"from {table.kinds[0]} to {table.kinds[1]}"
        if (given := table.context.data.directed) is not None:
            return (directed, "directed") if given else (undirected, "undirected, by data.directed")
        if table.directed is not None:
            return (directed, "directed") if table.directed else (undirected, "undirected, as the source says")
        if not listing.count:
            return undirected, "undirected, as there are no edges"
        if listing.has_ends_in_order(self.source.ids):
            # An export may have sorted each pair, or ids may rise with time, as they do in citations.
            if self.evidence.direction_helps(directed, lambda: listing.arrays(True, self.inductive)):
                kept = directed.model_copy(update={"ends_in_order": True})
                return kept, "directed, as that helps on validation data, though the ends are always in order"
            return undirected, "undirected, as the ends are always in order"
        if listing.count >= 2 * pairs and listing.is_reciprocated():
            return undirected, "undirected, as every edge is listed both ways"
        return directed, "directed"

    def _fit_columns(self, table: EdgeTable) -> tuple[list[ReadColumn], dict[str, str]]:
        """Return the columns that are used, in the order of their names, and what was done with every column."""
        named = named_columns(table.rows.table, "edge_columns")
        offered = [name for name in table.samples if name in named or table.context.data.edge_columns is None]
        found = {name: self._type_or_reason(table, name, name in named) for name in offered}
        types = {name: kind for name, kind in found.items() if isinstance(kind, ColumnType)}
        treatments = {name: f"left out: {reason}" for name, reason in found.items()}
        columns = []
        room = MOST_VALUES
        for number, (name, kind) in enumerate(types.items()):
            fitted: EdgeColumn | str = _NO_ROOM
            if room:
                if number % MOST_VALUES == 0:  # One pass casts many columns, but a wide table has far more than fit.
                    table.cast(dict(islice(types.items(), number, number + MOST_VALUES)))
                value = clean_value(table, name, kind)
                fitted = fit_column(table, name, kind, value, name in named)
            if isinstance(fitted, EdgeColumn) and fitted.size <= room:
                columns.append(read_column(table, name, kind, value, fitted))
                treatments[name] = columns[-1].treatment
                room -= fitted.size
            elif room and isinstance(fitted, str):
                treatments[name] = f"left out: {fitted}"
            else:
                treatments[name] = f"left out: {_unless_insisted(name, _NO_ROOM, name in named)}"
        return sorted(columns, key=lambda column: fold(column.fitted.column)), treatments

    def _type_or_reason(self, table: EdgeTable, name: str, insisted: bool) -> ColumnType | str:
        """A column's type, or why it is left out. One that cannot be used is refused only if it was asked for."""
        declared = declared_type(table.samples[name])
        taken = {fold(self.source.claimed.get(setting, "")) for setting in ("label_column", "split_column")}
        if declared in ("id", "ignore"):
            return "by the settings"
        # For linked tables, `leave_out_namesakes` has decided that.
        if fold(name) in taken and table.rows.table.has_header and not (insisted or table.context.is_linked):
            return NAMED_AS_LABEL
        if table.is_log and name == table.time_column:
            return _DATES_EVENTS
        if name in table.context.left_out and not insisted:
            return table.context.left_out[name]
        is_time = name in (table.time_column, *named_columns(table.rows.table, "edge_time_column"))
        try:
            kind = table.type_of(name, "time" if is_time else None)
        except InputError as error:
            if insisted or is_time or declared:
                raise
            table.context.note(f"The edge column {name!r} was NOT used. {error}")
            return "it cannot be read as it is"
        if table.is_log and kind.type == "time":
            return _unless_insisted(name, "an event's second time may lie after a case's moment", insisted)
        if kind.type in _USABLE_TYPES:
            return kind
        return _unless_insisted(name, "edges take numbers, times, categories and vectors", insisted)


def _unless_insisted(name: str, reason: str, insisted: bool) -> str:
    if insisted:
        raise InputError(f"Edge column {name!r} cannot be used: {reason}. Remove it from data.edge_columns.")
    return reason


def apply_transforms(source: Source, transforms: Sequence[EdgeTransform]) -> list[PreparedTable]:
    """Read the edges as a model's were read."""
    tables = tables_as_trained(source, transforms)
    return [_apply(table, transform, source.ids) for table, transform in zip(tables, transforms, strict=True)]


def tables_as_trained(source: Source, transforms: Sequence[EdgeTransform]) -> list[EdgeTable]:
    """Returns the source's edge tables in the order of a model's."""
    tables = {table.title: table for table in source.edges}
    if {(table.title, table.kinds) for table in source.edges} != {(each.name, each.kinds) for each in transforms}:
        raise InputError(
            f"The model reads the edge tables {listed(_title(each.name, each.kinds) for each in transforms)}, and "
            f"these are {listed(_title(table.title, table.kinds) for table in source.edges)}. "
            "Give data.edge_tables and the kinds as in training."
        )
    return [tables[transform.name] for transform in transforms]


def _apply(table: EdgeTable, transform: EdgeTransform, ids: pa.Array) -> PreparedTable:
    treatments = dict.fromkeys(table.samples, "left out: not used in training")
    by_folded = {fold(name): name for name in table.samples}
    used = {}
    for fitted in transform.columns:
        if (name := fitted.column if fitted.column in table.samples else by_folded.get(fold(fitted.column))) is None:
            raise InputError(
                f"The model uses the edge column {fitted.column!r}, which {table.context.owner} lacks."
                + (nearest(fitted.column, treatments) or " Add it, or train with data.edge_columns.")
            )
        used[name] = fitted
    table.cast({name: table.type_of(name) for name in used})
    columns = []
    for name, fitted in used.items():
        kind = table.type_of(name)
        columns.append(read_column(table, name, kind, clean_value(table, name, kind), fitted))
        treatments[name] = columns[-1].treatment
    listing = _listing(table, columns)
    reads_direction = transform.directed and transform.kinds[0] == transform.kinds[1] and not table.context.is_linked
    if reads_direction and listing.count >= 50 and _has_lost_its_direction(listing, transform, ids):
        table.context.note("The model reads the edges' direction, and these edges seem to have lost theirs.")
    ours, theirs = ([fold(name) for name in ends or ()] for ends in (table.ends, transform.ends))
    arrays = listing.arrays(transform.directed, False, turned=reads_direction and bool(ours) and ours == theirs[::-1])
    direction = f"{'directed' if transform.directed else 'undirected'}, as in training"
    facts = _facts(transform, table, direction, treatments)
    return PreparedTable(transform, facts, arrays, _as_of_by_column(columns), values=listing.values)


def _has_lost_its_direction(listing: Listing, transform: EdgeTransform, ids: pa.Array) -> bool:
    if listing.table.directed is False or listing.is_its_own_mirror():
        return True
    return not transform.ends_in_order and listing.has_ends_in_order(ids)


def _listing(table: EdgeTable, columns: list[ReadColumn]) -> Listing:
    """A log's last value is the time."""
    values = [value for column in columns for value in column.values]
    return Listing(table, [*values, "time"] if table.is_log else values)


def _as_of_by_column(columns: list[ReadColumn]) -> dict[str, float]:
    return {column.fitted.column: column.as_of for column in columns if column.as_of is not None}


def _title(name: str, kinds: tuple[str, str]) -> str:
    return name or ("-".join(kinds) if all(kinds) else "edges")


def _facts(transform: EdgeTransform, table: EdgeTable, direction: str, columns: dict[str, str]) -> EdgeTableFacts:
    if table.is_log and table.time_column:
        columns = columns | {table.time_column: _DATES_EVENTS}
    shared = transform.model_dump(include={"name", "directed", "parallel"})
    return EdgeTableFacts(**shared, rows=table.count(), direction=direction, columns=columns)
