"""`_manifest.json`: what a finished folder holds and what it was made from."""

import json
from pathlib import PurePosixPath
from typing import Any, ClassVar, Literal, Self

from jat_pipeline.errors import InputError
from jat_pipeline.settings.schema import Settings, Values
from jat_pipeline.settings.values import show
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.records import Checksum, Record, fingerprint

MANIFEST = "_manifest.json"
FORMAT = "jat-gnn"

Identity = Values  # Settings by dotted key, and content fingerprints under `input.`


def changes(old: Identity, new: Identity) -> dict[str, str]:
    """Describes each difference in words. A key that one side lacks counts as its default, so settings can be added."""
    defaults = Settings().flat()
    found = {}
    for key in {**old, **new}:
        before, after = (side.get(key, defaults.get(key)) for side in (old, new))
        if before != after and key.startswith("input."):
            found[key] = f"the {key.removeprefix('input.').replace('_', ' ')} changed"
        elif before != after:
            found[key] = f"{key} was {show(before)} and is now {show(after)}"
    return found


class _Heading(Record):
    """What a manifest has in every version."""

    format: Literal["jat-gnn"]
    format_version: Any = None
    stage: str
    task: str | None = None


def task_in(folder: Folder) -> str | None:
    """Returns the task that the folder's manifest names, if that task has a format of its own."""
    heading = None if folder.has() else folder.read_json(MANIFEST, _Heading)
    return heading.task if heading else None


def stage_in(folder: Folder) -> str | None:
    """Returns the stage that the folder's manifest names."""
    heading = None if folder.has() else folder.read_json(MANIFEST, _Heading)
    return heading.stage if heading else None


class Manifest(Record):
    """Each artifact has a subclass, which gives `facts` their type and owns the folder's format."""

    STAGE: ClassVar[str]
    COMMAND: ClassVar[str]
    VERSION: ClassVar[int] = 1
    TASK: ClassVar[str | None] = None  # It is set where one task's folder has another content than the others'.

    stage: str
    task: str | None = None
    identity: Identity
    files: dict[str, Checksum]
    settings: Values
    facts: Record
    notes: list[str]
    seconds: float
    peak_memory_bytes: int
    finished_at: str
    code_hash: str
    format: str
    format_version: int  # As stored.

    @staticmethod
    def upgraded(old: dict[str, Any]) -> dict[str, Any]:
        """Converts a manifest of an earlier version."""
        return old

    @staticmethod
    def upgraded_identity(old: Identity) -> Identity:
        """Converts the identity of unfinished work, which any release may have begun."""
        return old

    @classmethod
    def find(cls, folder: Folder, name: str = MANIFEST) -> Self | None:
        """Returns None if there is no manifest of this stage and task that can be read."""
        found = cls.find_of_any_task(folder, name)
        return found if isinstance(found, cls) else None

    @classmethod
    def find_of_any_task(cls, folder: Folder, name: str = MANIFEST) -> "Manifest | None":
        """Of another task's manifest, only what all manifests have is read."""
        heading = folder.read_json(name, _Heading)
        if heading is None or heading.stage != cls.STAGE:
            return None
        if heading.format_version not in range(1, cls.VERSION + 1):
            raise InputError(
                f"{folder} has format version {heading.format_version}, and this jat-gnn reads up to version "
                f"{cls.VERSION}. Upgrade jat-gnn."
            )
        try:
            content = json.loads(folder.read(name))
            kind = cls if heading.task == cls.TASK else Manifest
            manifest = kind.model_validate(kind.upgraded(content) if heading.format_version < cls.VERSION else content)
        except (ValueError, KeyError, TypeError):
            return None
        if any(path.is_absolute() or ".." in path.parts for path in map(PurePosixPath, manifest.files)):
            raise InputError(f"{folder}/{name} lists a file outside its folder. Make the folder again.")
        return manifest

    @classmethod
    def require(cls, folder: Folder) -> Self:
        stage = stage_in(folder)
        command = f"`jat {cls.COMMAND}`"
        if stage not in (None, cls.STAGE):
            raise InputError(f"{folder} holds {stage}, not {cls.STAGE}. Pass the folder that {command} wrote.")
        if stage and (manifest := cls.find(folder)):
            return manifest
        entries = {} if folder.has() else folder.entries()
        if cls.STAGE in entries:
            raise InputError(f"{folder} is a whole run. Pass {folder / cls.STAGE}.")
        if MANIFEST in entries:
            raise InputError(f"{folder}/{MANIFEST} is damaged. Delete the folder and run {command} again.")
        if "_work" in entries:
            raise InputError(f"{folder} is unfinished. Wait for {command}, or run it again to resume.")
        raise InputError(f"There is no finished {cls.STAGE} folder at {folder}. {command} writes one.")

    def fingerprint(self) -> str:
        """Returns the fingerprint by which a later stage knows this one."""
        return self.content()

    def content(self, *names: str) -> str:
        """Returns a fingerprint of those of these files that the folder has, or of all its files."""
        return fingerprint({name: self.files[name].sha256 for name in names or self.files if name in self.files})
