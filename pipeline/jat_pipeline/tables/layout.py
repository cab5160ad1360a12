"""How a text table is laid out: its delimiter, and where it starts below any titles and comments."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from jat_pipeline.errors import InputError
from jat_pipeline.tables.header import is_number, names_columns
from jat_pipeline.tables.text_file import TextFile

SPACES = " "  # As a delimiter: any run of white space.
_DELIMITERS = ("\t", ";", "|", ",", SPACES)
_SAMPLE_CHARACTERS = 2**20
_MOST_TITLE_LINES = 30
_MARKUP = r"(?i)\s*(<\?xml|<!doctype|<html|<graphml|\{\s*\"|\[\s*[\[{])"
PADDING = " \t\ufeff\u00a0\x1a"


@dataclass(frozen=True)
class Row:
    line: int  # Lines before it.
    end: int  # Lines up to its own last one.
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


@dataclass(frozen=True)
class Layout:
    delimiter: str
    width: int
    records: list[Row]  # A sample, from the header or the first row on.
    titles: list[Row]
    comment: list[str] | None  # The last comment above the table, in cells.


def is_comment(first_cell: str) -> bool:
    """`#python` may be an id, so a comment that fits the table needs a space after its mark."""
    return re.match(r"[#%]+(\s|$)", first_cell) is not None


def records_of(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    """Rows that are not blank."""
    csv.field_size_limit(2**30)
    if delimiter == SPACES:
        rows: Iterator[tuple[int, list[str]]] = ((n, line.split()) for n, line in enumerate(lines, 1))
    else:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        rows = ((reader.line_num, cells) for cells in reader)
    start = 0
    for end, cells in rows:
        record = Row(start, end, [unquoted(cell.strip(PADDING)) for cell in cells])
        start = end
        if record.filled:
            yield record


def unquoted(cell: str) -> str:
    return cell[1:-1] if len(cell) > 1 and cell[0] == cell[-1] == '"' and cell.count('"') == 2 else cell


def find_layout(file: TextFile, named: Iterable[str]) -> Layout | None:
    """None for a file with nothing but comments."""
    with file.lines() as stream:
        lines = stream.readlines(_SAMPLE_CHARACTERS)
        lines += islice(stream, max(0, 50 - len(lines)))
    if re.match(_MARKUP, "".join(lines[:3])):
        raise InputError(f"{file.path} looks like JSON, XML or a web page, not a table. Save it as CSV or Parquet.")
    if lines and lines[0].startswith("%%MatrixMarket"):
        raise InputError(f"{file.path} is a Matrix Market file. Remove its line of sizes, and its first line.")
    delimiters: tuple[str, ...] = _DELIMITERS
    if lines and (hint := re.fullmatch(r'"?sep=(.)"?\s*', lines[0], re.IGNORECASE)):
        delimiters, lines[0] = (hint[1],), "\n"

    best: tuple[float, str, int, list[Row]] | None = None
    for delimiter in delimiters:
        records = list(islice(records_of(lines, delimiter), 2000))
        widths = [len(record.cells) for record in records if not is_comment(record.cells[0])]
        if not widths:
            return None
        # Of equally common widths, the last: titles come first.
        width, count = Counter(reversed(widths)).most_common(1)[0]
        fit = count / len(widths) if width > 1 else 0.0
        fit -= 0.5 * (delimiter == SPACES)  # Free text splits on spaces too.
        if best is None or fit > best[0]:
            best = fit, delimiter, width, records
    assert best is not None
    return _below_titles(file, *best[1:], list(named))


def _below_titles(file: TextFile, delimiter: str, width: int, records: list[Row], named: list[str]) -> Layout:
    def is_remark(record: Row) -> bool:
        first = record.cells[0]
        return is_comment(first) or (first[:1] in ("#", "%") and len(record.cells) != width)

    remarks = [record for record in records if is_remark(record)]
    records = [record for record in records if not is_remark(record)]

    rows = [record.cells for record in records]

    def may_be_title(record: Row) -> bool:
        return len(record.cells) != width or (width > 1 and record.filled == 1 and bool(record.cells[0]))

    start = next((n for n, record in enumerate(records) if not may_be_title(record)), 0)
    for n, record in enumerate(records[:_MOST_TITLE_LINES]):
        after_gap = n > 0 and record.line > records[n - 1].end
        fits = len(record.cells) == width or (record.filled > 1 and abs(len(record.cells) - width) == 1)
        if (n <= start or after_gap) and fits and names_columns(record.cells, rows[n + 1 :], named):
            if n < start and (record.filled < 2 or names_columns(rows[start], rows[start + 1 :], named)):
                continue
            if not any(all(map(is_number, filter(None, title.cells))) for title in records[:n]):
                start = n
                break
    else:
        # With no header to confirm it, a short row at the top may as well be data.
        for record in records[:start]:
            if record.filled > 1 and any(map(is_number, record.cells)) and delimiter != SPACES:
                raise InputError(
                    f"{file.path}, line {record.line + 1} has {len(record.cells)} cells where the rows below have "
                    f"{width}. Complete it, or remove it if it is a title."
                )
        start = next((n for n, record in enumerate(records[:start]) if _reads_as_data(record, width)), start)

    above = [remark for remark in remarks if remark.line < records[start].line]
    comment = [cell for cell in (above[-1].cells[0].lstrip("#% "), *above[-1].cells[1:]) if cell] if above else None
    return Layout(delimiter, width, records[start:], records[:start], comment)


def _reads_as_data(record: Row, width: int) -> bool:
    """A full row with only its first cell filled, and that a single word."""
    return len(record.cells) == width and " " not in record.cells[0]
