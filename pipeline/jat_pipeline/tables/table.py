"""What readers see of a table, whatever its format."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from jat_pipeline.errors import InputError, listed, nearest
from jat_pipeline.runtime.arrow import TEXT
from jat_pipeline.tables.cells import fold, is_text, plain
from jat_pipeline.tables.reading import Reading

BATCH_ROWS = 2_000_000


@dataclass(frozen=True)
class Corner:
    """A table's first rows as text, with any header, before anything is made of them."""

    rows: list[list[str]]
    height: int  # Of the whole table, roughly.
    titles: int = 0  # So many of the rows may be titles.


class Table:
    """Columns without a header are named by their number, from 0."""

    names: list[str]
    typed = True  # False when every cell is text.
    has_header = True
    delimiter: str | None = None
    ends: tuple[str, str] | None = None  # Where the format itself says which columns an edge joins.

    def __init__(self, path: Path, reading: Reading, named: Sequence[str] = ()) -> None:
        self.path, self.reading, self.named = path, reading, named

    @classmethod
    def accepts(cls, path: Path) -> bool:
        """Whether the file is in this format."""
        raise NotImplementedError

    def batches(self, names: Sequence[str], rows: int = BATCH_ROWS) -> Iterator[pa.Table]:
        raise NotImplementedError

    def settle_header(self, setting: str, ids: "Table | pa.Array | None") -> None:
        """For formats that may lack a header. `ids` is where else the nodes are named."""

    def corner(self) -> Corner | None:
        """None for a format that can only have the right shape."""
        return None

    def every_cell(self, with_first_row: bool = False) -> Iterator[list[pa.Array]]:
        """Batches of the columns that could hold ids, as text, whatever is later made of the rows."""
        for batch in self.batches(self.names):
            columns = map(plain, batch.columns)
            yield [column.cast(TEXT) for column in columns if is_text(column) or pa.types.is_integer(column.type)]

    def where(self, row: int) -> str:
        """The file and place of data row `row`, for a message."""
        return f"{self.path}, row {row + 1:,}"

    @cached_property
    def columns(self) -> dict[str, "Column"]:
        batches = list(self.batches(self.names))
        if not batches:
            raise InputError(f"{self.path} has no rows.")
        whole = pa.concat_tables(batches)
        return {name: Column(name, plain(whole[name]), self) for name in self.names}

    @cached_property
    def sample(self) -> dict[str, pa.Array]:
        first = next(self.batches(self.names, 10_000), None)
        return {name: pa.array([], pa.large_string()) if first is None else plain(first[name]) for name in self.names}

    def lookup(self, wanted: str) -> str | None:
        """The column of this name, allowing for case and padding, or of this number."""
        if wanted in self.names:
            return wanted
        alike = [name for name in self.names if fold(name) == fold(wanted)]
        if len(alike) > 1:
            raise InputError(f"{self.path} has several columns like {wanted!r}: {listed(alike)}. Give one exactly.")
        if alike:
            return alike[0]
        return self.names[int(wanted)] if wanted.isdecimal() and int(wanted) < len(self.names) else None

    def find(self, wanted: str, setting: str) -> str:
        if (name := self.lookup(wanted)) is not None:
            return name
        if not self.names:
            raise InputError(f"{self.path} is empty. Export it again.")
        about = f"Its columns are {listed(self.names, 20)}."
        if not self.has_header:
            about = f"It seems to have no header, so give a number from 0 to {len(self.names) - 1}."
        raise InputError(f"{self.path} has no column {wanted!r} (data.{setting}).{nearest(wanted, self.names)} {about}")


@dataclass
class Column:
    """`rows` gives each value's row in the table, where they are not the same."""

    name: str
    values: pa.Array
    table: Table
    rows: pa.Array | None = None

    def at(self, place: int) -> str:
        row = place if self.rows is None else self.rows[place].as_py() or 0
        return f"{self.table.where(row)}, column {self.name!r}"

    def refuse(self, wrong: np.ndarray, complaint: str) -> None:
        """Raises for the first cell that is marked `wrong`."""
        if wrong.any():
            raise InputError(f"{self.at(int(wrong.argmax()))} {complaint}")

    def refuse_value(self, wrong: np.ndarray, complaint: str) -> None:
        """The same, quoting the cell."""
        if wrong.any():
            place = int(wrong.argmax())
            raise InputError(f"{self.at(place)}: {self.values[place].as_py()!r} {complaint}")

    def reordered(self, rows: pa.Array) -> "Column":
        """A null in `rows` gives an empty cell."""
        in_table = rows if self.rows is None else self.rows.take(rows)
        return Column(self.name, self.values.take(rows), self.table, in_table)


def gathered(batches: Iterator[pa.RecordBatch], rows: int) -> Iterator[pa.Table]:
    """Small batches joined into tables of at least `rows` rows."""
    waiting, count = [], 0
    for batch in batches:
        waiting.append(batch)
        count += len(batch)
        if count >= rows:
            yield pa.Table.from_batches(waiting)
            waiting, count = [], 0
    if count:
        yield pa.Table.from_batches(waiting)


def starts_with(path: Path, count: int = 8) -> bytes:
    with path.open("rb") as file:
        return file.read(count)
