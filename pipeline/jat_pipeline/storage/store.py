"""What a `Folder` asks of the place where its files lie."""

from collections.abc import Iterator
from typing import BinaryIO, Protocol

from pyarrow import fs

BLOCK = 2**20


class Store(Protocol):
    def info(self, path: str) -> fs.FileInfo: ...

    def is_file(self, path: str) -> bool: ...

    def entries(self, path: str, recursive: bool) -> list[fs.FileInfo]:
        """A missing folder has none."""

    def blocks(self, path: str) -> Iterator[bytes]:
        """Yields the file's content, or raises FileNotFoundError."""

    def read(self, path: str) -> bytes: ...

    def put(self, path: str, source: BinaryIO) -> None:
        """The file is replaced by the whole of `source`, or not at all."""

    def link(self, path: str, target: str) -> None:
        """The file appears at `target` too, replacing any there at once."""

    def move(self, path: str, target: str) -> None: ...

    def remove(self, path: str) -> None: ...

    def remove_all(self, path: str) -> None: ...

    def remove_if_empty(self, path: str) -> None:
        """Never removes a file, not even one that is written meanwhile."""
