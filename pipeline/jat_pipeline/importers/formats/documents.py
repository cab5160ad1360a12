"""Files that are read into memory whole, and may be compressed."""

import codecs
from pathlib import Path

import pyarrow as pa

from jat_pipeline.errors import refusing
from jat_pipeline.runtime.limits import check_memory

_MEMORY_A_BYTE = 20  # Of the file, once it is parsed into Python's objects.


def has_suffix(path: Path, *suffixes: str) -> bool:
    return path.is_file() and path.name.lower().removesuffix(".gz").removesuffix(".bz2").endswith(suffixes)


def unpacked(path: Path, memory_a_byte: int = _MEMORY_A_BYTE) -> bytes:
    """Refuses an archive that holds too much before it is all in memory."""
    content = bytearray()
    compression = "gzip" if path.suffix == ".graphmlz" else "detect"
    damaged = refusing(f"{path} is truncated or damaged", "Copy or export it again.", OSError)
    with damaged, pa.input_stream(str(path), compression) as stream:
        while block := stream.read(2**24):
            content += block
            check_memory(memory_a_byte * len(content), f"Just the start of {path}")
    return bytes(content)


def decoded(content: bytes, encoding: str | None, path: Path, notes: list[str]) -> str:
    """Without an `encoding`, the text is UTF-16 if it says so, UTF-8 if it can be, and otherwise Latin-1."""
    if not encoding and content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    if not encoding:
        try:
            return content.decode("utf-8-sig")
        except UnicodeError:
            notes.append(f"{path.name} is not UTF-8 and was read as Latin-1; data.encoding changes that.")
            encoding = "cp1252"
    fix = "If it is not truncated, set data.encoding."
    with refusing(f"{path} is not text in {encoding}", fix, UnicodeError, LookupError):
        return content.decode(encoding).removeprefix("\ufeff")
