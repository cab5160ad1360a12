"""A training run's whole state, in one safetensors file that carries its own checksum."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from jat_pipeline.storage.folder import Checksum, Folder

NAME = "checkpoint.safetensors"


def _digest(arrays: dict[str, np.ndarray]) -> np.ndarray:
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(name.encode())
        digest.update(arrays[name].reshape(-1).data)
    return np.frombuffer(digest.digest(), np.uint8)


@dataclass
class Checkpoint:
    arrays: dict[str, np.ndarray]
    facts: dict[str, Any]

    def save(self, folder: Folder) -> Checksum:
        arrays = self.arrays | {"facts": np.frombuffer(json.dumps(self.facts).encode(), np.uint8)}
        return folder.write(NAME, save(arrays | {"sha256": _digest(arrays)}))

    @classmethod
    def load(cls, folder: Folder) -> "Checkpoint | None":
        """None if it is missing or damaged."""
        try:
            arrays = load(folder.read(NAME))
            if not np.array_equal(arrays.pop("sha256"), _digest(arrays)):
                return None
        except (FileNotFoundError, SafetensorError, KeyError):
            return None
        return cls(arrays, json.loads(arrays.pop("facts").tobytes()))
