"""What one side of a benchmark is given, and what it gives back."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from jat_pipeline.artifacts.coefficients import StoredCoefficients
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.model.setup import Setup
from jat_pipeline.settings.choices import Choices
from jat_pipeline.settings.schema import Settings
from jat_pipeline.storage.folder import Folder
from jat_pipeline.training.plan import Plan


@dataclass
class Case:
    folder: Path  # Holds graph/ and coefficients/.
    repeats: int
    steps: int
    compiled: bool = False  # Whether the peer's network goes through `torch.compile`.
    precision: str = "float32"

    @cached_property
    def graph(self) -> StoredGraph:
        return StoredGraph(Folder.at(self.folder / "graph"))

    @cached_property
    def coefficients(self) -> StoredCoefficients:
        return StoredCoefficients(Folder.at(self.folder / "coefficients"))

    @cached_property
    def settings(self) -> Settings:
        return Plan.of(self.graph, self.coefficients, Choices("paper")).settings()

    @property
    def setup(self) -> Setup:
        return Setup(self.graph, self.coefficients, self.settings)

    def seeds(self) -> np.ndarray:
        """The training nodes of `steps` full batches."""
        return np.sort(np.random.default_rng(0).permutation(self.graph.labelled("train"))[: 1024 * self.steps])

    def edge_index(self) -> torch.Tensor:
        topology = self.graph.topology()
        return torch.from_numpy(np.stack([topology.indices, topology.rows()])).long()

    def as_epochs(self, seconds: list[float]) -> list[float]:
        return [value * len(self.graph.labelled("train")) / len(self.seeds()) for value in seconds]
