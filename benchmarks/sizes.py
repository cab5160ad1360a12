"""The generated graphs' sizes. It imports no pipeline, since `make gpu` runs where that is not installed."""

import resource
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Size:
    nodes: int
    citations: float
    features: int
    classes: int
    shares: tuple[float, float]  # Of the nodes, for training and for validation.
    train_limit: int = resource.RLIM_INFINITY  # The bytes that `jat train` may reserve; libraries take 1.4 GB.
    copied: float = 0.75
    spots: tuple[tuple[int, float], ...] = ()  # The nodes and the density of each dense spot that is added.

    def split(self, nodes: int) -> np.ndarray:
        """0, 1 or 2 for each node: training, validation or test."""
        return np.searchsorted(np.cumsum(self.shares), np.random.default_rng(1).random(nodes))


SIZES = {
    "1x": Size(169_343, 7.0, 128, 40, (0.54, 0.18)),
    "10x": Size(1_693_430, 7.0, 128, 40, (0.54, 0.18)),
    # Less copying keeps a neighbour's mean degree near ogbn-arxiv's, although the lists are longer.
    "products": Size(2_449_029, 25.3, 100, 47, (0.08, 0.016), copied=0.3),
    "heavy": Size(2_449_029, 25.3, 100, 47, (0.08, 0.016)),
    "cliques": Size(169_343, 7.0, 128, 40, (0.54, 0.18), spots=((1500, 1.0), (500, 0.9))),
    "clique-3000": Size(169_343, 7.0, 128, 40, (0.54, 0.18), spots=((3000, 1.0),)),
    "mapped": Size(1_100_000, 2.0, 1024, 40, (0.005, 0.001), 3_400_000_000),
    "star": Size(1_000_001, 0, 4, 2, (0.01, 0.01)),
}
