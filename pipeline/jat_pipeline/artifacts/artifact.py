"""Reading a finished folder, from wherever it is, with every file checked."""

import json
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from jat_pipeline.errors import InputError
from jat_pipeline.settings.schema import Values
from jat_pipeline.settings.values import show
from jat_pipeline.storage.encoding import map_array
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.manifest import Manifest
from jat_pipeline.storage.node_cache import NodeCache
from jat_pipeline.storage.records import Record

M = TypeVar("M", bound=Manifest)
R = TypeVar("R", bound=Record)


class Artifact(Generic[M]):
    """Pickles as just its place and manifest, so that a Ray task can take it along."""

    manifest_type: type[M]

    def __init__(self, folder: Folder, cache: NodeCache | None = None, manifest: M | None = None) -> None:
        self.folder, self.cache = folder, cache or NodeCache()
        self.manifest: M = manifest or self.manifest_type.require(folder)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.folder, self.cache, self.manifest)

    def has(self, name: str) -> bool:
        return name in self.manifest.files

    def file(self, name: str) -> Path:
        if not self.has(name):
            raise InputError(f"{self.folder} does not list {name}. Delete the folder and make it again.")
        remedy = f"Run `jat {self.manifest.COMMAND}` again, which repairs it."
        return self.cache.fetch(self.folder, name, self.manifest.files[name], remedy)

    def array(self, name: str) -> np.ndarray:
        return map_array(self.file(f"{name}.npy"))

    def record(self, name: str, kind: type[R]) -> R:
        content = json.loads(self.file(name).read_bytes())
        return kind.model_validate(self.manifest.migrated(name, content, self.manifest.format_version))

    def refuse_other(self, made_as: str, made: Values, asked: Values) -> None:
        """A later stage cannot change what this one fixed."""
        for key, value in asked.items():
            if value != made.get(key):
                raise InputError(
                    f"{self.folder} was {made_as} with {key} {show(made.get(key))}, not {show(value)}. "
                    f"Run `jat {self.manifest.COMMAND}` with that setting, or leave it out here."
                )
