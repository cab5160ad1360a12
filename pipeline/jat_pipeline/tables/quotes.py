"""Telling a cell of several lines from a stray quote, which swallows the rows below it."""

import re
from collections.abc import Sequence
from pathlib import Path

from jat_pipeline.errors import InputError
from jat_pipeline.tables.cells import MISSING_WORDS
from jat_pipeline.tables.header import is_number
from jat_pipeline.tables.text_rows import Row

LINE_END = r"\r\n?|\n"


class RowPattern:
    """What a table's rows are like, from a sample. `padded` says that a space follows its delimiters."""

    def __init__(self, rows: Sequence[Row], width: int, delimiter: str, padded: bool) -> None:
        self.width = width
        self.delimiter = delimiter
        self.padded = padded
        self._rows = [row.cells for row in rows if len(row.cells) == width and row.end == row.line + 1][:200]
        self._sorts: dict[int, int] = {}

    def hides_rows(self, cells: Sequence[str]) -> bool:
        """Whether this row, without its quotes, would be several rows like the others."""
        lines: list[list[str]] = [[]]
        for cell in cells:
            first, *more = re.split(LINE_END, cell)
            lines[-1] += first.split(self.delimiter) if more else [first]
            lines += [line.split(self.delimiter) for line in more]
        own, *others = lines
        others = [line for line in others if "".join(line).strip() and line[0][:1] not in ("#", "%")]
        fitting = sum(map(self._fits, others))
        return 2 * fitting > len(others) and (len(own) == self.width or fitting > 1)

    def _fits(self, cells: list[str]) -> bool:
        is_prose = self.delimiter in ",;" and not self.padded and all(cell[:1] == " " for cell in cells[1:] or [""])
        if len(cells) != self.width or is_prose:
            return False
        return all(_sort_of(cell.strip().strip('"')) <= self._sort(column) for column, cell in enumerate(cells))

    def _sort(self, column: int) -> int:
        """The loosest sort of cell that the column has, below any header."""
        if column not in self._sorts:
            found = [_sort_of(row[column]) for row in self._rows[1:]]
            self._sorts[column] = max(found) if len(found) >= 3 else 3 if self.width > 1 else 2
        return max(self._sorts[column], 1 if column == 0 else 3 * (column == self.width - 1 > 1))


def _sort_of(cell: str) -> int:
    """Blank, a number, a word, or several."""
    if not cell or cell.lower() in MISSING_WORDS:
        return 0
    return 1 if is_number(cell) else 3 if " " in cell else 2


def stray_quote(path: Path, first: int, last: int) -> InputError:
    """Lines count from 1."""
    return InputError(
        f"{path}: a quote on line {first:,} is not closed on that line, so it swallows the rows down to line {last:,}. "
        'Remove it, or quote the whole cell and double the quote within: "5"" nail". If one cell really holds those '
        "lines, save the table as Parquet."
    )
