"""One machine's copies of remote and derived files, named by content and shared by its workers."""

import fcntl
import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from jat.runtime.cache import cache_root
from jat_pipeline.errors import InputError
from jat_pipeline.storage.encoding import map_array, write_rows
from jat_pipeline.storage.folder import Checksum, Folder, replacing

_WORTH_SHARING = 32 * 2**20  # Bytes. Each process builds a smaller array for itself.
_VERIFIED: set[tuple[Any, ...]] = set()


def _matches(path: Path, checksum: Checksum) -> bool:
    """Reads each version of a file once in a process."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return False
    version = (path, status.st_ino, status.st_size, status.st_mtime_ns, checksum["sha256"])
    if version not in _VERIFIED and Folder(str(path.parent)).checksum(path.name) == checksum:
        _VERIFIED.add(version)
    return version in _VERIFIED


@dataclass(frozen=True)
class NodeCache:
    directory: str | None = None  # Resolved on each node, whose home may differ.
    limit_gb: float = 20.0

    @property
    def root(self) -> Path:
        return (Path(self.directory).expanduser() if self.directory else cache_root()) / "jat-files"

    def fetch(self, folder: Folder, name: str, checksum: Checksum, remedy: str) -> Path:
        """A local path to the file, checked against its checksum."""
        path = folder.path(name) if folder.is_local else self.root / checksum["sha256"].replace("/", "")
        if not folder.is_local:
            with suppress(FileNotFoundError):
                self._make(path, lambda: _matches(path, checksum), lambda: folder.download(name, path))
        if not _matches(path, checksum):
            raise InputError(f"{folder}/{name} is damaged or missing. {remedy}")
        return path

    def derive(self, key: str, shape: tuple[int, ...], blocks: Callable[[], Iterable[np.ndarray]]) -> np.ndarray:
        """The float32 array made of `blocks()`, built once on each machine."""
        if 4 * np.prod(shape) < _WORTH_SHARING:
            return np.concatenate(list(blocks()))
        path = self.root / key

        def build() -> None:
            with replacing(path) as stream:
                write_rows(stream, shape, np.float32, blocks())
                stream.flush()
                os.fsync(stream.fileno())  # It has no checksum, so a power cut must not leave it short.

        self._make(path, path.exists, build)
        return map_array(path)

    def _make(self, path: Path, is_ready: Callable[[], bool], make: Callable[[], Any]) -> None:
        self.root.mkdir(parents=True, exist_ok=True)
        with (self.root / f".lock-{path.name[-1]}").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not is_ready():
                make()
            os.utime(path, ns=(time.time_ns(), path.stat().st_mtime_ns))

    def drop(self, prefix: str) -> None:
        for path in self.root.glob(prefix + "*"):
            path.unlink(missing_ok=True)

    def trim(self) -> None:
        """Remove the least recently used files down to the limit. Whoever has one mapped keeps it."""
        found = []
        for path in self.root.glob("[!.]*"):
            with suppress(FileNotFoundError):
                status = path.stat()
                if path.suffix != ".partial" or time.time() - status.st_mtime > 600:
                    found.append((path.suffix != ".partial", status.st_atime, status.st_size, path))
        kept = 0
        for whole, _, size, path in sorted(found, reverse=True):
            kept += size
            if not whole or kept > self.limit_gb * 2**30:
                path.unlink(missing_ok=True)
