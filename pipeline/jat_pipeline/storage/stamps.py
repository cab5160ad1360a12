"""Checksums that this machine has already worked out, so that an unchanged file is read in full only once."""

import time
from collections.abc import Callable
from contextlib import suppress

from jat.runtime.cache import cache_root
from jat_pipeline.storage.records import Checksum, Record, fingerprint, json_bytes

_WORTH_A_STAMP = 2**16  # Bytes.
_in_this_process: dict[str, Checksum] = {}


class _Stamp(Record):
    version: str
    checksum: Checksum


def stamped(place: str, size: int, changed_ns: int, compute: Callable[[], Checksum]) -> Checksum:
    """`changed_ns` is a time that the store sets on every write, and that no writer can set back."""
    # A second write within one tick of the store's clock would leave that time as it is.
    tick = 2.0 if changed_ns % 10**9 == 0 else 0.02
    if size < _WORTH_A_STAMP or time.time() - changed_ns / 1e9 < tick:
        return compute()
    version = fingerprint([place, size, changed_ns])
    slot = cache_root() / "checksums" / fingerprint(place)[:4]  # So their number is bounded.
    with suppress(OSError, ValueError):
        stamp = _Stamp.model_validate_json(slot.read_bytes())
        _in_this_process[stamp.version] = stamp.checksum
    if version not in _in_this_process:
        _in_this_process[version] = compute()
        with suppress(OSError):  # A full or read-only cache only costs time.
            slot.parent.mkdir(parents=True, exist_ok=True)
            slot.write_bytes(json_bytes(_Stamp(version=version, checksum=_in_this_process[version])))
    return _in_this_process[version]
