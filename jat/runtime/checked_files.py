"""A folder of cached values, in which a damaged file counts as missing."""

import hashlib
from pathlib import Path
from uuid import uuid4

_DIGEST_BYTES = hashlib.sha256().digest_size


class CheckedFiles:
    """One file a key, led by a digest of the key and the value. There is no index for processes to race over."""

    def __init__(self, folder: Path, stem: str, suffix: str) -> None:
        self._folder, self._stem, self._suffix = folder, stem, suffix

    def read(self, key: str) -> bytes | None:
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        digest, value = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
        return value if digest == _digest(key, value) else None

    def write(self, key: str, value: bytes) -> None:
        partial = self._folder / f"{uuid4().hex}.partial"
        try:
            partial.write_bytes(_digest(key, value) + value)
            partial.replace(self._path(key))
        finally:
            partial.unlink(missing_ok=True)

    def _path(self, key: str) -> Path:
        return self._folder / f"{self._stem}.{_digest(key, b'').hex()[:20]}{self._suffix}"


def _digest(key: str, value: bytes) -> bytes:
    return hashlib.sha256(key.encode() + value).digest()
