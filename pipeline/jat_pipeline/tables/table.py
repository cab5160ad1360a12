"""What readers see of a table, whatever its format."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from jat_pipeline.errors import InputError, listed, nearest
from jat_pipeline.tables.cells import fold, plain

BATCH_ROWS = 2_000_000


class Table:
    """Columns without a header are named by their number, from 0."""

    path: Path
    names: list[str]
    typed: bool  # False when every cell is text.
    has_header: bool = True
    delimiter: str | None = None

    def batches(self, names: Sequence[str], rows: int = BATCH_ROWS) -> Iterator[pa.Table]:
        raise NotImplementedError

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
        about = (
            f"Its columns are {listed(self.names, 20)}."
            if self.has_header
            else (f"It seems to have no header, so give a number from 0 to {len(self.names) - 1}.")
        )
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

    def reordered(self, rows: pa.Array) -> "Column":
        """A null in `rows` gives an empty cell."""
        return Column(
            self.name, self.values.take(rows), self.table, rows if self.rows is None else self.rows.take(rows)
        )
