"""How a text table is laid out: its delimiter, and where it starts below any titles and comments."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

from jat_pipeline.errors import InputError
from jat_pipeline.tables.header import is_number, names_columns
from jat_pipeline.tables.quotes import RowPattern, stray_quote
from jat_pipeline.tables.text_file import TextFile
from jat_pipeline.tables.text_rows import SPACES, Row, records_of

_DELIMITERS = ("\t", ";", "|", ",", SPACES)
_SAMPLE_CHARACTERS = 2**20
_SAMPLE_ROWS = 2000
_MOST_TITLE_LINES = 30
_MARKUP = r"(?i)\s*(<\?xml|<!doctype|<html|<graphml|\{\s*\"|\[\s*[\[{])"


@dataclass(frozen=True)
class Layout:
    delimiter: str
    width: int
    records: list[Row]  # A sample without remarks, from the header or the first row on.
    titles: list[Row]
    remarks: list[Row]  # Those above the table.
    pattern: RowPattern
    longest_line: int
    fault: str | None  # Raised later, since an edge table may turn out to have another shape altogether.
    rival: str | None  # Another delimiter that may be the true one, if this is an edge list with no header.

    @property
    def comment(self) -> list[str] | None:
        """The cells of the last comment above the table, which may be its header."""
        cells = self.remarks[-1].cells if self.remarks else None
        return [cell for cell in (cells[0].lstrip("#% "), *cells[1:]) if cell] if cells else None


@dataclass(frozen=True)
class _Split:
    """The sample by one delimiter. `share` of its rows have the commonest width."""

    delimiter: str
    records: list[Row]
    width: int
    share: float

    @classmethod
    def of(cls, lines: list[str], delimiter: str, comments: bool | None, with_quotes: bool = True) -> "_Split":
        records = list(islice(records_of(lines, delimiter, with_quotes), _SAMPLE_ROWS))
        widths = [len(row.cells) for row in records if not row.is_marked]
        marked = Counter(len(row.cells) for row in records if row.is_marked and row.may_be_data(len(row.cells)))
        # So many rows of one width are hardly remarks.
        most_remarks = 0 if comments is False and not widths else max(3, len(records) / 2)
        for width, count in marked.most_common(1):
            if width > 1 and count > most_remarks:
                widths += [width] * count
        if not widths:
            return cls(delimiter, records, 0, -1.0)
        # Of equally common widths, the last: titles come first.
        width, count = Counter(reversed(widths)).most_common(1)[0]
        return cls(delimiter, records, width, count / len(widths) if width > 1 else 0.0)

    @property
    def fit(self) -> float:
        return self.share - 0.5 * (self.delimiter == SPACES)  # Free text splits on spaces too.

    @property
    def full_rows(self) -> list[list[str]]:
        full = (row for row in self.records if len(row.cells) == self.width > 1)
        return [row.cells for row in full if not row.is_marked or row.may_be_data(self.width)]

    @property
    def shared_ends(self) -> int:
        """The values that the first two columns share, as an edge list's do."""
        rows = self.full_rows
        return len({row[0] for row in rows} & {row[1] for row in rows})

    @property
    def delimiters_in_ids(self) -> set[str] | None:
        """Those that the first two columns hold. None unless both hold the same, as ids of one sort do."""
        rows = self.full_rows
        first, second = (set("".join(row[end] for row in rows)).intersection(_DELIMITERS) for end in (0, 1))
        return first if first == second else None


def _best_split(splits: list[_Split]) -> _Split:
    best = max(splits, key=lambda split: (split.fit, split.shared_ends))
    spaced = splits[-1]
    if spaced.delimiter != SPACES or spaced.share < max(best.share, 0.75) or best.shared_ends > 1:
        return best
    # In `1 2 0,5` the comma is part of a cell.
    first = next(row for row in spaced.records if len(row.cells) == spaced.width)
    has_own_header = spaced.share > best.share and not any(best.delimiter in cell for cell in first.cells)
    return spaced if (spaced.shared_ends > 1 or has_own_header) and best.delimiter != "\t" else best


def _rival(best: _Split, splits: list[_Split]) -> str | None:
    """`a;1 b;2` splits as evenly at spaces as at semicolons, and only at spaces into ids of one sort."""
    if best.delimiter == "\t" or best.shared_ends > 1:
        return None
    own = best.delimiters_in_ids
    for split in splits:
        if split is best or not split.share >= best.share > 0 or (other := split.delimiters_in_ids) is None:
            continue
        # Where both give ids of one sort, there is doubt only if each one's ids hold the other's delimiter.
        if own is None or (split.delimiter in own and best.delimiter in other):
            return split.delimiter
    return None


def find_layout(file: TextFile, named: Sequence[str], comments: bool | None) -> Layout | None:
    """Return None for a file with nothing but comments. `comments` is the setting `data.comments`."""
    with file.lines() as stream:
        lines = stream.readlines(_SAMPLE_CHARACTERS)
        lines += islice(stream, max(0, 50 - len(lines)))
    if re.match(_MARKUP, "".join(lines[:3])):
        raise InputError(f"{file.path} looks like JSON, XML or a web page, not a table. Save it as CSV or Parquet.")
    if lines and lines[0].startswith("%%MatrixMarket"):
        raise InputError(f"{file.path} is a Matrix Market file. Remove its line of sizes, and its first line.")
    delimiters: tuple[str, ...] = _DELIMITERS
    if lines and (hint := re.fullmatch(r'"?sep=([\t -!#-~])"?\s*', lines[0], re.IGNORECASE)):
        delimiters = (hint[1],)
        lines[0] = "\n"

    splits = [_Split.of(lines, delimiter, comments) for delimiter in delimiters]
    best = _best_split(splits)
    # A stray quote near the top leaves too few rows to judge by.
    if file.has_quotes and (best.fit <= 0.5 or len(best.records) < 4):
        blind = _best_split([_Split.of(lines, delimiter, comments, with_quotes=False) for delimiter in delimiters])
        _check_quotes(file, records_of(lines, blind.delimiter) if blind.fit > 0.5 else (), _pattern(blind, lines))
    pattern = _pattern(best, lines)
    _check_quotes(file, best.records, pattern)
    all_marked = all(row.is_marked for row in best.records if len(row.cells) == best.width)
    marks_comments = not all_marked if comments is None else comments
    remarks = [row for row in best.records if _is_remark(row, best, marks_comments)]
    records = [row for row in best.records if not _is_remark(row, best, marks_comments)]
    if not (best.width and records):
        return None
    start, fault = _first_row(file, best.delimiter, best.width, records, list(named))
    above = [row for row in remarks if row.line < records[start].line]
    longest = max(map(len, lines))
    rival = _rival(best, splits)
    return Layout(best.delimiter, best.width, records[start:], records[:start], above, pattern, longest, fault, rival)


def _is_remark(row: Row, split: _Split, marks_comments: bool) -> bool:
    """Whether a row is a comment. A lone `#` may head a column of row numbers."""
    fits = len(row.cells) == row.filled == split.width > 1 and split.delimiter != SPACES
    if fits and row.cells[0] == "#" and row is split.records[0]:
        return False
    return row.is_remark(split.width) and (marks_comments or not row.may_be_data(split.width))


def _pattern(split: _Split, lines: list[str]) -> RowPattern:
    first = next((row for row in split.records if len(row.cells) == split.width and not row.is_marked), None)
    padded = first is not None and f"{split.delimiter} " in re.sub('"[^"]*"', "", lines[first.line])
    return RowPattern([row for row in split.records if not row.is_marked], split.width, split.delimiter, padded)


def _check_quotes(file: TextFile, records: Iterable[Row], pattern: RowPattern) -> None:
    for row in records:
        if row.end > row.line + 1 and pattern.hides_rows(row.cells):
            raise stray_quote(file.path, row.line + 1, row.end)


def _first_row(
    file: TextFile, delimiter: str, width: int, records: list[Row], named: list[str]
) -> tuple[int, str | None]:
    """Return the index among the `records` of the table's first row, and any doubt about those above it."""
    rows = [record.cells for record in records]

    def may_be_title(record: Row) -> bool:
        return len(record.cells) != width or (width > 1 and record.filled == 1 and bool(record.cells[0]))

    start = next((n for n, record in enumerate(records) if not may_be_title(record)), 0)
    for n, record in enumerate(records[:_MOST_TITLE_LINES]):
        after_gap = n > 0 and record.line > records[n - 1].end
        fits = len(record.cells) == width or (record.filled > 1 and abs(len(record.cells) - width) == 1)
        # A spreadsheet may head groups of columns in a row above their names.
        under_groups = n == start + 1 and 2 * records[start].filled <= record.filled == width
        if (n <= start or after_gap or under_groups) and fits and names_columns(record.cells, rows[n + 1 :], named):
            if n < start and (record.filled < 2 or names_columns(rows[start], rows[start + 1 :], named)):
                continue
            if not any(all(map(is_number, filter(None, title.cells))) for title in records[:n]):
                return n, None
    # With no header to confirm it, a short row at the top may as well be data.
    ids = {cell for row in rows[start:] for cell in row[:2]} if start else set()
    for record in records[:start]:
        has_numbers = any(map(is_number, record.cells)) and delimiter != SPACES
        if record.filled > 1 and (has_numbers or any(not is_number(c) and c in ids for c in record.cells[:2])):
            return start, (
                f"{file.path}, line {record.line + 1} has {len(record.cells)} cells where the rows below have "
                f"{width}. Complete it, or remove it if it is a title."
            )
    return next((n for n, record in enumerate(records[:start]) if _reads_as_data(record, width)), start), None


def _reads_as_data(record: Row, width: int) -> bool:
    """A full row with only its first cell filled, and that a single word."""
    return len(record.cells) == width and " " not in record.cells[0]
