"""Which of a graph's inputs help, judged by linear models in a few seconds."""

from collections.abc import Callable

import numpy as np

from jat.shallow.judge import Gain, LinearJudge, gain
from jat.shallow.table import Means, NodeTable
from jat.tasks.labels import Labels


class Probe:
    """Fits on half of the `train` nodes, so that the other half's labels can be inputs without a leak."""

    def __init__(self, table: NodeTable, labels: Labels, train: np.ndarray, valid: np.ndarray) -> None:
        self._table = table
        self._judge = LinearJudge(labels, train, valid, fitted_share=0.5)
        self._sides = self._judge.train, self._judge.valid
        self.can_judge = self._judge.can_judge

    def gains(self) -> dict[str, Gain]:
        """The gain of the features and of any edge aggregates, each beside the other and node structure."""
        table = self._table
        known = [[table.structure[nodes] for nodes in self._sides]]
        judged = {"features": [table.features(nodes) for nodes in self._sides]}
        if table.aggregates.shape[1]:
            judged["edges"] = [table.aggregates[nodes] for nodes in self._sides]
        self._groups = [*known, *judged.values()]
        without = [known + [judged[other] for other in judged if other != name] for name in judged]
        self._both, *losses = self._judge.losses(self._groups, *without)
        return {name: gain(each, self._both) for name, each in zip(judged, losses, strict=True)}

    def gains_of(self, *features: Callable[[np.ndarray], np.ndarray]) -> list[Gain]:
        """Returns the gain of each set of further features, which is a function of nodes. Call `gains` first."""
        models = ([*self._groups, [of_nodes(nodes) for nodes in self._sides]] for of_nodes in features)
        return [gain(self._both, losses) for losses in self._judge.losses(*models)]

    def gain_of_labels(self, owners: np.ndarray) -> Gain:
        """The gain of each class's share of the shown labels within one hop, and within two. Call `gains` first.

        Nodes with the same entry in `owners` are copies of each other, and show the same label.
        """
        labels, shown = self._judge.labels, self._judge.unused
        known = np.zeros((owners.max() + 1, len(labels.names)), bool)
        rows, classes = labels.of(shown).pairs()
        known[owners[shown[rows]], classes] = True
        means = Means(self._table.graph, known[owners].astype(np.float32))

        def shares(nodes: np.ndarray) -> np.ndarray:
            return np.hstack([hop / np.maximum(hop.sum(1, keepdims=True), 1e-12) for hop in means.of(nodes)])

        return self.gains_of(shares)[0]
