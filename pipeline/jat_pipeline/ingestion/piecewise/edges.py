"""The `EdgeList` whose edges stay in the store. This process only copies the finished arrays, a piece at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from jat.graph.csr import DroppedEdges, Graph
from jat.tasks.splits import TEST, TRAIN, VALID
from jat_pipeline.artifacts.edges import EdgeArrays, EdgeColumn
from jat_pipeline.artifacts.kinds import kind_rows
from jat_pipeline.encoders.encoder import Cells
from jat_pipeline.features.direction import Listing
from jat_pipeline.features.edge_columns import Tally
from jat_pipeline.features.edge_list import MOST_ROWS_TO_FIT
from jat_pipeline.ingestion.piecewise.adjacency import Adjacency
from jat_pipeline.ingestion.piecewise.columns import Found, StoredColumn
from jat_pipeline.ingestion.piecewise.outline import Outline, learn, naming_lines
from jat_pipeline.ingestion.piecewise.pairs import ListedInPieces
from jat_pipeline.ingestion.piecewise.piece import Piece, StoredRows
from jat_pipeline.ingestion.piecewise.steps import Done, Made, Part, Steps, across, arrays_of, gathered, table_of
from jat_pipeline.sources.source import EdgeRows, Source
from jat_pipeline.tables.table import Column

_SOME_SEEN = 100


class EdgesInPieces:
    def __init__(self, steps: Steps, source: Source, tables: Iterable[tuple[EdgeRows, StoredRows]]) -> None:
        self._steps, self._nodes, self._last_periods = steps, len(source.ids), [TEST]
        starts = {kind: rows.start for kind, rows in kind_rows(source.kinds or {"": 0}).items()}
        self.tables, some_ends = [], []
        for rows, each in tables:
            kind_starts = starts[rows.settings.kinds[0]], starts[rows.settings.kinds[1]]
            self.tables.append(TableInPieces(steps, rows, each, kind_starts))
            some_ends += [ends + start for ends, start in zip(each.some_ends, kind_starts, strict=True)]
        self._some_ends = np.concatenate(some_ends)

    @property
    def _pieces(self) -> list[Piece]:
        return [piece for table in self.tables for piece in table.pieces]

    def earliest(self, of_nodes: np.ndarray) -> np.ndarray:
        shared, earliest = self._steps.share(table_of(of_nodes)), np.full(self._nodes, TEST, np.int8)
        dated: list[Done[None]] = self._steps.run("dating nodes", [partial(_earliest, p, shared) for p in self._pieces])
        for part in across(dated, 0):
            nodes, periods = part.arrays()
            earliest[nodes] = np.minimum(earliest[nodes], periods)
        return earliest

    def hide_later(self, of_nodes: np.ndarray) -> None:
        shared, self._last_periods = self._steps.share(table_of(of_nodes)), [TRAIN, VALID, TEST]
        for table in self.tables:
            table.pieces = [replace(piece, of_nodes=shared) for piece in table.pieces]

    def topology(self, last_period: int | None = None) -> tuple[Graph, DroppedEdges]:
        graph = self._adjacency.graph(TEST if last_period is None else last_period)
        return graph, self._adjacency.dropped(graph)

    @cached_property
    def _adjacency(self) -> Adjacency:
        return Adjacency(self._steps, self._pieces, self._some_ends, self._nodes, self._last_periods)


class TableInPieces:
    def __init__(self, steps: Steps, rows: EdgeRows, stored: StoredRows, kind_starts: tuple[int, int]) -> None:
        self.rows, self._steps, self._count = rows, steps, stored.count
        self.pieces = [replace(piece, kind_starts=kind_starts) for piece in stored.pieces]
        self._values: dict[str, list[Part]] = {}
        self._width = 0

    def __len__(self) -> int:
        return self._count

    def date(self, column: Column, cutoffs: tuple[str, str], decimal: str | None) -> bool:
        dated = self._read(column, partial(self._stored(column).date, cutoffs=cutoffs, decimal=decimal))
        self.pieces = [replace(piece, dates=done[0]) for piece, done in zip(self.pieces, dated, strict=True)]
        return any(done.facts.has_training_edges for done in dated)

    def sample(self, column: Column) -> Column:
        counts, stored = [done.facts for done in self._seen], self._stored(column)
        spacing = 1 + sum(counts) // MOST_ROWS_TO_FIT
        skips = ((counts - np.cumsum(counts)) % spacing).tolist()
        samples = [partial(stored.sample, piece, skip, spacing) for piece, skip in zip(self.pieces, skips, strict=True)]
        values, rows = gathered(across(self._steps.run(f"sampling {column.name!r}", samples), 0))[0].columns
        return Column(column.name, values.combine_chunks(), column.table, rows.combine_chunks())

    def read(self, fitted: EdgeColumn, cells: Cells) -> list[Tally]:
        stored = self._stored(cells.column)
        read = self._read(
            cells.column, partial(stored.read, fitted=fitted, decimal=cells.decimal, categorical=cells.categorical)
        )
        self._values[fitted.column] = across(read, 0)
        return [done.facts.tally for done in read if done.facts.tally]

    def use(self, columns: list[EdgeColumn], turned: bool = False) -> None:
        self._width = sum(column.width for column in columns)
        self.pieces = [
            replace(piece, values=tuple(self._values[column.column][number] for column in columns), turned=turned)
            for number, piece in enumerate(self.pieces)
        ]

    def seen(self) -> ListedInPieces:
        return self._listed

    def arrays(self, directed: bool) -> EdgeArrays:
        copies: list[list[Part]] = [[] for _ in self.pieces] if directed else self._listed.mirror_copies()
        keeps = [partial(_keep, *each) for each in zip(self.pieces, copies, strict=True)]
        kept: list[Done[int]] = self._steps.run("storing edges", keeps, int)
        total = sum(done.facts for done in kept)

        def rows(*keys: object) -> Iterator[np.ndarray]:
            return (part.arrays()[0] for key in keys for part in across(kept, key))

        mapped = self._steps.mapped
        ends = mapped((2, total), np.int32, rows("first", "second"))
        values = mapped((self._width, total), np.float64, rows(*range(self._width)))
        return EdgeArrays(ends, values, mapped((total,), np.int8, rows("periods")) if self.pieces[0].of_nodes else None)

    @cached_property
    def _seen(self) -> list[Done[int]]:
        return self._steps.run("counting edges", [partial(_count_seen, piece) for piece in self.pieces], int)

    @cached_property
    def _listed(self) -> ListedInPieces:
        first, second = arrays_of(gathered(across(self._seen, 0))[0])
        some = Listing(first, second, np.empty((0, len(first))))
        some = some.reversed() if self.pieces[0].turned else some
        return ListedInPieces(self._steps, self.pieces, sum(done.facts for done in self._seen), some)

    @cached_property
    def _outline(self) -> Outline:
        return Outline(self.rows.columns[0].table, self._steps)

    def _stored(self, column: Column) -> StoredColumn:
        number = [each.name for each in self.rows.columns].index(column.name)
        return StoredColumn(self._outline, column.name, number, self._steps.share(table_of(column.values, column.rows)))

    def _read(self, column: Column, task: Callable[[Piece], Made[Found]]) -> list[Done[Found]]:
        with naming_lines(column.table):
            read = self._steps.run(f"reading {column.name!r}", [partial(task, piece) for piece in self.pieces], Found)
        learn(column.table.reading, (done.facts.styles for done in read))
        return read


def _earliest(piece: Piece, of_nodes: Part) -> Made[None]:
    earliest = piece.ends().earliest(of_nodes.arrays()[0])
    nodes = np.flatnonzero(earliest < TEST).astype(np.int32)
    return {0: table_of(nodes, earliest[nodes])}, None


def _count_seen(piece: Piece) -> Made[int]:
    """With the ends of a few."""
    ends = piece.ends()
    seen = np.flatnonzero(ends.seen)
    return {0: table_of(ends.first[seen[:_SOME_SEEN]], ends.second[seen[:_SOME_SEEN]])}, len(seen)


def _keep(piece: Piece, copies: list[Part]) -> Made[int]:
    ends = piece.ends()
    kept = ends.first != ends.second
    for part in copies:
        kept[part.arrays()[0]] = False
    listing = piece.listing(ends).of(kept)
    rows: dict[object, np.ndarray] = {"first": listing.first, "second": listing.second}
    rows |= enumerate(np.ascontiguousarray(listing.values))
    if ends.periods is not None:
        rows["periods"] = ends.periods[kept]
    return {key: table_of(row) for key, row in rows.items()}, len(listing)
