"""A training run's whole state."""

from dataclasses import dataclass

from jat.training.history import Epoch, History
from jat_pipeline.storage.bundle import Arrays, bundle_bytes, read_bundle, under
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.records import Checksum


def checkpoint_name(member: str = "") -> str:
    """A model's only network has the empty name."""
    return f"checkpoint-{member}.safetensors" if member else "checkpoint.safetensors"


@dataclass
class Checkpoint:
    arrays: Arrays
    history: History
    precision: str = "float32"  # What its steps multiplied in. A resumed run keeps to it.

    def best(self, part: str) -> Arrays:
        """Returns the best epoch's parameters of the "network", or of the learned "structure"."""
        return under(f"best/{part}.", self.arrays)

    def save(self, folder: Folder, member: str = "") -> Checksum:
        facts = {"history": [epoch.row() for epoch in self.history.epochs], "best_epoch": self.history.best_epoch}
        return folder.write(checkpoint_name(member), bundle_bytes(self.arrays, facts | {"precision": self.precision}))

    @classmethod
    def load(cls, folder: Folder, member: str = "") -> "Checkpoint | None":
        """Returns None if it is missing or damaged."""
        if (found := read_bundle(folder, checkpoint_name(member))) is None:
            return None
        arrays, facts = found
        history = History([Epoch.from_row(row) for row in facts["history"]], facts["best_epoch"])
        return cls(arrays, history, facts.get("precision", cls.precision))
