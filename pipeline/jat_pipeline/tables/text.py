"""CSV, TSV and whitespace-separated text. Every cell is read as text, so that no id passes through a float."""

import io
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from jat_pipeline.errors import InputError
from jat_pipeline.tables.cells import among, blanked, flags, is_text, matches, plain
from jat_pipeline.tables.header import has_header, names_columns
from jat_pipeline.tables.layout import PADDING, SPACES, Row, find_layout, is_comment, records_of
from jat_pipeline.tables.reading import Reading
from jat_pipeline.tables.table import BATCH_ROWS, Table, gathered
from jat_pipeline.tables.text_file import TextFile


class TextTable(Table):
    """Until `settle_header` is called, the first row is left out as if it were a header."""

    typed = False

    @classmethod
    def accepts(cls, path: Path) -> bool:
        return True  # It is tried last, and says what else a file seems to be.

    def __init__(self, path: Path, reading: Reading, named: Sequence[str] = ()) -> None:
        super().__init__(path, reading, named)
        self.file = TextFile(path, reading)
        self.layout = find_layout(self.file, named)
        if self.layout and self.layout.titles:
            reading.note(f"{path.name}: skipped {len(self.layout.titles)} line(s) above the table.")
        self.delimiter = self.layout.delimiter if self.layout else None
        self._first = self.layout.records[0] if self.layout else Row(0, 0, [])
        self._skipped_lines = self._first.end
        self._header: list[str] | None = None
        self.names = [str(number) for number in range(self.layout.width if self.layout else 0)]

    def settle_header(self, setting: str, ids: Table | pa.Array | None) -> None:
        self.use_header(getattr(self.reading.data, setting), setting, ids)

    def use_header(self, given: bool | None, setting: str = "", ids: Table | pa.Array | None = None) -> None:
        if self.layout is None:
            return
        first, rows, width = self._first.cells, [row.cells for row in self.layout.records[1:]], self.layout.width
        found = has_header(first, rows, self.named, partial(self._is_id, ids)) if given is None else given
        if found is None:
            raise InputError(
                f"{self.path}: cannot tell whether line {self._first.line + 1} ({', '.join(first[:4])}) is a header "
                f"or data. Set data.{setting} to true or false."
            )
        self.has_header, comment = found, self.layout.comment
        if found:
            self._header, self.names = first, self._names_from(first)
            return
        self._skipped_lines = self._first.line
        if given is None and comment and len(comment) == width and names_columns(comment, rows, self.named):
            self.has_header, self.names = True, self._names_from(comment)

    def _is_id(self, ids: Table | pa.Array | None, cells: list[str]) -> bool | None:
        """A first row that holds an id is data."""
        if isinstance(ids, pa.Array):
            return bool(among(ids, cells).any())
        for other in filter(None, (ids, self)):
            for batch in other.batches(other.names):
                if any(among(plain(column), cells).any() for column in batch.columns if is_text(plain(column[:0]))):
                    return True
        return None if ids is None else False

    def _names_from(self, cells: list[str]) -> list[str]:
        assert self.layout is not None
        width, rows = self.layout.width, self.layout.records[1:]
        if len(cells) == width - 1 and not any(row.cells[-1] for row in rows):
            cells = [*cells, ""]  # Each row ends with a delimiter.
        elif len(cells) == width - 1 and self._quotes_names():
            cells = ["", *cells]  # R leaves its row names without a heading.
        elif len(cells) == width + 1 and not cells[-1]:
            cells = cells[:-1]
        if len(cells) != width:
            raise InputError(
                f"{self.path}, line {self._first.line + 1}: the header has {len(cells)} names but most rows have "
                f"{width} cells. Give each column a name, and quote any cell that holds the delimiter."
            )
        names = [cell.removeprefix("#") or f"(column {number})" for number, cell in enumerate(cells)]
        if repeated := [name for name in set(names) if names.count(name) > 1]:
            raise InputError(f"{self.path} has two columns called {repeated[0]!r}. Rename one.")
        return names

    def _quotes_names(self) -> bool:
        with self.file.lines() as lines:
            return all(line.startswith('"') for line in islice(lines, self._first.line, self._first.line + 2))

    def where(self, row: int) -> str:
        if row <= 2_000_000:  # Beyond that, counting lines would take longer than the read did.
            with closing(self._data_rows()) as rows:
                if found := next(islice(rows, row, None), None):
                    return f"{self.path}, line {self._skipped_lines + found.line + 1:,}"
        return super().where(row)

    def _data_rows(self) -> Generator[Row, None, None]:
        with self.file.lines() as lines:
            rows = records_of(islice(lines, self._skipped_lines, None), self.delimiter or ",")
            yield from (row for row in rows if row.cells != self._header and not self._is_remark(row))

    def _is_remark(self, record: Row) -> bool:
        return is_comment(record.cells[0]) or (len(record.cells) != len(self.names) and record.cells[0][:1] == "#")

    def batches(self, names: Sequence[str], rows: int = BATCH_ROWS) -> Iterator[pa.Table]:
        if self.layout is not None:
            yield from (table.select(list(names)) for table in gathered(self._tidy_batches(rows), rows))

    def _tidy_batches(self, rows: int) -> Iterator[pa.RecordBatch]:
        for cells in self._cells(2**24 if rows >= BATCH_ROWS else 2**22):
            cells = [self._tidy(column) for column in cells]
            dropped = np.zeros(len(cells[0]), bool)
            if self._may_hold(cells[0], "#%"):
                dropped = matches(cells[0], r"^[#%]+(\s|$)")
            if all(column.null_count for column in cells):
                dropped = dropped | np.logical_and.reduce([flags(column.is_null()) for column in cells])
            if self._header and len(self._header) == len(cells) and flags(pc.equal(cells[-1], self._header[-1])).any():
                # Files that were joined end to end repeat their header.
                same = [flags(pc.equal(pc.fill_null(c, ""), name)) for c, name in zip(cells, self._header, strict=True)]
                dropped = dropped | np.logical_and.reduce(same)
            batch = pa.record_batch(cells, self.names)
            yield batch.filter(~dropped) if dropped.any() else batch

    @staticmethod
    def _may_hold(column: pa.Array, characters: str) -> bool:
        """A scan of the bytes, far quicker than a pattern on each cell."""
        data = column.buffers()[2]
        return data is not None and any((np.frombuffer(data, np.uint8) == ord(c)).any() for c in characters)

    def _tidy(self, column: pa.Array) -> pa.Array:
        column = pc.utf8_trim(column, PADDING + "\r\n")
        if self._may_hold(column, '"'):  # Quotes after padding, or between spaces, which pyarrow leaves on.
            column = pc.replace_substring_regex(column, r'^"\s*([^"]*?)\s*"$', r"\1")
        return blanked(column, flags(pc.equal(pc.binary_length(column), 0)))

    def _cells(self, block_size: int) -> Iterator[list[pa.Array]]:
        by_spaces, misfits = self.delimiter == SPACES, []
        names = ["line"] if by_spaces else self.names

        def skip_or_fail(row: csv.InvalidRow) -> str:
            text = row.text.strip(PADDING + '"' + (self.delimiter or ""))
            if not text or text[0] == "#" or is_comment(text):
                return "skip"
            misfits.append(row.text)
            return "error"

        with self.file.open() as raw:
            stream = pa.transcoding_input_stream(raw, self.file.encoding, "utf-8")
            self._skip_lines(stream)
            try:
                reader = csv.open_csv(
                    stream,
                    csv.ReadOptions(column_names=names, block_size=block_size, use_threads=False),
                    csv.ParseOptions(
                        delimiter="\x1f" if by_spaces else self.delimiter,
                        quote_char=False if by_spaces else '"',
                        newlines_in_values=not by_spaces,
                        invalid_row_handler=skip_or_fail,
                    ),
                    csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
                )
                for batch in reader:
                    yield (self._split_on_spaces(batch[0]) if by_spaces else self._without_open_quotes(batch.columns))
            except pa.ArrowInvalid as error:
                if "Empty CSV file" not in str(error):
                    raise self._misfit(misfits[0] if misfits else str(error)) from None

    def _skip_lines(self, stream: pa.NativeFile) -> None:
        with self.file.lines() as lines:
            size = len("".join(islice(lines, self._skipped_lines)).encode())
        if size and stream.read(size).startswith(b"\xef\xbb\xbf"):
            stream.read(3)

    def _without_open_quotes(self, cells: list[pa.Array]) -> list[pa.Array]:
        """A quote that is never closed swallows the rows after it into the last cell."""
        if self._may_hold(cells[-1], "\n"):
            for cell in cells[-1].filter(matches(cells[-1], r"\n"))[-3:].to_pylist():
                rows = list(records_of(io.StringIO(cell, newline=""), self.delimiter or ","))[1:]
                if rows and cell.endswith("\n") and all(len(row.cells) == len(cells) for row in rows):
                    raise InputError(
                        f"{self.path}: the quote before {cell[:30]!r} is never closed. Close or remove it."
                    )
        return cells

    def _split_on_spaces(self, lines: pa.Array) -> list[pa.Array]:
        lines = pc.utf8_trim(lines, PADDING)
        parts = pc.ascii_split_whitespace(lines)
        misfit = pc.list_value_length(parts).to_numpy() != len(self.names)
        if misfit.any():
            if len(wrong := lines.filter(misfit & ~matches(lines, r"^([#%]|$)"))):
                raise self._misfit(wrong[0].as_py())
            parts = parts.filter(~misfit)
        return [pc.list_element(parts, number) for number in range(len(self.names))]

    def _misfit(self, text: str) -> InputError:
        place = " has a row"
        with closing(self._data_rows()) as rows:
            if wrong := next((row for row in rows if len(row.cells) != len(self.names)), None):
                place = f", line {self._skipped_lines + wrong.line + 1:,} has {len(wrong.cells)} cell(s)"
        return InputError(
            f"{self.path}{place} where the table has {len(self.names)}: {text[:80]!r}. "
            "Complete or remove that row, and quote any cell that holds the delimiter."
        )
