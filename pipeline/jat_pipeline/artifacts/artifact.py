"""Reading a finished folder, from wherever it is, with every file checked."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import pyarrow.parquet as pq
from safetensors.numpy import load_file

from jat_pipeline.artifacts import upgrade
from jat_pipeline.errors import InputError
from jat_pipeline.settings.schema import Values
from jat_pipeline.settings.values import show
from jat_pipeline.storage.encoding import map_array, map_table
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.manifest import Manifest
from jat_pipeline.storage.node_cache import NodeCache

M = TypeVar("M", bound=Manifest)

_READERS: dict[str, Callable[[Path], Any]] = {
    ".json": lambda path: json.loads(path.read_bytes()),
    ".npy": map_array,
    ".arrow": map_table,
    ".parquet": partial(pq.read_table, partitioning=None),
    ".safetensors": load_file,
}


class Artifact(Generic[M]):
    """A finished folder. It pickles as just its place and manifest, so that a Ray task can take it along."""

    manifest_type: type[M]

    def __init__(self, folder: Folder, cache: NodeCache | None = None, manifest: M | None = None) -> None:
        self.folder = folder
        self.cache = cache or NodeCache()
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

    def load(self, name: str) -> Any:
        """Returns a file's content in today's format: parsed JSON, an array, a table or named arrays."""
        if self.manifest.format_version < self.manifest.VERSION:
            return upgrade.file(self.manifest.stage, name, lambda old: self._read(old) if self.has(old) else None)
        return self._read(name)

    def array(self, name: str) -> np.ndarray:
        return self.load(f"{name}.npy")

    def _read(self, name: str) -> Any:
        return _READERS[Path(name).suffix](self.file(name))

    def refuse_other(self, made_as: str, made: Values, asked: Values) -> None:
        """Refuses settings of a later stage that differ from those which this one fixed."""
        for key, value in asked.items():
            if value != made.get(key):
                raise InputError(
                    f"{self.folder} was {made_as} with {key} {show(made.get(key))}, not {show(value)}. "
                    f"Run `jat {self.manifest.COMMAND}` with that setting, or leave it out here."
                )
