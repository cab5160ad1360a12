"""Opening a text file: its compression and its encoding."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import charset_normalizer
import pyarrow as pa

from jat_pipeline.errors import InputError, refusing
from jat_pipeline.tables.context import Context
from jat_pipeline.tables.table import starts_with

_COMPRESSIONS = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "zstd": rb"\x28\xb5\x2f\xfd|\x50\x2a\x4d\x18",  # pzstd starts with a skippable frame.
    "lz4": rb"\x04\x22\x4d\x18",
}
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive. Unpack it or, if it is a workbook, give it the suffix .xlsx",
    b"\xd0\xcf\x11\xe0": "an Office document. If it is a workbook, give it the suffix .xls",
    b"\x93NUMPY": "a NumPy array. Save it as CSV or Parquet",
    b"\xfd7zXZ": "xz-compressed. Unpack it, or use gzip",
    b"ARROW1": "an Arrow file. Save it as Parquet",
    **{b"\x80" + bytes([version]): "a pickle, which could run code. Save it as Parquet" for version in (2, 3, 4, 5)},
}
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_BLOCK = 2**16


def _likeness_to_a_table(text: str) -> int:
    """Bytes read as UTF-16 lose their separators, and UTF-16 read as bytes has a NUL beside each."""
    return sum(map(text.count, "\r\n\t,;| ")) - text.count("\0")


def compression_of(path: Path) -> str | None:
    start = starts_with(path, 10)
    return next((name for name, magic in _COMPRESSIONS.items() if re.match(magic, start)), None)


@contextmanager
def open_unpacked(path: Path, compression: str | None) -> Iterator[pa.NativeFile]:
    faulty = refusing(f"{path} is truncated or damaged", "Copy or export it again.", OSError)
    with faulty, pa.input_stream(str(path), compression=compression) as stream:
        yield stream


class TextFile:
    """Reads the file through once on opening, so that a truncated archive or a late accent shows at once."""

    def __init__(self, path: Path, context: Context, shown_as: Path | None = None) -> None:
        self._stored_at = path
        self.path = shown_as or path
        self.compression = compression_of(path)
        self.has_quotes = False
        self.height = 0  # It counts line ends.
        with self.open() as stream:
            head = stream.read(4096)
        for magic, kind in _NOT_TEXT.items():
            if head.startswith(magic):
                raise InputError(f"{path} is not a text table but {kind}.")
        given = "utf-8" if shown_as else context.data.encoding
        try:
            "a".encode(given or "utf-8")
        except LookupError:
            raise InputError(f"data.encoding {given!r} is no encoding. Try utf-8, cp1252 or utf-16.") from None
        self.encoding = codecs.lookup(given or self._guess()).name
        self._check()
        if self.encoding == "cp1252" and not given:
            context.note(f"{path.name} is not UTF-8 and was read as Latin-1; data.encoding changes that.")

    def open(self) -> AbstractContextManager[pa.NativeFile]:
        return open_unpacked(self._stored_at, self.compression)

    @contextmanager
    def lines(self) -> Iterator[io.TextIOWrapper]:
        with self.open() as stream:
            yield io.TextIOWrapper(stream, "utf-8-sig" if self.encoding == "utf-8" else self.encoding, newline="")

    def _guess(self) -> str:
        """Guess the encoding from the first block that is not plain ASCII."""
        with self.open() as stream:
            while (block := stream.read(_BLOCK)).isascii() and b"\0" not in block:
                if not block:
                    return "utf-8"
            while (more := stream.read(4)) and not block[-4:].isascii():
                block += more  # So that it ends with a whole character.
        found = charset_normalizer.from_bytes(block, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False)
        # Its scores are for prose, and misjudge tables of ids. Of equally table-like readings, take the first listed.
        ranked = sorted(found, key=lambda match: (-_likeness_to_a_table(str(match)), _ENCODINGS.index(match.encoding)))
        return ranked[0].encoding if ranked else "utf-8"

    def _check(self) -> None:
        decoder = codecs.getincrementaldecoder(self.encoding)()
        cause = f"{self.path} is not text in {self.encoding}"
        with refusing(cause, "If it is not truncated, set data.encoding.", UnicodeError), self.open() as stream:
            while block := stream.read(2**22):
                if "\0" in (text := decoder.decode(block)):
                    raise InputError(f"{cause}: it holds a NUL character. Remove that, or set data.encoding.")
                self.has_quotes |= '"' in text
                self.height += text.count("\n") or text.count("\r")
            decoder.decode(b"", final=True)
