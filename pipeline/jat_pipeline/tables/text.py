"""CSV, TSV and whitespace-separated text. Every cell is read as text, so that no id passes through a float."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from pathlib import Path

import pyarrow as pa

from jat_pipeline.artifacts.schema import Dialect
from jat_pipeline.errors import InputError
from jat_pipeline.tables import marked_rows
from jat_pipeline.tables.cells import among
from jat_pipeline.tables.context import Context
from jat_pipeline.tables.header import has_header, is_numbering, may_be_an_edge, names_columns
from jat_pipeline.tables.layout import find_layout
from jat_pipeline.tables.table import BATCH_ROWS, Corner, Table
from jat_pipeline.tables.text_body import (
    COMMENTS,
    DOUBTFUL,
    EMPTY,
    TITLES,
    TextBody,
    note_lines,
)
from jat_pipeline.tables.text_file import TextFile
from jat_pipeline.tables.text_rows import PADDING, SPACES, Row

_BLOCK = 2**23
_SMALL_BLOCK = 2**20


class TextTable(Table):
    """Until `settle_header` is called, the first row is left out as if it were a header."""

    typed = False

    def __init__(self, path: Path, context: Context, named: Sequence[str] = (), shown_as: Path | None = None) -> None:
        """`shown_as` is what messages call a file that jat itself has written, in UTF-8."""
        super().__init__(shown_as or path, context)
        self.named = named
        self.file = TextFile(path, context, shown_as)
        self.layout = layout = find_layout(self.file, named, context.data.comments)
        self.delimiter = layout.delimiter if layout else None
        self.names = [str(number) for number in range(layout.width if layout else 0)]
        self._first = layout.records[0] if layout else Row(0, 0, [])
        self._rows = [row.cells for row in layout.records[1:]] if layout else []
        self.body = TextBody(self.file, layout, self._first.end, bool(context.data.comments)) if layout else None
        self._above: Counter[str] | None = None  # The lines before the body, once the header is settled.

    @property
    def height(self) -> int:
        return self.file.height

    @property
    def dialect(self) -> Dialect:
        return Dialect(encoding=self.file.encoding, delimiter=self.delimiter, header=self.has_header)

    def corner(self) -> Corner:
        rows = [row.cells for row in (*self.layout.titles, *self.layout.records)] if self.layout else []
        last = self.layout.records[-1].end if self.layout else 0
        return Corner(rows, len(rows) + max(0, self.file.height - last), len(self.layout.titles) if self.layout else 0)

    def settle_header(self, setting: str, ids: Table | pa.Array | None) -> None:
        given = getattr(self.context.data, setting)
        if self.layout is None or self.body is None:
            as_rows = find_layout(self.file, self.named, comments=False)
            doubtful = Counter({DOUBTFUL: len(as_rows.records) if as_rows else 0})
            note_lines(self.path, self._count_above(None) + doubtful, self.context)
            return
        if self.layout.fault:
            raise InputError(self.layout.fault)
        first = self._first
        comment = self.layout.comment
        width = self.layout.width
        self.has_header = self._find_header(setting, ids) if given is None else given
        start = first.line
        header_lines = 0
        if self.has_header:
            self.names = self._names_from(first.cells, setting)
            start = first.end
        elif given is None and comment and len(comment) == width and names_columns(comment, self._rows, self.named):
            self.has_header = True
            self.names = self._names_from(comment, setting)
            header_lines = 1
        elif not self.layout.titles:  # What looks like remarks may be the first rows.
            start = next((remark.line for remark in self.layout.remarks if remark.may_be_data(width)), start)
        if not self.has_header and setting == "edges_header":
            self._note_doubtful_split(self.layout.rival)
        self._above = self._count_above(min(start, first.line)) - Counter({COMMENTS: header_lines})
        raw = replace(self.body, start=start, header=first.cells if start == first.end else None)
        self.body = replace(raw, marked_rows_are_data=cache(partial(self._marked_rows_are_data, raw, ids)))

    def _note_doubtful_split(self, rival: str | None) -> None:
        ends = self._first.cells[:2]
        split = f"{self.path.name} was split at {self.delimiter!r}, so its first row starts {ends}."
        if rival:
            self.context.note(
                f"{split} It splits as evenly at {rival!r}: if that is its delimiter, "
                f"add {'sep=' + rival!r} as its first line."
            )
        elif any(cell.count('"') % 2 for cell in ends):
            self.context.note(f"{split} That leaves a quote open: if it has another delimiter, add a header.")

    def _find_header(self, setting: str, ids: Table | pa.Array | None) -> bool:
        first = self._first.cells
        found = has_header(first, self._rows, self.named, partial(self._is_id, ids))
        line = f"line {self._first.line + 1} ({', '.join(first[:4])})"
        if found is None:
            raise InputError(
                f"{self.path}: cannot tell whether {line} is a header or data. Set data.{setting} to true or false."
            )
        if found and setting == "edges_header" and may_be_an_edge(first, self._rows, self.named):
            self.context.note(
                f"{self.path.name}: {line} was read as a header. If it is data, set data.{setting} to false."
            )
        if not found and is_numbering(first) and self.delimiter != SPACES and self._rows:
            found = self._numbers_are_no_ids(setting == "edges_header", ids)
            if found or setting == "edges_header":
                taken, other = ("a header, as pandas writes one", "data") if found else ("data", "pandas' header")
                self.context.note(
                    f"{self.path.name}: {line} was read as {taken}. If it is {other}, set data.{setting} to "
                    f"{str(not found).lower()}."
                )
        return found

    def _numbers_are_no_ids(self, are_edges: bool, ids: Table | pa.Array | None) -> bool:
        """Whether the numbers of a first row such as `0,1` are plainly no nodes."""
        own = {"0", "1"} if are_edges else {"0"}
        below = [cell for row in self._rows for cell in row[: len(own)] if cell]
        if are_edges and isinstance(ids, Table):
            wanted = own | set(below[:20])
            held = dict[int, set[str]]()
            for cells in ids.every_cell(with_first_row=True):
                for number, column in enumerate(cells):
                    held.setdefault(number, set()).update(column.filter(among(column, wanted)).to_pylist())
            if full := [each for each in held.values() if each >= set(below[:20])]:
                return not any(each >= own for each in full)
        if not are_edges and (self._is_id(ids, ["0"], alone=True) or "0" in below):
            return self.context.data.nodes is not None and "0" in below and len(set(below)) == len(below)
        are_far = not any(cell.isdecimal() and int(cell[:20]) <= len(own) for cell in below)
        return are_far and not (are_edges and self._holds(self, list(own), 2))

    def _is_id(self, ids: Table | pa.Array | None, cells: list[str], alone: bool = False) -> bool | None:
        """A first row that holds an id is data. Unless `ids` stand `alone`, its other rows are searched too."""
        if isinstance(ids, pa.Array):
            return bool(among(ids, cells).any())
        if (ids and self._holds(ids, cells)) or (not alone and self._holds(self, cells)):
            return True
        return None if ids is None else False

    @staticmethod
    def _holds(table: Table, cells: list[str], columns: int | None = None) -> bool:
        return any(among(column, cells).any() for batch in table.every_cell() for column in batch[:columns])

    def every_cell(self, with_first_row: bool = False) -> Iterator[list[pa.Array]]:
        if self.body is None:
            return
        is_unsettled = with_first_row and self._above is None
        if is_unsettled and not has_header(self._first.cells, self._rows, self.named, lambda cells: None):
            yield [pa.array([cell]) for cell in self._first.cells]
        yield from replace(self.body, marked_rows_are_data=lambda: True).batches(_BLOCK, Counter())

    def _marked_rows_are_data(self, raw: TextBody, ids: Table | pa.Array | None) -> bool:
        if self.context.data.comments is not None:
            return not self.context.data.comments
        others = None if ids is None else ids.every_cell(True) if isinstance(ids, Table) else [[ids]]
        elsewhere = None if others is None else (column for batch in others for column in batch)
        return marked_rows.are_data(raw.batches(_BLOCK, Counter()), elsewhere)

    def _names_from(self, cells: list[str], setting: str) -> list[str]:
        width = len(self.names)
        if len(cells) == width - 1 and not any(row[-1] for row in self._rows):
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
        counts = Counter(names)
        are_the_ends = setting == "edges_header" and width == 2
        for number, name in enumerate(names):
            if counts[name] > 1 and not (are_the_ends or str(number) in self.named):
                raise InputError(f"{self.path} has two columns called {name!r}. Rename one.")
        return [f"{name} (column {number})" if counts[name] > 1 else name for number, name in enumerate(names)]

    def _quotes_names(self) -> bool:
        with self.file.lines() as lines:
            return all(line.startswith('"') for line in islice(lines, self._first.line, self._first.line + 2))

    def place(self, row: int) -> str:
        # Far down, counting lines would take longer than the read did.
        line = self.body.line_of(row) if self.body and row <= 2_000_000 else None
        return super().place(row) if line is None else f"line {line:,}"

    def batches(self, names: Sequence[str], rows: int = BATCH_ROWS) -> Iterator[pa.Table]:
        tally = Counter[str]()
        for cells in self.body.batches(_BLOCK if rows >= BATCH_ROWS else _SMALL_BLOCK, tally) if self.body else ():
            if len(cells[0]):
                yield pa.table(cells, self.names).select(list(names))
        if self._above is not None:
            note_lines(self.path, tally + self._above, self.context)

    def _count_above(self, count: int | None) -> Counter[str]:
        with self.file.lines() as lines:
            starts = (line.strip(PADDING + '"\r\n' + (self.delimiter or ",;|"))[:1] for line in islice(lines, count))
            return Counter(EMPTY if not start else COMMENTS if start in "#%" else TITLES for start in starts)
