"""The protocol by which a stage writes its folder.

Work goes under `_work/<fingerprint>/`. When it is whole, its manifest is sealed there; the files are then
linked into the folder and the manifest is written last. A crash before the seal leaves the old result and
resumable work. A crash after it is rolled forward by the next run.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Self

from jat_pipeline.errors import InputError, RunError
from jat_pipeline.runtime.code import code_hash
from jat_pipeline.runtime.memory import PeakMemory
from jat_pipeline.runtime.progress import log
from jat_pipeline.storage.folder import Checksum, Folder
from jat_pipeline.storage.lease import Lease
from jat_pipeline.storage.manifest import COMMANDS, NAME, Identity, Manifest, changes, fingerprint

WORK = "_work"
PLAN = "_plan.json"
_SEALED = "_sealed.json"
_REPLACES = "_replaces.json"
_HARMLESS = (WORK, "_graph", "_coefficients", "tensorboard", ".DS_Store", "lost+found")


def check_ours(folder: Folder, stage: str) -> None:
    """Refuse a place that holds anything but this stage's result or work."""
    if folder.has():
        raise InputError(f"{folder} is a file. Give a folder as --out.")
    manifest, entries = Manifest.find(folder), folder.entries()
    if manifest is not None and manifest.stage != stage:
        raise InputError(f"{folder} holds {manifest.stage}, so {stage} cannot go there. Choose another --out.")
    if manifest is None and not any((folder / WORK).has(f"{name}/{_SEALED}") for name in work_names(folder)):
        if NAME in entries:
            raise InputError(f"{folder}/{NAME} is damaged or not jat's. Delete the folder, or choose another --out.")
        if foreign := [name for name in entries if name not in _HARMLESS]:
            raise InputError(
                f"{folder} holds files that jat has no record of writing, such as {foreign[0]}. "
                "Choose a new or empty folder as --out."
            )


def work_names(folder: Folder) -> list[str]:
    return [name for name, info in (folder / WORK).entries().items() if not info.is_file]


class Output:
    """Inside `with`: either `finished` is the result already there, or the stage fills `work` and commits.

    `renews(old)` says that a result with that other identity may be replaced without `overwrite`.
    `earlier` lists the folders, finished or not, whose content the stage may reuse.
    """

    def __init__(
        self,
        folder: Folder,
        stage: str,
        identity: Identity,
        overwrite: bool = False,
        renews: Callable[[Identity], bool] = lambda old: False,
    ) -> None:
        self.folder, self.stage, self.identity = folder, stage, identity
        self.overwrite, self.renews = overwrite, renews
        self.work = folder / WORK / fingerprint(identity)
        self.lease = Lease(folder / WORK, folder)
        self.finished: Manifest | None = None
        self.previous: Manifest | None = None  # A reusable result in the folder itself.
        self.earlier: list[Folder] = []
        self._created = [p for p in (folder.path(), *folder.path().parents) if folder.is_local and not p.exists()]

    def __enter__(self) -> Self:
        self._started, self._memory = time.perf_counter(), PeakMemory()
        try:
            check_ours(self.folder, self.stage)
            self.lease.acquire()
            self._take_stock()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._memory.stop()
        with suppress(OSError, RunError):  # Tidying up must not hide why the stage ended.
            held = (self.folder / WORK).has(self.lease.name)
            if held and not self._holds_results(self.work):
                self.work.remove_all()
            if held:
                self.lease.release()
            (self.folder / WORK).remove_if_empty()
            for path in self._created:
                path.rmdir()

    @staticmethod
    def _holds_results(work: Folder) -> bool:
        return any(name.endswith((".done", ".safetensors", _SEALED)) for name in work.entries())

    def _take_stock(self) -> None:
        for name in work_names(self.folder):
            if sealed := Manifest.find(self.folder / WORK / name, _SEALED):
                self._publish(self.folder / WORK / name, sealed)
        manifest = Manifest.find(self.folder)
        if manifest is not None and self._accepts(manifest.identity, "was made"):
            same = not changes(manifest.identity, self.identity)
            damaged = manifest.damaged(self.folder)
            if same and not damaged:
                self.finished = manifest
                return
            if damaged:
                log(f"{COMMANDS[self.stage]}: {self.folder}/{damaged[0]} is damaged or missing; making it again")
            self.previous = manifest
        for work in (self.folder / WORK / name for name in work_names(self.folder)):
            plan = work.read_json(PLAN)
            if plan is None or not self._holds_results(work) or not self._accepts(plan["identity"], "was begun"):
                work.remove_all()
            elif not changes(plan["identity"], self.identity):
                self.work = work
            else:
                self.earlier.append(work)
        self.work.write_json(PLAN, {"stage": self.stage, "identity": self.identity})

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

    def commit(
        self,
        files: dict[str, Checksum],
        settings: dict[str, Any],
        facts: dict[str, Any],
        notes: list[str],
        worker_memory: int = 0,
        earlier_seconds: float = 0.0,
    ) -> Manifest:
        manifest = Manifest(
            stage=self.stage,
            identity=self.identity,
            files=dict(sorted(files.items())),
            settings=settings,
            facts=facts,
            notes=notes,
            seconds=round(time.perf_counter() - self._started + earlier_seconds, 3),
            peak_memory_bytes=max(self._memory.stop(), worker_memory),
            finished_at=datetime.now(UTC).isoformat(timespec="seconds"),
            code_hash=code_hash(),
        )
        self.lease.check()
        old = Manifest.find(self.folder)
        self.work.write_json(_REPLACES, [name for name in (old.files if old else ()) if name not in files])
        self.work.write_json(_SEALED, manifest.to_json())
        self._publish(self.work, manifest)
        return manifest

    def _publish(self, work: Folder, manifest: Manifest) -> None:
        for name in manifest.files:
            work.link(name, self.folder)
        for name in work.read_json(_REPLACES) or ():
            if ".." not in name.split("/"):
                self.folder.remove(name)
        # Written inside the work folder first, so that a crash leaves no stray file in the result.
        work.write_json(NAME, manifest.to_json())
        work.link(NAME, self.folder)
        work.remove(_SEALED)
        for name in work_names(self.folder):
            (self.folder / WORK / name).remove_all()
