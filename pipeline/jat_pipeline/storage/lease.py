"""One writer at a time, on stores that have no locks.

A writer leaves a note of its own and then looks for others', so of two that start together at least one
sees the other. A note ends with its holder: at once on the same machine, and otherwise when it has not
been renewed for `LIFETIME` seconds by the store's clock.

A renewal that was under way can bring back a note that the next writer has just removed. So each note has a
claim beside it, which is written only once: whoever has lost theirs has lost the lease.
"""

import os
import random
import socket
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psutil

from jat_pipeline.errors import InputError, RunError
from jat_pipeline.runtime.progress import Progress, log
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.records import Record

RENEWAL = 2.0
LIFETIME = 30.0
_PREFIX = "lease-"


def _machine() -> str:
    """Returns a name that is equal for processes that can look each other up by pid."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip() + os.readlink("/proc/self/ns/pid")
    except OSError:
        return f"{socket.gethostname()} {psutil.boot_time():.0f}"


class Note(Record):
    host: str
    machine: str
    pid: int
    progress: float  # For `jat status`.
    started: float
    written: float = 0.0  # Not stored, but told by the store.


def _is_running(note: Note) -> bool | None:
    """Returns None for a holder on another machine."""
    if note.machine != _machine():
        return None
    try:
        process = psutil.Process(note.pid)
        return abs(process.create_time() - note.started) < 2 and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _holds(note: Note, now: float) -> bool:
    running = _is_running(note)
    return now - note.written < LIFETIME if running is None else running


def _claim_of(name: str) -> str:
    return f"claim-{name.removeprefix(_PREFIX).removesuffix('.json')}"


def _notes(work: Folder) -> dict[str, Note]:
    return {
        name: note.model_copy(update={"written": info.mtime_ns / 1e9})
        for name, info in work.entries().items()
        if name.startswith(_PREFIX) and (note := work.read_json(name, Note))
    }


def holder(work: Folder) -> Note | None:
    """Returns the note of whoever seems to be writing now."""
    return next((note for note in _notes(work).values() if _holds(note, time.time())), None)


class Lease:
    def __init__(self, work: Folder, owner: Folder) -> None:
        self.work = work
        self.owner = owner
        self.name = f"{_PREFIX}{uuid.uuid4().hex}.json"
        self.progress: Progress | None = None
        self._released = threading.Event()
        self._renewing = threading.Thread(target=self._renew, daemon=True)

    def acquire(self) -> None:
        first_seen: dict[str, float] = {}
        collisions = 0
        while rival := self._rival():
            name, note = rival
            self._remove(self.name)
            if name not in first_seen and _is_running(note) is None:
                log(f"{self.owner} was last written from {note.host}; checking that it has stopped")
            renewed = first_seen.setdefault(name, note.written) != note.written
            collisions += bool(_is_running(note)) or renewed
            if collisions > 3:
                raise InputError(
                    f"{self.owner} is being written by process {note.pid} on {note.host}. "
                    "Wait for it, stop it, or choose another --out."
                )
            time.sleep(random.uniform(0.05, 0.5))
        self._renewing.start()

    def _rival(self) -> tuple[str, Note] | None:
        try:
            self._write()
        except FileNotFoundError:  # The last writer has just removed the empty folder.
            self._write()
        self.work.write(_claim_of(self.name), b"")
        notes = _notes(self.work)
        own = notes.pop(self.name, None)
        for name, note in notes.items():
            if _holds(note, own.written if own else 0.0):
                return name, note
            self._remove(name)
        return None

    def is_held(self) -> bool:
        return self.work.has(_claim_of(self.name)) and self.work.has(self.name)

    def check(self) -> None:
        if not self.is_held():
            raise RunError(f"Another run took over {self.owner} while this one was stalled. This one has stopped.")

    def stop_renewing(self) -> None:
        self._released.set()

    def release(self) -> None:
        self.stop_renewing()
        if self._renewing.is_alive():
            self._renewing.join()
        self._remove(self.name)

    def _remove(self, name: str) -> None:
        self.work.remove(_claim_of(name))
        self.work.remove(name)

    def _write(self) -> None:
        host = socket.gethostname()
        started = psutil.Process().create_time()
        share = self.progress.done / self.progress.total if self.progress else 0.0
        note = Note(host=host, machine=_machine(), pid=os.getpid(), progress=share, started=started)
        self.work.write_json(self.name, note)

    def _renew(self) -> None:
        while not self._released.wait(RENEWAL):
            with suppress(OSError, InputError, RunError):  # The stage itself reports a store that is full or away.
                if self.is_held():
                    self._write()
