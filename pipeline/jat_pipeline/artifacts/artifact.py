"""Reading a finished folder, from wherever it is, with every file checked."""

import json
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from jat_pipeline.errors import InputError
from jat_pipeline.storage.encoding import map_array
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.manifest import COMMANDS, Manifest
from jat_pipeline.storage.node_cache import NodeCache


class Stored:
    """Pickles as just its place and manifest, so that a Ray task can take it along."""

    stage: ClassVar[str]

    def __init__(self, folder: Folder, cache: NodeCache | None = None, manifest: Manifest | None = None) -> None:
        self.folder, self.cache = folder, cache or NodeCache()
        self.manifest = manifest or Manifest.require(folder, self.stage)
        self.facts = self.manifest.facts

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.folder, self.cache, self.manifest)

    def has(self, name: str) -> bool:
        return name in self.manifest.files

    def file(self, name: str) -> Path:
        remedy = f"Run `jat {COMMANDS[self.stage]}` again, which repairs it."
        if not self.has(name):
            raise InputError(f"{self.folder} does not list {name}. Delete the folder and make it again.")
        return self.cache.fetch(self.folder, name, self.manifest.files[name], remedy)

    def array(self, name: str) -> np.ndarray:
        return map_array(self.file(f"{name}.npy"))

    def json(self, name: str) -> Any:
        return json.loads(self.file(f"{name}.json").read_bytes())
