"""What readers see of a table, whatever its format."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from jat_pipeline.artifacts.schema import ColumnType, Dialect
from jat_pipeline.errors import InputError, listed, nearest
from jat_pipeline.runtime.arrow import TEXT
from jat_pipeline.runtime.spelling import fold
from jat_pipeline.tables.cells import is_text, plain
from jat_pipeline.tables.context import Context

BATCH_ROWS = 2**19
_CELLS_IN_A_CORNER = 100_000

T = TypeVar("T")


@dataclass(frozen=True)
class InMemory:
    """A Python object that stands where a file would: an Arrow table, an array, a dict or an imported graph."""

    name: str
    content: Any

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Corner:
    """A table's first rows as text, with any header, before anything is made of them."""

    rows: list[list[str]]
    height: int  # Of the whole table, roughly.
    titles: int = 0  # So many of the rows may be titles.


class Table(ABC):
    """Columns without a header are named by their number, from 0."""

    names: list[str]
    typed = True  # It is False when every cell is text.
    has_header = True
    delimiter: str | None = None
    ends: tuple[str, str] | None = None  # Where the format itself says which columns an edge joins.

    def __init__(self, path: Path, context: Context) -> None:
        self.path = path
        self.context = context

    @abstractmethod
    def batches(self, names: Sequence[str], rows: int = BATCH_ROWS) -> Iterator[pa.Table]:
        """These columns, in the file's order and about `rows` rows at a time."""

    @property
    @abstractmethod
    def height(self) -> int:
        """The number of rows, roughly."""

    @property
    def dialect(self) -> Dialect | None:
        return None

    def settle_header(self, setting: str, ids: "Table | pa.Array | None") -> None:  # noqa: B027
        """Decide whether the first row is a header, in a format that may lack one. `ids` also names the nodes."""

    def corner(self) -> Corner:
        rows = max(3, min(2000, _CELLS_IN_A_CORNER // max(len(self.names), 1)))
        columns = [
            ["" if cell is None else str(cell) for cell in cells[:rows].to_pylist()] for cells in self.sample.values()
        ]
        return Corner([self.names, *map(list, zip(*columns, strict=True))], 1 + self.height)

    def every_cell(self, with_first_row: bool = False) -> Iterator[list[pa.Array]]:
        """Batches of the columns that could hold ids, as text, whatever is later made of the rows."""
        for batch in self.batches(self.names):
            columns = map(plain, batch.columns)
            yield [column.cast(TEXT) for column in columns if is_text(column) or pa.types.is_integer(column.type)]

    def place(self, row: int) -> str:
        """Where a row of data is, for a message."""
        return f"row {row + 1:,}"

    @cached_property
    def columns(self) -> dict[str, "Column"]:
        """The whole table, in memory."""
        batches = list(self.batches(self.names))
        if not batches:
            raise InputError(f"{self.path} has no rows.")
        whole = pa.concat_tables(batches)
        return {name: Column(name, plain(whole[name]), self) for name in self.names}

    @cached_property
    def sample(self) -> dict[str, pa.Array]:
        """The first rows of each column."""
        first = next(self.batches(self.names, 10_000), None)
        return {name: pa.array([], TEXT) if first is None else plain(first[name]) for name in self.names}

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
        """As `lookup`, for a column that must be there."""
        if (name := self.lookup(wanted)) is not None:
            return name
        if not self.names:
            raise InputError(f"{self.path} is empty. Export it again.")
        about = f"Its columns are {listed(self.names, 20)}."
        if not self.has_header:
            about = f"It seems to have no header, so give a number from 0 to {len(self.names) - 1}."
        raise InputError(f"{self.path} has no column {wanted!r} (data.{setting}).{nearest(wanted, self.names)} {about}")


class ArrowTable(Table):
    """A table that is in memory already. `describe` names a row in a message, if its number would not."""

    def __init__(
        self, path: Path, context: Context, content: pa.Table, describe: Callable[[int], str] | None = None
    ) -> None:
        super().__init__(path, context)
        self.names = content.column_names
        self._content = pa.table([plain(column) for column in content.columns], self.names)
        self._describe = describe

    def batches(self, names: Sequence[str], rows: int = BATCH_ROWS) -> Iterator[pa.Table]:
        chosen = self._content.select(list(names))
        return (chosen.slice(start, rows) for start in range(0, len(chosen), rows))

    @property
    def height(self) -> int:
        return len(self._content)

    def place(self, row: int) -> str:
        return self._describe(row) if self._describe else super().place(row)


@dataclass
class Column:
    """Some or all of a column's cells. `rows` gives each one's row in the table, where that is not its index."""

    name: str
    values: pa.Array
    table: Table
    rows: pa.Array | None = None

    def row_of(self, index: int) -> int:
        return index if self.rows is None else self.rows[index].as_py() or 0

    def at(self, index: int) -> str:
        """Where a cell is, for a message."""
        return f"{self.table.path}, {self.table.place(self.row_of(index))}, column {self.name!r}"

    def refuse(self, wrong: np.ndarray, complaint: str) -> None:
        """Raise an error for the first cell that is marked `wrong`."""
        if wrong.any():
            raise InputError(f"{self.at(int(wrong.argmax()))} {complaint}")

    def refuse_value(self, wrong: np.ndarray, complaint: str) -> None:
        """Raise an error that quotes the first cell that is marked `wrong`."""
        if wrong.any():
            index = int(wrong.argmax())
            raise InputError(f"{self.at(index)}: {self.values[index].as_py()!r} {complaint}")

    def take(self, indices: pa.Array | np.ndarray) -> "Column":
        """These cells. A null index gives an empty one."""
        rows = pa.array(indices) if self.rows is None else self.rows.take(indices)
        return Column(self.name, self.values.take(indices), self.table, rows)

    def spaced(self, most: int) -> "Column":
        """At most so many of the cells that are not empty, evenly spaced."""
        if len(self.values) <= most:
            return self
        filled = np.flatnonzero(self.values.is_valid().to_numpy(zero_copy_only=False))
        return self.take(filled[:: 1 + len(filled) // most])

    def chosen_in(self, setting: Mapping[str, T]) -> T | None:
        """The value for this column in a setting that all tables share.

        A kind's column may be given as `kind.column`. A number means a node table's column, or an unnamed one.
        """
        context = self.table.context
        for name, value in reversed(list(setting.items())):
            name = name.removeprefix(f"{context.title}.")
            is_a_number = name.isdecimal() and not (context.holds_edges and self.table.has_header)
            if (is_a_number or fold(name) == fold(self.name)) and self.table.lookup(name) == self.name:
                return value
        return None

    def is_among(self, names: Sequence[str] | None) -> bool:
        return bool(self.chosen_in(dict.fromkeys(names or (), True)))

    @property
    def stored_type(self) -> ColumnType | None:
        """Its type in the model's schema."""
        stored = self.table.context.stored.columns
        return stored.get(self.name) or next(
            (kind for name, kind in stored.items() if fold(name) == fold(self.name)), None
        )


def starts_with(path: Path, count: int = 8) -> bytes:
    with path.open("rb") as file:
        return file.read(count)
