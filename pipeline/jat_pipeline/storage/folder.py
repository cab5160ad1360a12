"""A local or S3 folder. A write is seen whole or not at all."""

import hashlib
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from pyarrow import fs
from pydantic import ValidationError

from jat_pipeline.errors import InputError
from jat_pipeline.storage.records import Checksum, Record, json_bytes
from jat_pipeline.storage.s3 import endpoint, file_system, patiently
from jat_pipeline.storage.stamps import stamped

_BLOCK = 8 * 2**20

T = TypeVar("T")
R = TypeVar("R", bound=Record)


def checksum_of(data: bytes) -> Checksum:
    return Checksum(bytes=len(data), sha256=hashlib.sha256(data).hexdigest())


def checksum_stream(stream: Any, copy_to: BinaryIO | None = None) -> Checksum:
    digest, size = hashlib.sha256(), 0
    while block := stream.read(_BLOCK):
        digest.update(block)
        size += len(block)
        if copy_to is not None:
            copy_to.write(block)
    return Checksum(bytes=size, sha256=digest.hexdigest())


def checksum_file(path: Path) -> Checksum:
    with path.open("rb") as stream:
        status = os.fstat(stream.fileno())
        place = f"{path.absolute()} {status.st_dev} {status.st_ino}"
        return stamped(place, status.st_size, status.st_ctime_ns, lambda: checksum_stream(stream))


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
        """For messages: relative, when that is shorter."""
        here = os.getcwd() + os.sep
        return self.location.removeprefix(here)

    def __truediv__(self, name: str) -> "Folder":
        return Folder(f"{self.location}/{name}")

    @property
    def is_local(self) -> bool:
        return not self.location.startswith("s3://")

    def ways_to(self, other: "Folder") -> list[str]:
        """For `follow`. The relative one still leads there when both folders have moved together."""
        relative = os.path.relpath(other.location, self.location) if self.is_local and other.is_local else None
        return [way for way in (relative, other.location) if way]

    def follow(self, way: str) -> "Folder":
        return Folder.at(os.path.join(self.location, way) if self.is_local and "://" not in way else way)

    def path(self, name: str = "") -> Path:
        """Of a local folder."""
        return Path(self.location, name)

    def _do(self, action: Callable[[Any, str], T], name: str = "") -> T:
        path = f"{self.location}/{name}".rstrip("/").removeprefix("s3://")
        if self.is_local:
            return action(fs.LocalFileSystem(), path or "/")
        return patiently(lambda: action(file_system(path.split("/")[0]), path), self.location)

    def info(self, name: str = "") -> fs.FileInfo:
        return self._do(lambda store, path: store.get_file_info(path), name)

    def has(self, name: str = "") -> bool:
        """Whether there is a file of this name."""
        return self.info(name).is_file

    def entries(self, recursive: bool = False) -> dict[str, fs.FileInfo]:
        """Files and folders by relative name; none if the folder is missing."""

        def listing(store: Any, path: str) -> dict[str, fs.FileInfo]:
            found = store.get_file_info(fs.FileSelector(path, allow_not_found=True, recursive=recursive))
            return {info.path[len(path) + 1 :]: info for info in found}

        return self._do(listing)

    def read(self, name: str) -> bytes:
        return self._do(lambda store, path: store.open_input_stream(path, compression=None).read(), name)

    def read_json(self, name: str, kind: type[R]) -> R | None:
        """None for a file that is missing or is no such record."""
        try:
            return kind.model_validate_json(self.read(name))
        except (FileNotFoundError, NotADirectoryError, ValidationError):
            return None

    def checksum(self, name: str) -> Checksum | None:
        def read_through() -> Checksum:
            return self._do(lambda store, path: checksum_stream(store.open_input_stream(path, compression=None)), name)

        with suppress(FileNotFoundError):
            if self.is_local:
                return checksum_file(self.path(name))
            if (info := self.info(name)).is_file:
                return stamped(f"{endpoint()} {info.path}", info.size, info.mtime_ns, read_through)
        return None

    def damaged(self, files: dict[str, Checksum]) -> list[str]:
        return [name for name, checksum in files.items() if self.checksum(name) != checksum]

    def write(self, name: str, data: bytes) -> Checksum:
        self._put(name, lambda stream: stream.write(data))
        return checksum_of(data)

    def write_json(self, name: str, content: object) -> Checksum:
        return self.write(name, json_bytes(content))

    def upload(self, file: Path, name: str) -> None:
        def copy(stream: Any) -> None:
            with file.open("rb") as source:
                shutil.copyfileobj(source, stream, _BLOCK)

        self._put(name, copy)

    def _put(self, name: str, fill: Callable[[Any], Any]) -> None:
        def put(store: Any, path: str) -> None:
            with replacing(Path(path)) if self.is_local else store.open_output_stream(path, None) as stream:
                fill(stream)

        self._do(put, name)

    def download(self, name: str, file: Path) -> Checksum:
        def fetch(store: Any, path: str) -> Checksum:
            with replacing(file) as target:
                return checksum_stream(store.open_input_stream(path, compression=None), target)

        return self._do(fetch, name)

    def link(self, name: str, target: "Folder") -> None:
        """Make the file appear in `target` too, on the same store, replacing any of that name at once."""
        if not self.is_local:
            self._do(lambda store, path: store.copy_file(path, f"{target.location[5:]}/{name}"), name)
            return
        partial = self.path(f"{name}.link")
        partial.unlink(missing_ok=True)
        try:
            os.link(self.path(name), partial)
        except OSError:  # Not every file system has hard links.
            shutil.copyfile(self.path(name), partial)
        target.path(name).parent.mkdir(parents=True, exist_ok=True)
        partial.replace(target.path(name))
        partial.unlink(missing_ok=True)

    def rename(self, name: str, new: str) -> None:
        """Of a file that stands directly in this folder."""
        self._do(lambda store, path: store.move(path, path.removesuffix(name) + new), name)

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._do(lambda store, path: store.delete_file(path), name)

    def remove_all(self) -> None:
        if self.is_local:
            shutil.rmtree(self.location, ignore_errors=True)
        else:
            with suppress(FileNotFoundError):
                self._do(lambda store, path: store.delete_dir(path))

    def remove_if_empty(self) -> None:
        if self.is_local:
            with suppress(OSError):
                os.rmdir(self.location)
        elif "/" in self.location[5:] and not any(info.is_file for info in self.entries(recursive=True).values()):
            self.remove_all()

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """A local directory whose files end up in this folder."""
        if self.is_local:
            self.path().mkdir(parents=True, exist_ok=True)
            yield self.path()
            return
        with tempfile.TemporaryDirectory(prefix="jat-") as directory:
            yield Path(directory)
            for file in Path(directory).iterdir():
                self.upload(file, file.name)
