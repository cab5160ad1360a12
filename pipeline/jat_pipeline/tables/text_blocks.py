"""A text table's body in blocks of whole lines, which other processes can parse."""

from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from jat_pipeline.errors import InputError
from jat_pipeline.runtime.arrow import TEXT
from jat_pipeline.tables.text_body import RUN_ON, TextBody
from jat_pipeline.tables.text_file import TextFile


def blocks_of(body: TextBody, size: int) -> Iterator[bytes]:
    """In UTF-8."""
    rest = b""
    with body.open() as stream:
        while more := stream.read(size):
            end = max(more.rfind(b"\n"), more.rfind(b"\r", 0, -1)) + 1  # A last \r may be half of \r\n.
            if end:
                yield rest + more[:end]
            rest = more[end:] if end else rest + more
    if rest:
        yield rest


class _Block(TextFile):
    def __init__(self, path: Path, has_quotes: bool, data: bytes) -> None:
        self.path, self.has_quotes, self.encoding, self._data = path, has_quotes, "utf-8", data

    def open(self) -> AbstractContextManager[pa.NativeFile]:
        return pa.BufferReader(self._data)


def _needs_the_whole_file() -> bool:
    raise InputError("These lines can only be read with those around them.")


class BlockParser:
    """Raises `InputError` for any block that the rest of the file might give another meaning, or a better message."""

    def __init__(self, body: TextBody) -> None:
        layout = replace(body.layout, records=[], titles=[], remarks=[])
        self._body = replace(body, layout=layout, start=0, marked_rows_are_data=_needs_the_whole_file)

    def cells(self, block: bytes, columns: list[int], tally: Counter[str]) -> list[pa.ChunkedArray]:
        file = self._body.file
        body = replace(self._body, file=_Block(file.path, file.has_quotes, block))
        batches = [[cells[column].cast(TEXT) for column in columns] for cells in body.batches(2**24, tally)]
        if tally[RUN_ON] or block.count(b'"') % 2:  # The block may end inside a cell.
            _needs_the_whole_file()
        return [pa.chunked_array([batch[place] for batch in batches], TEXT) for place in range(len(columns))]
