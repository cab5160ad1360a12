"""`_manifest.json`: what a finished folder holds and what it was made from."""

import json
from collections.abc import Callable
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
Migration = Callable[[str, Any], Any]  # From a JSON file's name and content to its content in the next version.


def facts_were_added(name: str, content: Any) -> Any:
    """The migration to a version whose new facts and fields have defaults."""
    return content


def changes(old: Identity, new: Identity) -> dict[str, str]:
    """Each difference in words. A key that one side lacks counts as its default, so settings can be added."""
    defaults, found = Settings().flat(), {}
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


def stage_in(folder: Folder) -> str | None:
    """What the folder's manifest says that it holds."""
    heading = None if folder.has() else folder.read_json(MANIFEST, _Heading)
    return heading.stage if heading else None


class Manifest(Record):
    """Each artifact has a subclass, which gives `facts` their type and owns the folder's format."""

    STAGE: ClassVar[str]
    COMMAND: ClassVar[str]
    MIGRATIONS: ClassVar[tuple[Migration, ...]] = ()  # The first is from version 1 to 2.

    stage: str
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

    @classmethod
    def version(cls) -> int:
        return 1 + len(cls.MIGRATIONS)

    @classmethod
    def migrated(cls, name: str, content: Any, version: int) -> Any:
        for migration in cls.MIGRATIONS[version - 1 :]:
            content = migration(name, content)
        return content

    @classmethod
    def find(cls, folder: Folder, name: str = MANIFEST) -> Self | None:
        """None if there is no manifest of this stage that can be read."""
        heading = folder.read_json(name, _Heading)
        if heading is None or heading.stage != cls.STAGE:
            return None
        if heading.format_version not in range(1, cls.version() + 1):
            raise InputError(
                f"{folder} has format version {heading.format_version}, and this jat-gnn reads up to version "
                f"{cls.version()}. Upgrade jat-gnn."
            )
        try:
            manifest = cls.model_validate(cls.migrated(MANIFEST, json.loads(folder.read(name)), heading.format_version))
        except ValueError:
            return None
        if any(path.is_absolute() or ".." in path.parts for path in map(PurePosixPath, manifest.files)):
            raise InputError(f"{folder}/{name} lists a file outside its folder. Make the folder again.")
        return manifest

    @classmethod
    def require(cls, folder: Folder) -> Self:
        stage, command = stage_in(folder), f"`jat {cls.COMMAND}`"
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

    def content(self, *names: str) -> str:
        """A fingerprint of these files, or of all."""
        return fingerprint({name: self.files[name].sha256 for name in names or self.files if name in self.files})
