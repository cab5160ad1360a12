"""One writer at a time, on stores that have no locks.

A writer leaves a note of its own and then looks for others', so of two that start together at least one
sees the other. A note ends with its holder: at once on the same machine, and otherwise when it has not
been renewed for `LIFETIME` seconds by the store's clock.
"""

import os
import random
import socket
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from jat_pipeline.errors import InputError, RunError
from jat_pipeline.runtime.progress import log
from jat_pipeline.storage.folder import Folder

RENEWAL, LIFETIME = 2.0, 30.0
_PREFIX = "lease-"


def _machine() -> str:
    """Equal for processes that can look each other up by pid."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip() + os.readlink("/proc/self/ns/pid")
    except OSError:
        return f"{socket.gethostname()} {psutil.boot_time():.0f}"


def _is_running(note: dict[str, Any]) -> bool | None:
    """None for a holder on another machine."""
    if note.get("machine") != _machine():
        return None
    try:
        process = psutil.Process(note["pid"])
        return abs(process.create_time() - note["started"]) < 2 and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _notes(work: Folder) -> dict[str, dict[str, Any]]:
    found = {name: info for name, info in work.entries().items() if name.startswith(_PREFIX)}
    notes = {name: work.read_json(name) for name in found}
    return {name: note | {"written": found[name].mtime_ns / 1e9} for name, note in notes.items() if note}


def holder(work: Folder) -> dict[str, Any] | None:
    """The note of whoever seems to be writing now."""
    for note in _notes(work).values():
        running = _is_running(note)
        if running or (running is None and time.time() - note["written"] < LIFETIME):
            return note
    return None


class Lease:
    def __init__(self, work: Folder, owner: Folder) -> None:
        self.work, self.owner = work, owner
        self.name = f"{_PREFIX}{uuid.uuid4().hex}.json"
        self.progress = 0.0  # For `jat status`.
        self._released = threading.Event()
        self._renewing = threading.Thread(target=self._renew, daemon=True)

    def acquire(self) -> None:
        first_seen: dict[str, float] = {}
        collisions = 0
        while rival := self._rival():
            name, note = rival
            self.work.remove(self.name)
            if name not in first_seen and _is_running(note) is None:
                log(f"{self.owner} was last written from {note['host']}; checking that it has stopped")
            renewed = first_seen.setdefault(name, note["written"]) != note["written"]
            collisions += bool(_is_running(note)) or renewed
            if collisions > 3:
                raise InputError(
                    f"{self.owner} is being written by process {note['pid']} on {note['host']}. "
                    "Wait for it, stop it, or choose another --out."
                )
            time.sleep(random.uniform(0.05, 0.5))
        self._renewing.start()

    def _rival(self) -> tuple[str, dict[str, Any]] | None:
        self._write()
        notes = _notes(self.work)
        now = notes.pop(self.name, {"written": 0.0})["written"]
        for name, note in notes.items():
            running = _is_running(note)
            if running or (running is None and now - note["written"] < LIFETIME):
                return name, note
            self.work.remove(name)
        return None

    def check(self) -> None:
        if not self.work.has(self.name):
            raise RunError(f"Another run took over {self.owner} while this one was stalled. This one has stopped.")

    def release(self) -> None:
        self._released.set()
        if self._renewing.is_alive():
            self._renewing.join()
        self.work.remove(self.name)

    def _write(self) -> None:
        note = {"host": socket.gethostname(), "machine": _machine(), "pid": os.getpid(), "progress": self.progress}
        self.work.write_json(self.name, note | {"started": psutil.Process().create_time()})

    def _renew(self) -> None:
        while not self._released.wait(RENEWAL):
            with suppress(OSError, RunError):  # The stage itself reports a store that is full or away.
                if self.work.has(self.name):
                    self._write()
