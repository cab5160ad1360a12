"""The protocol by which a stage writes its folder.

Work goes under `_work/<fingerprint>/`. When it is whole, its manifest is sealed there; the files are then
linked into the folder and the manifest is written last. A crash before the seal leaves the old result and
resumable work. A crash after it is rolled forward by the next run.
"""

import json
import re
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Generic, Self, TypeVar

from jat_pipeline.errors import InputError, RunError
from jat_pipeline.runtime.code import code_hash
from jat_pipeline.runtime.memory import PeakMemory
from jat_pipeline.runtime.progress import Progress, log
from jat_pipeline.settings.schema import Values
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.lease import Lease
from jat_pipeline.storage.manifest import FORMAT, MANIFEST, Identity, Manifest, changes, stage_in
from jat_pipeline.storage.records import Checksum, Record, fingerprint

WORK = "_work"
INTENT = "_plan.json"
_SEALED = "_sealed.json"
_REPLACES = "_replaces.json"
_HARMLESS = (WORK, "_graph", "_coefficients", "tensorboard", ".DS_Store", "lost+found")


M = TypeVar("M", bound=Manifest)


class Intent(Record):
    """What a work folder is to become."""

    stage: str
    identity: Identity
    task: str | None = None


@dataclass(frozen=True)
class Finished(Generic[M]):
    folder: Folder
    manifest: M
    skipped: bool  # It was there already.


def check_ours(folder: Folder, kind: type[Manifest]) -> None:
    """Refuse a place that holds anything but this stage's result or work."""
    if folder.has():
        raise InputError(f"{folder} is a file. Give a folder as --out.")
    if (stage := stage_in(folder)) not in (None, kind.STAGE):
        raise InputError(f"{folder} holds {stage}, so {kind.STAGE} cannot go there. Choose another --out.")
    if not kind.find_of_any_task(folder) and not any(work.has(_SEALED) for work in work_folders(folder)):
        entries = folder.entries()
        if MANIFEST in entries:
            raise InputError(
                f"{folder}/{MANIFEST} is damaged or not jat's. Delete the folder, or choose another --out."
            )
        if foreign := [name for name in entries if name not in _HARMLESS]:
            raise InputError(
                f"{folder} holds files that jat has no record of writing, such as {foreign[0]}. "
                "Choose a new or empty folder as --out."
            )


def work_folders(folder: Folder) -> list[Folder]:
    """Lists only our own, since the user may keep things in a folder called `_work` too."""
    found = (folder / WORK).entries().items()
    named = [folder / WORK / name for name, info in found if not info.is_file and re.fullmatch("[0-9a-f]{16}", name)]
    return [work for work in named if _is_work(work)]


def _is_work(work: Folder) -> bool:
    """A work folder has its plan, or was stopped while it wrote that."""
    names = work.entries()
    return INTENT in names or _SEALED in names or all(name.startswith(f"_{INTENT}.") for name in names)


def _identity_of(work: Folder, kind: type[Manifest]) -> Identity | None:
    if (intent := work.read_json(INTENT, Intent)) is None:
        return None
    is_own = (intent.stage, intent.task) == (kind.STAGE, kind.TASK)
    return kind.upgraded_identity(intent.identity) if is_own else intent.identity


def identity_to_continue(folder: Folder, kind: type[Manifest]) -> Identity:
    """Returns the identity of the folder's unfinished work or else of its result. It is empty for a new folder.

    What a command leaves unset comes from this, unless the command overwrites the folder.
    """
    check_ours(folder, kind)
    for work in filter(_holds_results, work_folders(folder)):
        if identity := _identity_of(work, kind):
            return identity
    manifest = kind.find(folder)
    return manifest.identity if manifest else {}


def _holds_results(work: Folder) -> bool:
    return any(name.endswith((".done", ".safetensors", _SEALED)) for name in work.entries())


class Output(Generic[M]):
    """Inside `with`: either `finished` is the result already there, or the stage fills `work` and commits.

    `renews(old)` says that a result with that other identity may be replaced without `overwrite`.
    `earlier` lists the folders, finished or not, whose content the stage may reuse.
    """

    def __init__(
        self,
        folder: Folder,
        kind: type[M],
        identity: Identity,
        overwrite: bool = False,
        renews: Callable[[Identity], bool] = lambda old: False,
    ) -> None:
        self.folder = folder
        self.kind = kind
        self.identity = identity
        self.overwrite = overwrite
        self.renews = renews
        self.work = folder / WORK / fingerprint(identity)
        self.lease = Lease(folder / WORK, folder)
        self.finished: Finished[M] | None = None
        self.previous: M | None = None  # A reusable result in the folder itself.
        self.earlier: list[Folder] = []
        self._created = [p for p in (folder.path(), *folder.path().parents) if folder.is_local and not p.exists()]

    def __enter__(self) -> Self:
        self._started = time.perf_counter()
        self._memory = PeakMemory()
        try:
            check_ours(self.folder, self.kind)
            self.lease.acquire()
            self._take_stock()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._memory.stop()
        with suppress(OSError, InputError, RunError):  # Tidying up must not hide why the stage ended.
            try:
                # Beside a finished result, work is what a crash left, or what a lost worker wrote after the commit.
                if self.lease.is_held() and (self.finished or not _holds_results(self.work)):
                    self.work.remove_all()
            finally:
                self.lease.stop_renewing()
            self.lease.release()
            (self.folder / WORK).remove_if_empty()
            for path in self._created:
                path.rmdir()

    def _take_stock(self) -> None:
        for work in work_folders(self.folder):
            if sealed := self.kind.find_of_any_task(work, _SEALED):
                # A file that has since been lost shows as damage below, and is made again.
                self._publish(work, [name for name in sealed.files if work.has(name)])
        manifest = self.kind.find_of_any_task(self.folder)
        if manifest is not None and self._accepts(manifest.identity, "was made") and isinstance(manifest, self.kind):
            if damaged := self.folder.damaged(manifest.files):
                log(f"{self.kind.COMMAND}: {self.folder}/{damaged[0]} is damaged or missing; making it again")
            elif not changes(manifest.identity, self.identity):
                self.finished = Finished(self.folder, manifest, skipped=True)
                return
            self.previous = manifest
        for work in work_folders(self.folder):
            begun = _identity_of(work, self.kind)
            if begun is None or not _holds_results(work) or not self._accepts(begun, "was begun"):
                work.remove_all()
            elif not changes(begun, self.identity):
                self.work = work
            else:
                self.earlier.append(work)
        self.work.write_json(INTENT, Intent(stage=self.kind.STAGE, identity=self.identity, task=self.kind.TASK))

    def _accepts(self, old: Identity, verb: str) -> bool:
        """Whether what has the identity `old` is of use now. Raises if it is in the way."""
        differences = list(changes(old, self.identity).values())
        if not differences or self.renews(old):
            return True
        if self.overwrite:
            return False
        more = f"; and {len(differences) - 6} more" if len(differences) > 6 else ""
        raise InputError(
            f"{self.folder} {verb} from other inputs or settings: {'; '.join(differences[:6])}{more}. "
            "Pass --overwrite to replace it, or choose another --out."
        )

    def progress(self, total: float, done: float = 0) -> Progress:
        """The progress is shown here and, through the lease, by `jat status`."""
        self.lease.progress = Progress(self.kind.COMMAND, total, done)
        return self.lease.progress

    def commit(
        self,
        files: dict[str, Checksum],
        settings: Values,
        facts: Record,
        notes: list[str],
        worker_memory: int = 0,
        earlier_seconds: float = 0.0,
    ) -> Finished[M]:
        manifest = self.kind(
            stage=self.kind.STAGE,
            task=self.kind.TASK,
            identity=self.identity,
            files=dict(sorted(files.items())),
            settings=settings,
            facts=facts,
            notes=notes,
            seconds=round(time.perf_counter() - self._started + earlier_seconds, 3),
            peak_memory_bytes=max(self._memory.stop(), worker_memory),
            finished_at=datetime.now(UTC).isoformat(timespec="seconds"),
            code_hash=code_hash(),
            format=FORMAT,
            format_version=self.kind.VERSION,
        )
        self.lease.check()
        old = self.kind.find_of_any_task(self.folder)
        manifest = manifest.model_copy(update={"notes": notes + self._set_aside(files, old.files if old else {})})
        self.work.write_json(_REPLACES, [name for name in (old.files if old else ()) if name not in files])
        self.work.write_json(_SEALED, manifest)
        self._publish(self.work, manifest.files)
        return Finished(self.folder, manifest, skipped=False)

    def _set_aside(self, new: dict[str, Checksum], old: dict[str, Checksum]) -> list[str]:
        """Keeps the user's file that has the name of a new one, and a spreadsheet of ours that has been edited."""
        notes = []
        for name in sorted((new.keys() | old.keys()) & self.folder.entries().keys()):
            if name in old and not name.endswith(".csv"):
                continue
            if (found := self.folder.checksum(name)) and found not in (old.get(name), new.get(name)):
                kept = f"_kept-{found.sha256[:8]}-{name}"
                self.folder.rename(name, kept)
                notes.append(f"{name} was not as jat wrote it, and is kept as {kept}.")
        return notes

    def _publish(self, work: Folder, names: Iterable[str]) -> None:
        for name in names:
            work.link(name, self.folder)
        self.lease.check()  # A large copy takes minutes.
        for name in json.loads(work.read(_REPLACES)) if work.has(_REPLACES) else ():
            if ".." not in name.split("/"):
                self.folder.remove(name)
        # Written inside the work folder first, so that a crash leaves no stray file in the result.
        work.write(MANIFEST, work.read(_SEALED))
        work.link(MANIFEST, self.folder)
        work.remove(_SEALED)
        for finished in work_folders(self.folder):
            finished.remove_all()
