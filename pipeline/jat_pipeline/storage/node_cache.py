"""One machine's copies of remote and derived files, named by content and shared by its workers."""

import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock

from jat.runtime.cache import cache_root
from jat_pipeline.errors import InputError
from jat_pipeline.runtime.code import code_hash
from jat_pipeline.storage.encoding import map_array, write_rows
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.local_store import replacing
from jat_pipeline.storage.records import Checksum, fingerprint

_WORTH_SHARING = 2**20  # Bytes. Each process builds a smaller array for itself.
_TOO_LARGE_TO_REPEAT = 32 * 2**20  # A smaller array is built in memory if the cache is full or read-only.


@dataclass(frozen=True)
class NodeCache:
    directory: str | None = None  # Resolved on each node, whose home may differ.
    limit_gb: float = 20.0

    @property
    def root(self) -> Path:
        return (Path(self.directory).expanduser() if self.directory else cache_root()) / "jat-files"

    def fetch(self, folder: Folder, name: str, checksum: Checksum, remedy: str) -> Path:
        """Returns a local path to the file, checked against its checksum."""
        copies = Folder.at(self.root)
        copy = checksum.sha256.replace("/", "")
        if not folder.is_local:
            with suppress(FileNotFoundError), self._using(copy):
                if copies.checksum(copy) == checksum or folder.download(name, copies.path(copy)) == checksum:
                    return copies.path(copy)
        elif folder.checksum(name) == checksum:
            return folder.path(name)
        raise InputError(f"{folder}/{name} is damaged or missing. {remedy}")

    def derive(
        self, key: str, shape: tuple[int, ...], blocks: Callable[[], Iterable[np.ndarray]], dtype: type = np.float32
    ) -> np.ndarray:
        """Returns the array made of `blocks()`, built once on each machine. The key's first word is its kind."""
        size = 4 * np.prod(shape)
        try:
            if size >= _WORTH_SHARING:
                return self._derive_into_file(key, shape, blocks, dtype)
        except OSError:
            if size >= _TOO_LARGE_TO_REPEAT:
                raise
        return np.concatenate(list(blocks()))

    def _derive_into_file(
        self, key: str, shape: tuple[int, ...], blocks: Callable[[], Iterable[np.ndarray]], dtype: type
    ) -> np.ndarray:
        key += f"-{fingerprint([key, code_hash()])[:8]}"  # Another release may derive it differently.
        with self._using(key):
            if not (self.root / key).exists():
                with replacing(self.root / key) as stream:
                    write_rows(stream, shape, dtype, blocks())
                    stream.flush()
                    os.fsync(stream.fileno())  # It has no checksum, so a power cut must not leave it short.
        return map_array(self.root / key)

    def _using(self, name: str) -> FileLock:
        """Notes the time of use beside the file, since touching the file itself would void its checksum's stamp."""
        self.root.mkdir(parents=True, exist_ok=True)
        (self.root / f".used-{name}").touch()
        # Files share a few locks. Each kind has its own, since one kind is derived from another while its lock is held.
        kind = name.partition("-")[0] if "-" in name else "copy"
        return FileLock(self.root / f".lock-{kind}-{name[-1]}")

    def drop(self, prefix: str) -> None:
        for path in (*self.root.glob(f"{prefix}*"), *self.root.glob(f".used-{prefix}*")):
            path.unlink(missing_ok=True)

    def trim(self) -> None:
        """Remove the least recently used files down to the limit. Whoever has one mapped keeps it."""
        found = []
        for path in self.root.glob("[!.]*"):
            with suppress(FileNotFoundError):
                status = path.stat()
                used = self.root / f".used-{path.name}"
                if path.suffix != ".partial":
                    found.append(((used.stat() if used.exists() else status).st_mtime, status.st_size, path.name))
                elif time.time() - status.st_mtime > 600:
                    path.unlink()
        kept = 0
        for _, size, name in sorted(found, reverse=True):
            kept += size
            if kept > self.limit_gb * 2**30:
                self.drop(name)
