"""Reading an edge table in pieces, and turning its ids into nodes.

Each id belongs to one bucket, by its hash. A piece hands its distinct ids to the buckets, each bucket merges its own,
and this process sees every id once. The nodes' numbers then go back the same way.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat.runtime.compiled import kernel
from jat_pipeline.errors import InputError, SetupError
from jat_pipeline.ingestion.piecewise.outline import Outline, naming_lines
from jat_pipeline.ingestion.piecewise.piece import StoredRows, piece_bytes, tables_of_ends
from jat_pipeline.ingestion.piecewise.steps import Done, Made, Part, Steps, across, cut_at, gathered, table_of
from jat_pipeline.runtime.arrow import TEXT
from jat_pipeline.runtime.limits import check_limit
from jat_pipeline.sources.joining.edge_rows import NEVER, Joined, encoded_ids
from jat_pipeline.tables.cells import plain
from jat_pipeline.tables.parquet import parts_of
from jat_pipeline.tables.table import Column, Table
from jat_pipeline.tables.telling_cells import telling_rows
from jat_pipeline.tables.text import TextTable
from jat_pipeline.tables.text_blocks import BlockParser, blocks_of

_FIRST_CELLS, _SPACED_CELLS = 1000, 20_000  # Some rules look at a column's first cells, and some at its median.


@dataclass(frozen=True)
class _Read:
    rows: int
    lines: dict[str, int]  # Those that were no plain rows, by their sort.


class RowsInPieces:
    """`NumberedRows` that stay in the store. After `joined`, they are `stored`."""

    def __init__(self, steps: Steps, table: Table, ends: tuple[str, str], others: list[str]) -> None:
        self.steps, self.table, self._names = steps, table, [*ends, *others]
        self.outline = Outline(table, steps)
        self._size = piece_bytes(sum(file.stat().st_size for file in parts_of(table.path)))
        self._read = self._read_as_text() or self._read_from_batches()
        sizes = [piece.facts.rows for piece in self._read]
        self._starts, self.count = (np.cumsum(sizes) - sizes).tolist(), sum(sizes)
        check_limit("edges", self.count, table.path)

        merges = [partial(_merge, across(self._read, bucket), self._starts) for bucket in range(len(self._read))]
        self._buckets: list[Done[int]] = steps.run("merging ids", merges, int)
        check_limit("nodes", sum(bucket.facts for bucket in self._buckets), table.path)

    @property
    def spellings(self) -> pa.Array:
        return gathered(across(self._buckets, "ids"))[0][0].combine_chunks()

    @property
    def first_rows(self) -> np.ndarray:
        return np.concatenate([part.arrays() for part in across(self._buckets, "first rows")], axis=1)

    def _read_as_text(self) -> list[Done[_Read]] | None:
        """None unless every block of lines can be parsed alone."""
        table = self.table
        if not isinstance(table, TextTable) or table.body is None:
            return None
        texts = (table_of(pa.array([block], pa.large_binary())) for block in blocks_of(table.body, self._size))
        blocks = across(self.steps.put(({0: text}, None) for text in texts), 0)
        parse = partial(_parse, BlockParser(table.body), self.outline, self._names, len(blocks))
        try:
            read = self.steps.run("reading edges", [partial(parse, block) for block in blocks], _Read)
        except SetupError:
            raise
        except InputError:
            return None
        table.note_skipped(sum((Counter(piece.facts.lines) for piece in read), Counter[str]()))
        return read

    def _read_from_batches(self) -> list[Done[_Read]]:
        batches = self.steps.put(self._batches())
        number = partial(_number_batch, self.outline, self._names, len(batches))
        with naming_lines(self.table):
            return self.steps.run("reading edges", [partial(number, each[0], each.facts) for each in batches], _Read)

    def _batches(self) -> Iterator[Made[int]]:
        """With the row at which each starts. There is at least one."""
        done = 0
        for batch in self.table.batches(self._names) if self.table.names else ():
            cells = table_of(*map(plain, batch.columns))
            for rows in np.array_split(np.arange(len(cells)), min(1 + cells.nbytes // self._size, len(cells))):
                yield {0: cells.slice(rows[0], len(rows))}, done + int(rows[0])
            done += len(cells)
        if not done:
            yield {0: table_of(*(pa.array([], TEXT) for _ in self._names))}, 0

    def joined(self, sources: np.ndarray, targets: np.ndarray) -> Joined:
        count = len(self._read)
        (nodes,) = self.steps.put([(cut_at(table_of(sources, targets), [b.facts for b in self._buckets]), None)])
        places = [
            partial(_place, bucket["places"], bucket["sizes"], nodes[n]) for n, bucket in enumerate(self._buckets)
        ]
        placed: list[Done[None]] = self.steps.run("placing ids", places)
        cells = [tuple(piece[f"cells {n}"] for n in range(len(self._names) - 2)) for piece in self._read]
        join = partial(_join, 1 + self.count // _SPACED_CELLS)
        joins = [
            partial(join, self._read[n]["codes"], across(placed, n), cells[n], self._starts[n]) for n in range(count)
        ]
        joined: list[Done[int]] = self.steps.run("joining edges", joins, int)

        self.stored = StoredRows.of(joined, cells, self._starts)
        columns = []
        for number, name in enumerate(self._names[2:]):
            values, rows = gathered(across(joined, f"telling {number}"))[0].columns
            columns.append(Column(name, plain(values), self.table, rows.combine_chunks()))
        return Joined(self.stored.count, np.empty(0, np.int32), np.empty(0, np.int32), columns)


def _parse(parser: BlockParser, table: Outline, names: list[str], buckets: int, block: Part) -> Made[_Read]:
    lines = Counter[str]()
    cells = parser.cells(block.table()[0][0].as_py(), [table.names.index(name) for name in names], lines)
    return _number(table, names, buckets, cells, 0), _Read(len(cells[0]), dict(lines))


def _number_batch(table: Outline, names: list[str], buckets: int, batch: Part, start: int) -> Made[_Read]:
    cells = batch.table().columns
    return _number(table, names, buckets, cells, start), _Read(len(cells[0]), {})


def _number(
    table: Outline, names: list[str], buckets: int, cells: list[pa.ChunkedArray], start: int
) -> dict[object, pa.Table]:
    """For each bucket, its ids with their side and first row. `codes` are places in all of those, end to end."""
    rows = pa.array(np.arange(start, start + len(cells[0])))
    texts, codes, first_rows = zip(
        *(encoded_ids(Column(names[side], plain(cells[side]), table, rows)) for side in (0, 1)), strict=True
    )
    text = pa.concat_arrays([each.cast(TEXT) for each in texts])
    _, offsets, characters = text.buffers()
    homes = _buckets_of(np.frombuffer(offsets, np.int64, len(text) + 1), np.frombuffer(characters, np.uint8), buckets)
    order, places = np.argsort(homes, kind="stable"), np.empty(len(text), np.int32)
    places[order] = np.arange(len(text))
    sides = (order >= len(texts[0])).astype(np.int8)
    ids = table_of(text.take(order), sides, np.concatenate(first_rows).astype(np.int32)[order])
    return {
        "codes": table_of(places[codes[0]], places[len(texts[0]) :][codes[1]]),
        **{f"cells {number}": table_of(plain(column)) for number, column in enumerate(cells[2:])},
    } | cut_at(ids, np.bincount(homes, minlength=buckets))


@kernel
def _buckets_of(offsets: np.ndarray, characters: np.ndarray, buckets: int) -> np.ndarray:
    """By FNV-1a. Sixteen bits sort fastest, and that many buckets serve 4 TB."""
    homes = np.empty(len(offsets) - 1, np.uint16)
    for cell in range(len(homes)):
        mixed = np.uint64(0xCBF29CE484222325)
        for place in range(offsets[cell], offsets[cell + 1]):
            mixed = (mixed ^ np.uint64(characters[place])) * np.uint64(0x100000001B3)
        homes[cell] = (mixed >> np.uint64(24)) % np.uint64(min(buckets, 2**16))
    return homes


def _merge(parts: list[Part], starts: list[int]) -> Made[int]:
    """A bucket's ids, each once with its first rows, and the places among them of each piece's."""
    listed, sizes = gathered(parts)
    merged = pc.dictionary_encode(listed[0].combine_chunks())
    places, first_rows = merged.indices.to_numpy(), np.full(2 * len(merged.dictionary), NEVER)
    rows = np.repeat(starts, sizes) + listed[2].to_numpy()
    np.minimum.at(first_rows, 2 * places.astype(np.int64) + listed[1].to_numpy(), rows)
    made = {"ids": table_of(merged.dictionary), "first rows": table_of(first_rows[::2], first_rows[1::2])}
    return made | {"places": table_of(places, listed[1]), "sizes": table_of(np.array(sizes))}, len(merged.dictionary)


def _place(listed: Part, sizes: Part, nodes: Part) -> Made[None]:
    """For each piece, the nodes of the ids that it gave this bucket."""
    places, sides = listed.arrays()
    return cut_at(table_of(np.stack(nodes.arrays())[sides, places]), sizes.arrays()[0]), None


def _join(spacing: int, codes: Part, placed: list[Part], cells: tuple[Part, ...], start: int) -> Made[int]:
    nodes = gathered(placed)[0][0].to_numpy()
    first, second = (nodes[each] for each in codes.arrays())
    made, kept = tables_of_ends(first, second), np.flatnonzero((first >= 0) & (second >= 0))
    usual = np.flatnonzero((start + kept < _FIRST_CELLS) | ((start + kept) % spacing == 0))
    for number, part in enumerate(cells):
        values = part.table()[0].combine_chunks().take(kept)
        telling = np.union1d(usual, telling_rows(values))
        made[f"telling {number}"] = table_of(values.take(telling), start + kept[telling])
    return made, len(kept)
