"""Files on a mounted disk."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from pyarrow import fs

from jat_pipeline.storage.store import BLOCK


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes `path`'s place only once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"_{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("wb") as stream:
            yield stream
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


class LocalStore:
    def __init__(self) -> None:
        self._files = fs.LocalFileSystem()

    def info(self, path: str) -> fs.FileInfo:
        return self._files.get_file_info(path)

    def is_file(self, path: str) -> bool:
        return self.info(path).is_file

    def entries(self, path: str, recursive: bool) -> list[fs.FileInfo]:
        return self._files.get_file_info(fs.FileSelector(path, allow_not_found=True, recursive=recursive))

    def blocks(self, path: str) -> Iterator[bytes]:
        with self._files.open_input_stream(path, compression=None) as stream:
            while block := stream.read(BLOCK):
                yield block

    def read(self, path: str) -> bytes:
        with self._files.open_input_stream(path, compression=None) as stream:
            return stream.read()

    def put(self, path: str, source: BinaryIO) -> None:
        with replacing(Path(path)) as stream:
            shutil.copyfileobj(source, stream, BLOCK)

    def link(self, path: str, target: str) -> None:
        partial = Path(f"{path}.link")
        partial.unlink(missing_ok=True)
        try:
            os.link(path, partial)
        except OSError:  # Not every file system has hard links.
            shutil.copyfile(path, partial)
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        partial.replace(target)
        partial.unlink(missing_ok=True)

    def move(self, path: str, target: str) -> None:
        self._files.move(path, target)

    def remove(self, path: str) -> None:
        self._files.delete_file(path)

    def remove_all(self, path: str) -> None:
        shutil.rmtree(path, ignore_errors=True)

    def remove_if_empty(self, path: str) -> None:
        with suppress(OSError):
            os.rmdir(path)
