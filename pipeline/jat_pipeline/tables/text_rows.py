"""Lines of text as rows of cells, for samples and messages. pyarrow reads the bulk."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

SPACES = " "  # As a delimiter: any run of white space.
PADDING = " \t\ufeff\u00a0\x1a"
SPACED_CELL = r'("(?:[^"]|"")*"|[^ \t\n\r\f\v]+)(?:[ \t\n\r\f\v]+|$)'
COMMENT = r"^[#%]+([ \t\n\r]|$)"  # `#python` may be an id, so a comment that fits the table needs a space.


@dataclass(frozen=True)
class Row:
    line: int  # Lines before it.
    end: int  # Lines up to its own last one.
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def is_marked(self) -> bool:
        return re.match(COMMENT, self.cells[0]) is not None

    def is_remark(self, width: int) -> bool:
        return self.is_marked or (self.cells[0][:1] in ("#", "%") and len(self.cells) != width)

    def may_be_data(self, width: int) -> bool:
        """Whether a row that starts as a comment does could be data, since `# 5` may be an id."""
        return len(self.cells) == width and self.filled >= min(2, width) and bool(self.cells[0].strip("#%"))


def records_of(lines: Iterable[str], delimiter: str, with_quotes: bool = True) -> Iterator[Row]:
    """Yield the rows that are not blank."""
    csv.field_size_limit(2**30)
    if delimiter == SPACES:
        rows: Iterator[tuple[int, list[str]]] = (
            (n, re.findall(SPACED_CELL, line.strip(PADDING + "\r\n"))) for n, line in enumerate(lines, 1)
        )
    else:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, quotechar='"' if with_quotes else None)
        rows = ((reader.line_num, cells) for cells in reader)
    start = 0
    for end, cells in rows:
        record = Row(start, end, [unquoted(cell.strip(PADDING)) for cell in cells])
        start = end
        if any(record.cells):
            yield record


def unquoted(cell: str) -> str:
    return cell[1:-1] if len(cell) > 1 and cell[0] == cell[-1] == '"' and cell.count('"') == 2 else cell
