"""What each epoch gave, and which one is kept."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from jat.tasks.task import Metrics, merit


@dataclass(frozen=True)
class Epoch:
    number: int  # From 1.
    loss: float
    valid: Metrics
    threshold: float | None
    train_seconds: float
    valid_seconds: float

    def row(self) -> dict[str, float | None]:
        """Flat, as tables and checkpoints hold it."""
        row = {"epoch": self.number, "loss": self.loss} | {f"valid_{name}": v for name, v in self.valid.items()}
        if self.threshold is not None:
            row["threshold"] = self.threshold
        return row | {"train_seconds": self.train_seconds, "valid_seconds": self.valid_seconds}

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> "Epoch":
        valid = {name.removeprefix("valid_"): value for name, value in row.items() if name.startswith("valid_")}
        seconds = valid.pop("seconds")
        return cls(row["epoch"], row["loss"], valid, row.get("threshold"), row["train_seconds"], seconds)

    def standing(self, metric: str) -> tuple[float, float]:
        """Higher is better: the metric, then the validation loss. With no validation data at all, later is better."""
        return merit(self.valid, metric), self.number if self.valid["loss"] is None else merit(self.valid, "loss")


@dataclass
class History:
    epochs: list[Epoch] = field(default_factory=list)
    best_epoch: int = 0

    @property
    def best(self) -> Epoch:
        return self.epochs[self.best_epoch - 1]

    def has_ended(self, most_epochs: int, patience: int) -> bool:
        """A `patience` of 0 never stops early."""
        done = len(self.epochs)
        return done >= most_epochs or 0 < patience <= done - self.best_epoch

    def add(self, epoch: Epoch, metric: str) -> None:
        if not self.epochs or epoch.standing(metric) > self.best.standing(metric):
            self.best_epoch = epoch.number
        self.epochs.append(epoch)
