"""Opening a text file: its compression and its encoding."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from jat_pipeline.errors import InputError

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"BZh91": "bz2", b"\x28\xb5\x2f\xfd": "zstd"}
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or an Excel workbook. Unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook. Save the sheet as CSV",
    b"\x93NUMPY": "a NumPy array. Save it as CSV or Parquet",
    b"\xfd7zXZ": "xz-compressed. Unpack it, or use gzip",
    b"ARROW1": "an Arrow file. Save it as Parquet",
    **{b"\x80" + bytes([version]): "a pickle, which could run code. Save it as Parquet" for version in (2, 3, 4, 5)},
}
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def starts_with(path: Path, count: int = 8) -> bytes:
    with path.open("rb") as file:
        return file.read(count)


class TextFile:
    """Reads the file through once on opening, so that a truncated archive or a late accent shows at once."""

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        self.path = path
        start = starts_with(path)
        self.compression = next((name for magic, name in _COMPRESSIONS.items() if start.startswith(magic)), None)
        with self.open() as stream:
            head = stream.read(4096)
        for magic, kind in _NOT_TEXT.items():
            if head.startswith(magic):
                raise InputError(f"{path} is not a text table but {kind}.")
        if encoding is not None:
            try:
                "a".encode(encoding)
            except LookupError:
                raise InputError(f"data.encoding {encoding!r} is no encoding. Try utf-8, cp1252 or utf-16.") from None
        candidates = [encoding] if encoding else self._candidates(head)
        found = next((codecs.lookup(name).name for name in candidates if self._decodes(name)), None)
        if found is None:
            raise InputError(f"{path} is not text in {candidates[0]}. If it is not truncated, set data.encoding.")
        self.encoding = found

    @contextmanager
    def open(self) -> Iterator[pa.NativeFile]:
        try:
            with pa.input_stream(str(self.path), compression=self.compression) as stream:
                yield stream
        except OSError as error:
            raise InputError(f"{self.path} is truncated or damaged ({error}). Copy or export it again.") from None

    @contextmanager
    def lines(self) -> Iterator[io.TextIOWrapper]:
        with self.open() as stream:
            yield io.TextIOWrapper(stream, "utf-8-sig" if self.encoding == "utf-8" else self.encoding, newline="")

    @staticmethod
    def _candidates(head: bytes) -> list[str]:
        if marked := [name for mark, name in _MARKS.items() if head.startswith(mark)]:
            return marked[:1]
        if head.count(0) > len(head) // 4:
            return ["utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"]
        return ["utf-8"] if head.startswith(codecs.BOM_UTF8) else ["utf-8", "cp1252", "latin-1"]

    def _decodes(self, encoding: str) -> bool:
        decoder = codecs.getincrementaldecoder(encoding)()
        try:
            with self.open() as stream:
                while block := stream.read(2**22):
                    if "\0" in decoder.decode(block):
                        return False
            decoder.decode(b"", final=True)
        except UnicodeError:
            return False
        return True
