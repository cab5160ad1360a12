"""An edge table's rows, with each id once and each end as a number."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat_pipeline.errors import InputError
from jat_pipeline.runtime.limits import check_limit
from jat_pipeline.sources.joining.ids import IdIndex, id_text
from jat_pipeline.tables.cells import flags, is_list, plain
from jat_pipeline.tables.table import Column, Table

NEVER = np.iinfo(np.int64).max


class Joined(NamedTuple):
    """The edges whose ends are both nodes. Rows that are not held here give no ends, and samples for columns."""

    kept: int
    first: np.ndarray
    second: np.ndarray
    columns: list[Column]


class NumberedRows(Protocol):
    count: int

    @property
    def spellings(self) -> pa.Array:
        """Of the ids, each once."""

    @property
    def first_rows(self) -> np.ndarray:
        """int64 [2, spellings]: where each is first a source, and first a target; or NEVER."""

    def joined(self, sources: np.ndarray, targets: np.ndarray) -> Joined:
        """From each spelling's node as a source and as a target. -1 drops the edge."""


RowReader = Callable[[Table, tuple[str, str], list[str]], NumberedRows]  # Takes the ends' columns, then the others.


class HeldRows:
    """Read in batches by this process, which keeps four bytes for each end."""

    def __init__(self, table: Table, ends: tuple[str, str], others: list[str]) -> None:
        cells, index = {name: list[pa.Array]() for name in others}, IdIndex()
        self._ends: tuple[list[np.ndarray], ...] = ([], [])
        self.first_rows, self.count = np.empty((2, 0), np.int64), 0
        for batch in table.batches([*ends, *others]) if table.names else ():
            rows = pa.array(np.arange(self.count, self.count + len(batch)))
            for side, name in enumerate(ends):
                text, codes, first_rows = encoded_ids(Column(name, plain(batch[name]), table, rows))
                places = index.add(text)
                added = len(index.text) - self.first_rows.shape[1]
                self.first_rows = np.pad(self.first_rows, ((0, 0), (0, added)), constant_values=NEVER)
                np.minimum.at(self.first_rows[side], places, self.count + first_rows)
                self._ends[side].append(places[codes])
            for name, parts in cells.items():
                parts.append(plain(batch[name]))
            self.count += len(batch)
            check_limit("edges", self.count, table.path)
            check_limit("nodes", len(index.text), table.path)
        self.spellings = index.text
        self._columns = [Column(n, pa.concat_arrays(cells.pop(n) or [table.sample[n]]), table) for n in others]

    def joined(self, sources: np.ndarray, targets: np.ndarray) -> Joined:
        first, second = (
            np.concatenate([np.empty(0, np.int32), *(nodes[batch] for batch in batches)])
            for nodes, batches in zip((sources, targets), self._ends, strict=True)
        )
        if (kept := (first >= 0) & (second >= 0)).all():
            return Joined(len(first), first, second, self._columns)
        rows = pa.array(np.flatnonzero(kept))
        return Joined(len(rows), first[kept], second[kept], [column.reordered(rows) for column in self._columns])


def encoded_ids(column: Column) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    """(the ids of a batch's column as text, each cell's place among them, the first cell of each)"""
    if is_list(column.values):
        raise InputError(f"{column.at(0)} holds lists. Give one row for each edge.")
    encoded = pc.dictionary_encode(column.values, null_encoding="encode")
    codes = encoded.indices.to_numpy()
    first_cells = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))  # Codes count up as ids are met.

    def where(place: int) -> str:
        return column.at(int(first_cells[place]))

    text = id_text(encoded.dictionary, where)
    if text.null_count:
        raise InputError(f"{where(int(flags(text.is_null()).argmax()))} has no id. Fill it in, or remove the edge.")
    if not column.table.typed and not pc.any(pc.match_substring(encoded.dictionary, "e+")).as_py():
        text = encoded.dictionary
    return text, codes, first_cells
