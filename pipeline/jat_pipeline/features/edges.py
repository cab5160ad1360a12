"""Each edge table as it will be stored: fitted on the edges that training sees, or read as a model's was."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from jat.graph.csr import Graph
from jat.tasks.splits import TRAIN
from jat_pipeline.artifacts.edges import EdgeArrays, EdgeColumn, EdgeTableFacts, EdgeTransform
from jat_pipeline.errors import InputError, listed, nearest
from jat_pipeline.features.direction import Listing, why_undirected
from jat_pipeline.features.edge_columns import MOST_VALUES, fit_column, read_column
from jat_pipeline.features.encoders.encoder import Cells
from jat_pipeline.settings.tables import EdgeSettings
from jat_pipeline.sources.edge_times import named_time_column
from jat_pipeline.sources.source import EdgeRows, Source
from jat_pipeline.tables.cells import fold
from jat_pipeline.tables.reading import Reading
from jat_pipeline.tables.table import Column

_REPEATS = 0.01  # Fewer repeats than this share are slips, and not worth channels of their own.

Read = tuple[EdgeColumn, np.ndarray]


@dataclass(frozen=True)
class PreparedTable:
    transform: EdgeTransform
    facts: EdgeTableFacts
    arrays: EdgeArrays | None  # None if the adjacency says it all.


@dataclass(frozen=True)
class EdgeReader:
    source: Source
    reading: Reading
    periods: np.ndarray | None  # Each edge's, when training is inductive.
    pairs: int  # In the graph that training sees.

    @property
    def tables(self) -> list[EdgeRows]:
        bare = [EdgeRows(EdgeSettings("", None, self.reading.data), slice(None))]
        return bare if self.source.edge_tables is None else self.source.edge_tables

    def fit(self) -> list[PreparedTable]:
        data, columns = self.reading.data, [column for table in self.tables for column in table.columns]
        named = {"edge_columns": data.edge_columns or (), "edge_time_column": filter(None, [data.edge_time_column])}
        for setting, names in named.items():
            for name in names:
                if name.lower() != "none" and not any(_is_among(column, (name,), True) for column in columns):
                    known = listed(column.name for column in columns) or "none"
                    raise InputError(f"The edges have no column {name!r} (data.{setting}). They have: {known}.")
        return [self._fit(table) for table in self.tables]

    def apply(self, transforms: list[EdgeTransform]) -> list[PreparedTable]:
        tables = {table.settings.name: table for table in self.tables}
        ours = {name: table.settings.kinds for name, table in tables.items()}
        if ours != {transform.name: transform.kinds for transform in transforms}:
            raise InputError(
                f"The model reads the edge tables {listed(_title(t.name, t.kinds) for t in transforms)}, and these are "
                f"{listed(_title(*table) for table in ours.items())}. "
                "Give data.edge_tables and the kinds as in training."
            )
        return [self._apply(tables[transform.name], transform) for transform in transforms]

    def _fit(self, table: EdgeRows) -> PreparedTable:
        first, second, kinds = self.source.first[table.rows], self.source.second[table.rows], table.settings.kinds
        seen = first != second if self.periods is None else (first != second) & (self.periods[table.rows] == TRAIN)
        treatments = dict[str, str]()
        read = sorted(self._fit_columns(table, seen, treatments), key=lambda pair: fold(pair[0].column))
        columns, whole = [column for column, _ in read], Listing(first, second, _stacked(read, len(first)))
        known, is_alone = whole.of(seen), len(self.tables) == 1
        pairs = (
            self.pairs if is_alone else Graph.from_edges(known.first, known.second, len(self.source.ids))[0].num_edges
        )

        if kinds[0] != kinds[1]:
            directed, direction = True, f"from {kinds[0]} to {kinds[1]}"
        elif (given := table.settings.data.directed) is not None:
            directed, direction = given, "directed" if given else "undirected, by data.directed"
        else:
            reason = why_undirected(known, self.source.ids, pairs)
            directed, direction = not reason, f"undirected, as {reason}" if reason else "directed"
        repeats = len(known) - pairs
        if repeats and directed:
            repeats = len(known) - known.distinct_pairs()
        elif repeats:
            repeats -= int(np.count_nonzero(known.mirror_copies()))
        del known
        parallel = self.reading.guesses and repeats > _REPEATS * seen.sum()
        transform = EdgeTransform(
            name=table.settings.name,
            kinds=kinds,
            ends=table.ends if directed else None,
            directed=directed,
            parallel=parallel,
            columns=columns,
        )
        is_plain = is_alone and not (directed or parallel or columns)
        arrays = None if is_plain else self._arrays(table, whole, directed)
        return PreparedTable(transform, _facts(transform, len(first), direction, treatments), arrays)

    def _fit_columns(self, table: EdgeRows, seen: np.ndarray, treatments: dict[str, str]) -> Iterator[Read]:
        """Earlier releases ignored these columns, so one that cannot be read is refused only if it was asked for."""
        data, room = table.settings.data, MOST_VALUES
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
                    fitted = fit_column(cells, seen, name == time, insisted)
                if isinstance(fitted, EdgeColumn) and max(fitted.width, len(fitted.levels)) > room:
                    fitted = f"an edge has room for {MOST_VALUES} values (data.edge_columns chooses them)"
                if isinstance(fitted, EdgeColumn):
                    values, treatments[name] = read_column(fitted, cells)
                    room -= max(fitted.width, len(fitted.levels))
                    yield fitted, values
                    continue
                if insisted and fitted not in ("constant", "empty", "by the settings"):
                    raise InputError(
                        f"Edge column {name!r} cannot be used: {fitted}. Remove it from data.edge_columns."
                    )
            except InputError as error:
                if insisted:
                    raise
                self.reading.note(f"The edge column {name!r} was NOT used. {error}")
                fitted = "a cell cannot be read"
            treatments[name] = f"left out: {fitted}"

    def _apply(self, table: EdgeRows, transform: EdgeTransform) -> PreparedTable:
        treatments, read = {column.name: "left out: not used in training" for column in table.columns}, []
        by_name = {fold(column.name): column for column in table.columns} | {c.name: c for c in table.columns}
        first, second = self.source.first[table.rows], self.source.second[table.rows]
        for fitted in transform.columns:
            if (column := by_name.get(fitted.column) or by_name.get(fold(fitted.column))) is None:
                raise InputError(
                    f"The model uses the edge column {fitted.column!r}, which this source lacks."
                    + (nearest(fitted.column, treatments) or " Add it, or train with data.edge_columns.")
                )
            values, treatments[column.name] = read_column(fitted, Cells(column, table.settings.data.decimal))
            read.append((fitted, values))
        whole = Listing(first, second, _stacked(read, len(first)))
        if transform.directed and transform.kinds[0] == transform.kinds[1]:
            if table.ends and transform.ends and [*map(fold, table.ends)] == [*map(fold, transform.ends[::-1])]:
                whole = whole.reversed()
            known = whole.of(first != second)
            if len(known) >= 50 and (known.is_its_own_mirror() or known.has_ends_in_order(self.source.ids)):
                self.reading.note("The model reads the edges' direction, and these edges seem to have lost theirs.")
        direction = f"{'directed' if transform.directed else 'undirected'}, as in training"
        arrays = self._arrays(table, whole, transform.directed)
        return PreparedTable(transform, _facts(transform, len(first), direction, treatments), arrays)

    def _arrays(self, table: EdgeRows, whole: Listing, directed: bool) -> EdgeArrays:
        kept, periods = whole.first != whole.second, None if self.periods is None else self.periods[table.rows]
        if not directed:  # Period by period, so that no later edge takes an earlier one away.
            for rows in [kept] if periods is None else [kept & (periods == each) for each in np.unique(periods)]:
                kept[np.flatnonzero(rows)[whole.of(rows).mirror_copies()]] = False
        listing = whole.of(kept)
        ends = np.stack([listing.first, listing.second], dtype=np.int32, casting="same_kind")
        return EdgeArrays(ends, listing.values, None if periods is None else periods[kept])


def _is_among(column: Column, names: tuple[str, ...], by_number: bool = False) -> bool:
    """In a setting that nodes share, a number is about their table."""
    return any(column.table.lookup(name) == column.name for name in names if by_number or not name.isdecimal())


def _title(name: str, kinds: tuple[str, str]) -> str:
    return name or ("-".join(kinds) if all(kinds) else "edges")


def _stacked(read: list[Read], count: int) -> np.ndarray:
    """Empties `read` as it goes."""
    out = np.empty((sum(column.width for column, _ in read), count))
    stop = len(out)
    while read:
        _, values = read.pop()
        out[stop - len(values) : stop], stop = values, stop - len(values)
    return out


def _facts(transform: EdgeTransform, rows: int, direction: str, columns: dict[str, str]) -> EdgeTableFacts:
    shared = transform.model_dump(include={"name", "directed", "parallel"})
    return EdgeTableFacts(**shared, rows=rows, direction=direction, columns=columns)
