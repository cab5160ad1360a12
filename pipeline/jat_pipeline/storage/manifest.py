"""`_manifest.json`: what a finished folder holds and what it was made from."""

import hashlib
import json
from dataclasses import asdict, dataclass, field, fields
from pathlib import PurePosixPath
from typing import Any

from jat_pipeline.errors import InputError
from jat_pipeline.settings.schema import Settings
from jat_pipeline.settings.values import show
from jat_pipeline.storage.folder import Checksum, Folder

NAME = "_manifest.json"
FORMAT = "jat-gnn"
FORMAT_VERSION = 1
COMMANDS = {"graph": "ingest", "coefficients": "solve", "model": "train", "predictions": "predict"}

Identity = dict[str, Any]  # Settings by dotted key, and content fingerprints under `input.`


def fingerprint(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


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


@dataclass(frozen=True)
class Manifest:
    stage: str
    identity: Identity
    files: dict[str, Checksum]
    settings: dict[str, Any] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    seconds: float = 0.0
    peak_memory_bytes: int = 0
    finished_at: str = ""
    code_hash: str = ""
    format: str = FORMAT
    format_version: int = FORMAT_VERSION

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def content(self, *names: str) -> str:
        """A fingerprint of these files, or of all."""
        return fingerprint({name: self.files[name]["sha256"] for name in names or self.files if name in self.files})

    @classmethod
    def find(cls, folder: Folder, name: str = NAME) -> "Manifest | None":
        """None if there is no manifest of ours that can be read."""
        content = folder.read_json(name)
        if not isinstance(content, dict) or content.get("format") != FORMAT:
            return None
        version = content.get("format_version")
        if not isinstance(version, int) or version > FORMAT_VERSION:
            raise InputError(
                f"{folder} has format version {version}, and this jat-gnn reads up to version {FORMAT_VERSION}. "
                "Upgrade jat-gnn."
            )
        try:
            manifest = cls(**{f.name: content[f.name] for f in fields(cls) if f.name in content})
            paths = [PurePosixPath(file) for file in manifest.files]
        except TypeError:
            return None
        if any(path.is_absolute() or ".." in path.parts for path in paths):
            raise InputError(f"{folder}/{name} lists a file outside its folder. Make the folder again.")
        return manifest

    @classmethod
    def require(cls, folder: Folder, stage: str) -> "Manifest":
        manifest = None if folder.has() else cls.find(folder)
        if manifest is not None and manifest.stage == stage:
            return manifest
        command = f"`jat {COMMANDS[stage]}`"
        if manifest is not None:
            raise InputError(f"{folder} holds {manifest.stage}, not {stage}. Pass the folder that {command} wrote.")
        entries = {} if folder.has() else folder.entries()
        if stage in entries:
            raise InputError(f"{folder} is a whole run. Pass {folder / stage}.")
        if NAME in entries:
            raise InputError(f"{folder}/{NAME} is damaged. Delete the folder and run {command} again.")
        if "_work" in entries:
            raise InputError(f"{folder} is unfinished. Wait for {command}, or run it again to resume.")
        raise InputError(f"There is no finished {stage} folder at {folder}. {command} writes one.")

    def damaged(self, folder: Folder) -> list[str]:
        return [name for name, checksum in self.files.items() if folder.checksum(name) != checksum]
