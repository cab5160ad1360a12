"""A local or S3 folder. A write is seen whole or not at all."""

import hashlib
import io
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, TypeVar

from pyarrow import fs
from pydantic import ValidationError

from jat_pipeline.errors import InputError
from jat_pipeline.storage.local_store import LocalStore, replacing
from jat_pipeline.storage.records import Checksum, Record, json_bytes
from jat_pipeline.storage.s3 import endpoint
from jat_pipeline.storage.stamps import stamped
from jat_pipeline.storage.store import BLOCK, Store

T = TypeVar("T")
R = TypeVar("R", bound=Record)


def checksum_of(data: bytes) -> Checksum:
    return Checksum(bytes=len(data), sha256=hashlib.sha256(data).hexdigest())


def _checksum_blocks(blocks: Iterable[bytes], copy_to: BinaryIO | None = None) -> Checksum:
    digest = hashlib.sha256()
    size = 0
    for block in blocks:
        digest.update(block)
        size += len(block)
        if copy_to is not None:
            copy_to.write(block)
    return Checksum(bytes=size, sha256=digest.hexdigest())


def checksum_stream(stream: BinaryIO) -> Checksum:
    return _checksum_blocks(iter(lambda: stream.read(BLOCK), b""))


def checksum_file(path: Path) -> Checksum:
    with path.open("rb") as stream:
        status = os.fstat(stream.fileno())
        place = f"{path.absolute()} {status.st_dev} {status.st_ino}"
        return stamped(place, status.st_size, status.st_ctime_ns, lambda: checksum_stream(stream))


@dataclass(frozen=True)
class Folder:
    location: str

    @classmethod
    def at(cls, location: "str | os.PathLike | Folder") -> "Folder":
        if isinstance(location, Folder):
            return location
        text = os.fspath(location)
        if text.startswith("s3://") and text[5:].strip("/"):
            return cls(text.rstrip("/"))
        if "://" in text or not text:
            raise InputError(f"{text!r} is neither a local path nor an s3://bucket/folder URL.")
        return cls(os.path.abspath(os.path.expanduser(text)))

    def __str__(self) -> str:
        """Messages show the relative path, when that is shorter."""
        here = os.getcwd() + os.sep
        return self.location.removeprefix(here)

    def __truediv__(self, name: str) -> "Folder":
        return Folder(f"{self.location}/{name}")

    @property
    def is_local(self) -> bool:
        return not self.location.startswith("s3://")

    def ways_to(self, other: "Folder") -> list[str]:
        """Returns paths for `follow`. The relative one still leads there when both folders have moved together."""
        relative = os.path.relpath(other.location, self.location) if self.is_local and other.is_local else None
        return [way for way in (relative, other.location) if way]

    def follow(self, way: str) -> "Folder":
        return Folder.at(os.path.join(self.location, way) if self.is_local and "://" not in way else way)

    def path(self, name: str = "") -> Path:
        """The folder must be local."""
        return Path(self.location, name)

    def _in_store(self, name: str) -> str:
        return f"{self.location}/{name}".rstrip("/").removeprefix("s3://") or "/"

    def _do(self, action: Callable[[Store, str], T], name: str = "") -> T:
        if self.is_local:
            return action(LocalStore(), self._in_store(name))
        from jat_pipeline.storage.s3_store import opened  # boto3 is slow to import.

        with opened(f"s3://{self._in_store(name)}") as store:
            return action(store, self._in_store(name))

    def info(self, name: str = "") -> fs.FileInfo:
        return self._do(lambda store, path: store.info(path), name)

    def has(self, name: str = "") -> bool:
        """Whether there is a file of this name."""
        return self._do(lambda store, path: store.is_file(path), name)

    def entries(self, recursive: bool = False) -> dict[str, fs.FileInfo]:
        """Lists files and folders by their relative names. A missing folder has none."""
        return self._do(lambda store, path: {i.path[len(path) + 1 :]: i for i in store.entries(path, recursive)})

    def read(self, name: str) -> bytes:
        return self._do(lambda store, path: store.read(path), name)

    def read_json(self, name: str, kind: type[R]) -> R | None:
        """Returns None for a file that is missing or is no such record."""
        try:
            return kind.model_validate_json(self.read(name))
        except (FileNotFoundError, NotADirectoryError, ValidationError):
            return None

    def checksum(self, name: str) -> Checksum | None:
        def read_through() -> Checksum:
            return self._do(lambda store, path: _checksum_blocks(store.blocks(path)), name)

        with suppress(FileNotFoundError):
            if self.is_local:
                return checksum_file(self.path(name))
            if (info := self.info(name)).is_file:
                return stamped(f"{endpoint()} {info.path}", info.size, info.mtime_ns, read_through)
        return None

    def damaged(self, files: dict[str, Checksum]) -> list[str]:
        return [name for name, checksum in files.items() if self.checksum(name) != checksum]

    def write(self, name: str, data: bytes) -> Checksum:
        self._do(lambda store, path: store.put(path, io.BytesIO(data)), name)
        return checksum_of(data)

    def write_json(self, name: str, content: object) -> Checksum:
        return self.write(name, json_bytes(content))

    def upload(self, file: Path, name: str) -> None:
        with file.open("rb") as source:
            self._do(lambda store, path: store.put(path, source), name)

    def download(self, name: str, file: Path) -> Checksum:
        with replacing(file) as target:
            return self._do(lambda store, path: _checksum_blocks(store.blocks(path), target), name)

    def link(self, name: str, target: "Folder") -> None:
        """Make the file appear in `target` too, on the same store, replacing any of that name at once."""
        self._do(lambda store, path: store.link(path, target._in_store(name)), name)

    def rename(self, name: str, new: str) -> None:
        self._do(lambda store, path: store.move(path, self._in_store(new)), name)

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._do(lambda store, path: store.remove(path), name)

    def remove_all(self) -> None:
        self._do(lambda store, path: store.remove_all(path))

    def remove_if_empty(self) -> None:
        self._do(lambda store, path: store.remove_if_empty(path))

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """Gives a local directory whose files end up in this folder."""
        if self.is_local:
            self.path().mkdir(parents=True, exist_ok=True)
            yield self.path()
            return
        with tempfile.TemporaryDirectory(prefix="jat-") as directory:
            yield Path(directory)
            for file in Path(directory).iterdir():
                self.upload(file, file.name)
