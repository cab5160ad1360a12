"""The rows of a text table below its titles and header. Each line is read, or counted as skipped."""

import re
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from jat_pipeline.errors import InputError
from jat_pipeline.tables.cells import blanked, flags, matches
from jat_pipeline.tables.context import Context
from jat_pipeline.tables.layout import Layout
from jat_pipeline.tables.quotes import LINE_END, stray_quote
from jat_pipeline.tables.text_file import TextFile
from jat_pipeline.tables.text_rows import COMMENT, PADDING, SPACED_CELL, SPACES, Row, records_of

TITLES = "line(s) above the table"
COMMENTS = "comment(s)"
EMPTY = "empty line(s)"
HEADERS = "repeated header(s)"
MARKED = "marked"  # Rows that are read, though they start as a comment does.
RUN_ON = "run on"  # The later lines of a quoted cell.
DOUBTFUL = "doubtful"  # Comments that would fit the table.
MISFITS = "misfits"  # Lines that count as comments only since they do not fit it.
_UNUSED = "\x1f"


@dataclass(frozen=True)
class TextBody:
    file: TextFile
    layout: Layout
    start: int  # Lines before it.
    all_marks_are_comments: bool  # Even `#python`.
    header: list[str] | None = None
    marked_rows_are_data: Callable[[], bool] = lambda: True  # Asked only if there are any.

    def batches(self, block_size: int, tally: Counter[str]) -> Iterator[list[pa.Array]]:
        """Yield columns of trimmed text, null where empty. `tally` counts the lines that are no plain rows."""
        for raw in self._cells(max(block_size, 8 * self.layout.longest_line), tally):
            run_on = self._run_on_lines(raw)
            cells = [_tidy(column, self.file.has_quotes) for column in raw]
            dropped = self._dropped(cells, raw[-1], tally)
            if (run_on[dropped & flags(cells[0].is_valid())]).any():
                raise self._fault(lambda row: row.is_marked and row.end > row.line + 1, "a comment with a quote")
            tally[RUN_ON] += int(run_on.sum())
            yield pa.record_batch(cells, [""] * len(cells)).filter(~dropped).columns if dropped.any() else cells

    @contextmanager
    def open(self) -> Iterator[pa.NativeFile]:
        """Open the body as a stream of UTF-8."""
        with self.file.lines() as lines:
            size = len("".join(islice(lines, self.start)).encode())
        with self.file.open() as raw:
            stream = pa.transcoding_input_stream(raw, self.file.encoding, "utf-8")
            if size and stream.read(size).startswith(b"\xef\xbb\xbf"[:size]):
                stream.read(3)
            yield stream

    def line_of(self, row: int) -> int | None:
        """The number in the file, from 1, of the line on which a row of data starts."""
        with closing(self._rows()) as rows:
            found = next(islice(filter(self._is_data, rows), row, None), None)
        return None if found is None else self.start + found.line + 1

    def _rows(self) -> Generator[Row, None, None]:
        with self.file.lines() as lines:
            yield from records_of(islice(lines, self.start, None), self.layout.delimiter)

    def _first_row(self, is_wanted: Callable[[Row], bool]) -> Row | None:
        with closing(self._rows()) as rows:
            return next(filter(is_wanted, rows), None)

    def _is_data(self, row: Row) -> bool:
        if row.is_remark(self.layout.width):
            return row.may_be_data(self.layout.width) and self.marked_rows_are_data()
        return row.cells != self.header and not (self.all_marks_are_comments and row.cells[0][:1] in ("#", "%"))

    def _dropped(self, cells: list[pa.Array], last_untrimmed: pa.Array, tally: Counter[str]) -> np.ndarray:
        nothing = np.zeros(len(cells[0]), bool)
        found = dict.fromkeys((EMPTY, COMMENTS, HEADERS), nothing)
        if all(column.null_count for column in cells):
            found[EMPTY] = _filled(cells) == 0
        if _may_hold(cells[0], "#%") and (marked := matches(cells[0], "^[#%]")).any():
            spaced = matches(cells[0], COMMENT)
            whole = spaced & (_filled(cells) >= min(2, len(cells))) & matches(cells[0], "[^#%]")
            if not self.layout.pattern.padded:
                whole &= ~matches(last_untrimmed, "^ ")  # `# one, two` is prose.
            kept = whole if whole.any() and self.marked_rows_are_data() else nothing
            found[COMMENTS] = marked if self.all_marks_are_comments else spaced & ~kept
            tally[DOUBTFUL] += int(np.sum(whole & ~kept))
            tally[MARKED] += int(np.sum(marked & ~found[COMMENTS]))
        if self.header and len(self.header) == len(cells):  # Files that were joined end to end repeat their header.
            same = ~nothing
            for column, name in zip(cells, self.header, strict=True):
                if not (same := same & flags(pc.equal(column, name) if name else column.is_null())).any():
                    break
            found[HEADERS] = same & ~found[COMMENTS]
        tally.update({why: int(rows.sum()) for why, rows in found.items()})
        return np.logical_or.reduce(list(found.values()))

    def _run_on_lines(self, cells: list[pa.Array]) -> np.ndarray:
        """Count each row's lines after its first, and refuse a quote that swallows other rows."""
        lines = np.zeros(len(cells[0]), int)
        suspect = np.zeros(len(cells[0]), bool)
        for column in cells if self.file.has_quotes else ():
            if _may_hold(column, "\n\r"):
                lines += (own := pc.count_substring_regex(column, LINE_END).to_numpy())
                suspect |= (own > 0) & (pc.count_substring(column, self.layout.delimiter).to_numpy() >= len(cells) - 1)
        hides_rows = self.layout.pattern.hides_rows
        if suspect.any() and any(map(hides_rows, zip(*(c.filter(suspect).to_pylist() for c in cells), strict=True))):
            raise self._fault(lambda row: hides_rows(row.cells), "a quote that swallows the rows below it")
        return lines

    def _cells(self, block_size: int, tally: Counter[str]) -> Iterator[list[pa.Array]]:
        delimiter = self.layout.delimiter
        misfits = []
        by_spaces = delimiter == SPACES
        names = [str(number) for number in range(1 if by_spaces else self.layout.width)]

        def skip_or_fail(row: csv.InvalidRow) -> str:
            text = row.text.lstrip(PADDING + '"')
            is_empty = not text.strip(PADDING + '"' + delimiter)
            if (is_empty or text[0] in "#%") and not re.search(LINE_END, text):
                tally.update([EMPTY] if is_empty else [COMMENTS, MISFITS])
                return "skip"
            misfits.append(row.text)
            return "error"

        with self.open() as stream:
            try:
                reader = csv.open_csv(
                    stream,
                    csv.ReadOptions(column_names=names, block_size=min(block_size, 2**30), use_threads=False),
                    csv.ParseOptions(
                        delimiter=_UNUSED if by_spaces else delimiter,
                        quote_char=False if by_spaces else '"',
                        newlines_in_values=not by_spaces,
                        ignore_empty_lines=False,
                        invalid_row_handler=skip_or_fail,
                    ),
                    csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
                )
                for batch in reader:
                    yield self._split_on_spaces(batch[0], tally) if by_spaces else batch.columns
            except pa.ArrowInvalid as error:
                if self._first_row(lambda row: True):  # Arrow also refuses a body with no lines.
                    raise self._misfit(misfits[0] if misfits else str(error)) from None

    def _split_on_spaces(self, lines: pa.Array, tally: Counter[str]) -> list[pa.Array]:
        lines = pc.utf8_trim(lines, PADDING)
        if self.file.has_quotes:
            ended = pc.replace_substring_regex(lines, SPACED_CELL, rf"\1{_UNUSED}")
            parts = pc.split_pattern(pc.utf8_rtrim(ended, _UNUSED), _UNUSED)
        else:
            parts = pc.ascii_split_whitespace(lines)
        misfit = pc.list_value_length(parts).to_numpy() != self.layout.width
        if misfit.any():
            odd = lines.filter(misfit)
            empty = matches(odd, "^$")
            remarks = matches(odd, "^[#%]")
            if len(wrong := odd.filter(~empty & ~remarks)):
                raise self._misfit(wrong[0].as_py())
            tally.update({EMPTY: int(empty.sum()), COMMENTS: int(remarks.sum()), MISFITS: int(remarks.sum())})
            parts = parts.filter(~misfit)
        cells = [pc.list_element(parts, number) for number in range(self.layout.width)]
        return list(map(_unquoted, cells)) if self.file.has_quotes else cells

    def _misfit(self, text: str) -> InputError:
        width = self.layout.width

        def is_wrong(row: Row) -> bool:
            return len(row.cells) != width and (row.end > row.line + 1 or not row.is_remark(width))

        return self._fault(is_wrong, f"a row that does not fit its {width} columns: {text[:80]!r}")

    def _fault(self, is_wrong: Callable[[Row], bool], what: str) -> InputError:
        """Arrow does not count lines, so the file is read again for the place."""
        row = self._first_row(is_wrong)
        path = self.file.path
        fix = "Complete or remove that row, and quote any cell that holds the delimiter."
        if row is None:
            return InputError(f"{path} has {what}. {fix}")
        first = self.start + row.line + 1
        text = self.layout.delimiter.join(row.cells)
        if row.end > row.line + 1:
            return stray_quote(path, first, self.start + row.end)
        if text.count('"') % 2:
            fix += " It has a quote that is not closed."
        return InputError(
            f"{path}, line {first:,} has {len(row.cells)} cell(s) where the table has {self.layout.width}: "
            f"{text[:80]!r}. {fix}"
        )


def note_lines(path: Path, tally: Counter[str], context: Context) -> None:
    name = path.name
    note = context.note
    if skipped := [f"{tally[why]:,} {why}" for why in (TITLES, COMMENTS, EMPTY, HEADERS) if tally[why]]:
        note(f"{name}: skipped {', '.join(skipped)}.")
    if tally[DOUBTFUL] and context.data.comments is None:
        note(f"{name}: {tally[DOUBTFUL]:,} comment(s) fit the table. If they are rows, set data.comments to false.")
    if tally[MARKED] and context.data.comments is None:
        note(
            f"{name}: {tally[MARKED]:,} row(s) start with # or % and fit the table, so were read. "
            "If they are comments, set data.comments."
        )
    if tally[MARKED] and tally[MISFITS]:
        note(
            f"{name}: {tally[MISFITS]:,} comment(s) start with # or %, as some rows do, and have too many or too few "
            "cells. If they are rows, give them one cell for each column."
        )
    if tally[RUN_ON]:
        note(f"{name}: {tally[RUN_ON]:,} line(s) continue a quoted cell of the line above.")


def _unquoted(column: pa.Array) -> pa.Array:
    inner = pc.replace_substring(pc.utf8_slice_codeunits(column, 1, -1), '""', '"')
    return pc.if_else(matches(column, '^".*"$'), inner, column)


def _filled(cells: list[pa.Array]) -> np.ndarray:
    return sum((flags(column.is_valid()) for column in cells), np.zeros(len(cells[0]), int))


def _may_hold(column: pa.Array, characters: str) -> bool:
    """Whether any of these characters occurs. A scan of the bytes is far quicker than a pattern on each cell."""
    data = column.buffers()[2]
    return data is not None and any((np.frombuffer(data, np.uint8) == ord(c)).any() for c in characters)


def _tidy(column: pa.Array, has_quotes: bool) -> pa.Array:
    data = np.frombuffer(column.buffers()[2] or b"", np.int8)
    if data.min(initial=127) <= ord(" "):  # All padding is such a byte, as is any that is not ASCII.
        column = pc.utf8_trim(column, PADDING + "\r\n")
    if has_quotes and _may_hold(column, '"'):  # Quotes after padding, or between spaces, which pyarrow leaves on.
        column = pc.replace_substring_regex(column, r'^"\s*([^"]*?)\s*"$', r"\1")
    return blanked(column, pc.binary_length(column).to_numpy() == 0)
