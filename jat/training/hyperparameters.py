"""How to train. The pipeline's `train` settings document each field."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Hyperparameters:
    fanouts: tuple[int, ...]  # One for each pass of the network, nearest hop first.
    batch_size: int = -1
    epochs: int = 100
    patience: int = 0
    metric: str = "accuracy"
    lr: float = 0.01
    weight_decay: float = 0.0
    attention_lr: float | None = None
    attention_weight_decay: float | None = None
    seed: int = 0
    label_dropout: float = 0.0
    consistency: float = 0.0
    consistency_threshold: float = 0.0
    consistency_ramp: int = 0
    structure_weight: float = 0.0
    bf16: bool = False
    optimizer: str = "adam"
    averaging: bool = False
    stops_on_loss: bool = False  # The validation loss then chooses the epoch, in place of the metric.
