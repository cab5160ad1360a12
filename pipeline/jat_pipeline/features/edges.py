"""Each edge table as it will be stored: fitted on the edges that training sees, or read as a model's was."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from jat_pipeline.artifacts.edges import EdgeArrays, EdgeColumn, EdgeTableFacts, EdgeTransform
from jat_pipeline.encoders.encoder import Cells
from jat_pipeline.errors import InputError, SetupError, listed, nearest
from jat_pipeline.features.direction import has_ends_in_order
from jat_pipeline.features.edge_columns import MOST_VALUES, fit_column, treatment
from jat_pipeline.features.edge_evidence import EdgeEvidence, without_columns
from jat_pipeline.features.edge_list import TableEdges
from jat_pipeline.features.edge_times import named_time_column
from jat_pipeline.features.encoding import COPIES_LABELS
from jat_pipeline.tables.cells import fold
from jat_pipeline.tables.reading import Reading
from jat_pipeline.tables.table import Column


@dataclass(frozen=True)
class PreparedTable:
    transform: EdgeTransform
    facts: EdgeTableFacts
    arrays: EdgeArrays | None  # None if the adjacency says it all.


@dataclass(frozen=True)
class EdgeReader:
    tables: Sequence[TableEdges]
    ids: pa.Array
    reading: Reading
    pairs: int  # In the graph that training sees.
    evidence: EdgeEvidence

    def fit(self) -> list[PreparedTable]:
        data, columns = self.reading.data, [column for table in self.tables for column in table.rows.columns]
        named = {"edge_columns": data.edge_columns or (), "edge_time_column": filter(None, [data.edge_time_column])}
        for setting, names in named.items():
            for name in names:
                if name.lower() != "none" and not any(_is_among(column, (name,), True) for column in columns):
                    known = listed(column.name for column in columns) or "none"
                    raise InputError(f"The edges have no column {name!r} (data.{setting}). They have: {known}.")
        return [self._fit(table) for table in self.tables]

    def apply(self, transforms: list[EdgeTransform]) -> list[PreparedTable]:
        tables = {table.rows.settings.name: table for table in self.tables}
        ours = {name: table.rows.settings.kinds for name, table in tables.items()}
        if ours != {transform.name: transform.kinds for transform in transforms}:
            raise InputError(
                f"The model reads the edge tables {listed(_title(t.name, t.kinds) for t in transforms)}, and these are "
                f"{listed(_title(*table) for table in ours.items())}. "
                "Give data.edge_tables and the kinds as in training."
            )
        return [self._apply(tables[transform.name], transform) for transform in transforms]

    def _fit(self, edges: TableEdges) -> PreparedTable:
        table, kinds, treatments = edges.rows, edges.rows.settings.kinds, dict[str, str]()
        columns = sorted(self._fit_columns(edges, treatments), key=lambda fitted: fold(fitted.column))
        edges.use(columns)
        known, is_alone = edges.seen(), len(self.tables) == 1
        pairs = self.pairs if is_alone else known.pairs()

        transform = EdgeTransform(
            name=table.settings.name, kinds=kinds, ends=table.ends, directed=True, parallel=False, columns=columns
        )
        transform, direction = self._with_direction(transform, edges, pairs)
        repeats = len(known) - pairs
        if repeats and transform.directed:
            repeats = len(known) - known.ordered_pairs()
        elif repeats:
            repeats -= known.mirror_copy_count()
        transform = transform.model_copy(update={"parallel": self.reading.guesses and repeats > 0})
        del known

        arrays = None if is_alone and _is_plain(transform) else edges.arrays(transform.directed)
        is_insisted_on = table.settings.data.edge_columns is not None
        if arrays and not is_insisted_on and (copies := self.evidence.copying_columns(transform, arrays)):
            transform, arrays = without_columns(transform, arrays, copies)
            treatments |= dict.fromkeys(copies, f"left out: {COPIES_LABELS}")
            arrays = None if is_alone and _is_plain(transform) else arrays
        return PreparedTable(transform, _facts(transform, len(edges), direction, treatments), arrays)

    def _with_direction(self, directed: EdgeTransform, edges: TableEdges, pairs: int) -> tuple[EdgeTransform, str]:
        """(the transform with its direction kept or dropped, which and why in words)"""
        undirected, known = directed.model_copy(update={"directed": False, "ends": None}), edges.seen()
        if directed.kinds[0] != directed.kinds[1]:
            return directed, f"from {directed.kinds[0]} to {directed.kinds[1]}"
        if (given := edges.rows.settings.data.directed) is not None:
            return (directed, "directed") if given else (undirected, "undirected, by data.directed")
        if not len(known):
            return undirected, "undirected, as there are no edges"
        if has_ends_in_order(known, self.ids):
            # An export may have sorted each pair, or ids may rise with time, as they do in citations.
            if not (len(self.evidence.valid) and self.evidence.direction_helps(directed, edges.arrays(directed=True))):
                return undirected, "undirected, as the ends are always in order"
            kept = directed.model_copy(update={"ends_in_order": True})
            return kept, "directed, as that helps on validation data, though the ends are always in order"
        if len(known) >= 2 * pairs and known.is_reciprocated():
            return undirected, "undirected, as every edge is listed both ways"
        return directed, "directed"

    def _fit_columns(self, edges: TableEdges, treatments: dict[str, str]) -> Iterator[EdgeColumn]:
        """Earlier releases ignored these columns, so one that cannot be read is refused only if it was asked for."""
        table, data, room = edges.rows, edges.rows.settings.data, MOST_VALUES
        time = table.time_column or getattr(named_time_column(table), "name", None)
        taken = {fold(self.reading.used_columns.get(claim, "")) for claim in ("label_column", "split_column")}
        for column in table.columns:
            name, insisted = column.name, _is_among(column, data.edge_columns or (), by_number=True)
            cells = Cells(column, data.decimal, _is_among(column, data.categorical_columns), text=False)
            fitted: EdgeColumn | str
            try:
                if _is_among(column, data.ignore_columns) or not (insisted or data.edge_columns is None):
                    fitted = "by the settings"
                elif fold(name) in taken and column.table.has_header and not insisted:
                    fitted = "named as the label or the split"
                else:
                    fitted = fit_column(replace(cells, column=edges.sample(column)), name == time, insisted)
                if isinstance(fitted, EdgeColumn) and max(fitted.width, len(fitted.levels)) > room:
                    fitted = f"an edge has room for {MOST_VALUES} values (data.edge_columns chooses them)"
                if isinstance(fitted, EdgeColumn):
                    treatments[name] = treatment(fitted, edges.read(fitted, cells))
                    room -= max(fitted.width, len(fitted.levels))
                    yield fitted
                    continue
                if insisted and fitted not in ("constant", "empty", "by the settings"):
                    raise InputError(
                        f"Edge column {name!r} cannot be used: {fitted}. Remove it from data.edge_columns."
                    )
            except InputError as error:
                if insisted or isinstance(error, SetupError):
                    raise
                self.reading.note(f"The edge column {name!r} was NOT used. {error}")
                fitted = "a cell cannot be read"
            treatments[name] = f"left out: {fitted}"

    def _apply(self, edges: TableEdges, transform: EdgeTransform) -> PreparedTable:
        table = edges.rows
        treatments = {column.name: "left out: not used in training" for column in table.columns}
        by_name = {fold(column.name): column for column in table.columns} | {c.name: c for c in table.columns}
        for fitted in transform.columns:
            if (column := by_name.get(fitted.column) or by_name.get(fold(fitted.column))) is None:
                raise InputError(
                    f"The model uses the edge column {fitted.column!r}, which this source lacks."
                    + (nearest(fitted.column, treatments) or " Add it, or train with data.edge_columns.")
                )
            treatments[column.name] = treatment(fitted, edges.read(fitted, Cells(column, table.settings.data.decimal)))
        reads_direction = transform.directed and transform.kinds[0] == transform.kinds[1]
        ours, theirs = ([*map(fold, ends or ())] for ends in (table.ends, transform.ends))
        edges.use(transform.columns, turned=reads_direction and bool(ours) and ours == theirs[::-1])
        if reads_direction and self._have_lost_their_direction(edges, transform):
            self.reading.note("The model reads the edges' direction, and these edges seem to have lost theirs.")
        direction = f"{'directed' if transform.directed else 'undirected'}, as in training"
        arrays = edges.arrays(transform.directed)
        return PreparedTable(transform, _facts(transform, len(edges), direction, treatments), arrays)

    def _have_lost_their_direction(self, edges: TableEdges, transform: EdgeTransform) -> bool:
        if len(known := edges.seen()) < 50:
            return False
        return known.is_its_own_mirror() or (not transform.ends_in_order and has_ends_in_order(known, self.ids))


def _is_plain(transform: EdgeTransform) -> bool:
    """Whether the adjacency says all that the table does."""
    return not (transform.directed or transform.parallel or transform.columns)


def _is_among(column: Column, names: tuple[str, ...], by_number: bool = False) -> bool:
    """In a setting that nodes share, a number is about their table."""
    return any(column.table.lookup(name) == column.name for name in names if by_number or not name.isdecimal())


def _title(name: str, kinds: tuple[str, str]) -> str:
    return name or ("-".join(kinds) if all(kinds) else "edges")


def _facts(transform: EdgeTransform, rows: int, direction: str, columns: dict[str, str]) -> EdgeTableFacts:
    shared = transform.model_dump(include={"name", "directed", "parallel"})
    return EdgeTableFacts(**shared, rows=rows, direction=direction, columns=columns)
