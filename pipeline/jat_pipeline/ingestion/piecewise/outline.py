"""A table as tasks know it: all that decides how a cell is read, and none of its file."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce

import pyarrow as pa

from jat_pipeline.errors import InputError, SetupError
from jat_pipeline.ingestion.piecewise.steps import Steps
from jat_pipeline.tables.reading import NumberStyle, Reading
from jat_pipeline.tables.table import BATCH_ROWS, Table

Styles = list[tuple[str, NumberStyle]]  # How numbers were written, by folded column name.


class Outline(Table):
    def __init__(self, table: Table, steps: Steps) -> None:
        super().__init__(table.path, replace(table.reading, notes=[], numbers={}))
        self.names, self.typed, self.has_header = table.names, table.typed, table.has_header
        self.delimiter, self._sample = table.delimiter, steps.share(pa.table(table.sample))

    def batches(self, names: Sequence[str], rows: int = BATCH_ROWS) -> Iterator[pa.Table]:
        """Only the first rows, which show how the table writes its numbers."""
        yield self._sample.table()

    def styles(self) -> Styles:
        """What reading cells through this outline has shown."""
        return [(name, style) for name, styles in list(self.reading.numbers.items()) for style in list(styles)]


def learn(reading: Reading, found: Iterable[Styles]) -> None:
    for styles in found:
        for name, style in styles:
            reading.numbers.setdefault(name, set()).add(style)


def with_line(message: str, table: Table) -> str:
    """An outline can only name a row. The table itself may know its line."""
    place = re.escape(f"{table.path}, row ") + r"(\d+(,\d{3})*)"
    return re.sub(place, lambda row: table.where(int(row[1].replace(",", "")) - 1), message, count=1)


@contextmanager
def naming_lines(*tables: Table) -> Iterator[None]:
    try:
        yield
    except SetupError:
        raise
    except InputError as error:
        raise InputError(reduce(with_line, tables, str(error))) from None
