"""A training run's whole state, in one safetensors file that carries its own checksum."""

import hashlib
import json
from dataclasses import dataclass

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from jat.training.history import Epoch, History
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.records import Checksum

CHECKPOINT = "checkpoint.safetensors"


def _digest(arrays: dict[str, np.ndarray]) -> np.ndarray:
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(name.encode())
        digest.update(arrays[name].reshape(-1).data)
    return np.frombuffer(digest.digest(), np.uint8)


@dataclass
class Checkpoint:
    arrays: dict[str, np.ndarray]
    history: History

    def save(self, folder: Folder) -> Checksum:
        facts = {"history": [epoch.row() for epoch in self.history.epochs], "best_epoch": self.history.best_epoch}
        arrays = self.arrays | {"facts": np.frombuffer(json.dumps(facts).encode(), np.uint8)}
        return folder.write(CHECKPOINT, save(arrays | {"sha256": _digest(arrays)}))

    @classmethod
    def load(cls, folder: Folder) -> "Checkpoint | None":
        """None if it is missing or damaged."""
        try:
            arrays = load(folder.read(CHECKPOINT))
            if not np.array_equal(arrays.pop("sha256"), _digest(arrays)):
                return None
        except (FileNotFoundError, SafetensorError, KeyError):
            return None
        facts = json.loads(arrays.pop("facts").tobytes())
        return cls(arrays, History([Epoch.from_row(row) for row in facts["history"]], facts["best_epoch"]))
