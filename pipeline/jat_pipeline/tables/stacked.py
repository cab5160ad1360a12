"""A table below the rows of an earlier one, as today's edges are below their history."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from jat_pipeline.artifacts.schema import Dialect
from jat_pipeline.errors import InputError
from jat_pipeline.runtime.arrow import TEXT
from jat_pipeline.runtime.spelling import fold
from jat_pipeline.tables.cells import as_text, plain
from jat_pipeline.tables.table import BATCH_ROWS, Table


class StackedTable(Table):
    """Both headers must be settled. A column that just one of the tables has is empty in the other's rows."""

    def __init__(self, earlier: Table, later: Table) -> None:
        super().__init__(Path(f"{later.path} with its history"), later.context)
        self._parts = earlier, later
        self.names = [*later.names, *(name for name in earlier.names if later.lookup(name) is None)]
        self.typed = earlier.typed and later.typed
        self.has_header = later.has_header
        self.delimiter = later.delimiter
        self.ends = later.ends
        stored = later.context.stored
        needed = {fold(name) for name in (*stored.links, *stored.columns)}
        for part in self._parts:
            for name in self.names:
                if fold(name) in needed and part.lookup(name) is None:
                    raise InputError(f"{part.path} lacks the column {name!r}. The model reads it, so add it.")

    @cached_property
    def earlier_rows(self) -> int:
        earlier = self._parts[0]
        return sum(map(len, earlier.batches(earlier.names[:1])))

    @property
    def height(self) -> int:
        return sum(part.height for part in self._parts)

    @property
    def dialect(self) -> Dialect | None:
        return self._parts[1].dialect

    def place(self, row: int) -> str:
        earlier, later = self._parts
        if row < self.earlier_rows:
            return f"{earlier.place(row)} of {earlier.path.name}"
        return f"{later.place(row - self.earlier_rows)} of {later.path.name}"

    def batches(self, names: Sequence[str], rows: int = BATCH_ROWS) -> Iterator[pa.Table]:
        types = {name: self._type_of(name) for name in names}
        for part in self._parts:
            own = {name: found for name in names if (found := part.lookup(name)) is not None}
            for batch in part.batches(list(dict.fromkeys(own.values())) or part.names[:1], rows):
                columns = {name: pa.nulls(len(batch), kind) for name, kind in types.items()}
                for name, found in own.items():
                    cells = plain(batch[found])
                    columns[name] = cells if cells.type == types[name] else as_text(cells)
                yield pa.table(columns)

    def _type_of(self, name: str) -> pa.DataType:
        """A column whose two parts differ in type is read as text."""
        types = {part.sample[found].type for part in self._parts if (found := part.lookup(name)) is not None}
        return types.pop() if len(types) == 1 else TEXT
