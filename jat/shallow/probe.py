"""Which of a graph's inputs help, judged by linear models in a few seconds."""

import numpy as np

from jat.shallow.judge import Gain, LinearJudge, gain
from jat.shallow.table import Means, NodeTable
from jat.tasks.labels import Labels


class Probe:
    """Fits on half of the training nodes, so that the other half's labels can be inputs without a leak.

    `train` and `valid` are the graph as each split may see it, with that split's labelled nodes.
    """

    def __init__(self, labels: Labels, train: tuple[NodeTable, np.ndarray], valid: tuple[NodeTable, np.ndarray]):
        self._judge = LinearJudge(labels, train[1], valid[1], fitted_share=0.5)
        self._sides = (train[0], self._judge.train), (valid[0], self._judge.valid)
        self.can_judge = self._judge.can_judge

    def gains(self) -> dict[str, Gain]:
        """Of the features and of any edge aggregates, each beside the other and node structure; then of the
        neighbours' labels beside them all.
        """
        losses, known = self._judge.losses, [[table.structure[nodes] for table, nodes in self._sides]]
        judged = {"features": [table.features(nodes) for table, nodes in self._sides]}
        if self._sides[0][0].aggregates.shape[1]:
            judged["edges"] = [table.aggregates[nodes] for table, nodes in self._sides]
        self._groups = [*known, *judged.values()]
        self._both = losses(self._groups)
        without = {name: known + [judged[other] for other in judged if other != name] for name in judged}
        gains = {name: gain(losses(groups), self._both) for name, groups in without.items()}
        return gains | {"labels": gain(self._both, losses([*self._groups, self._nearby_labels()]))}

    def gain_of(self, vectors: np.ndarray) -> Gain:
        """Of further features [N, k], beside the features and node structure. Call `gains` first."""
        return gain(self._both, self._judge.losses([*self._groups, [vectors[nodes] for _, nodes in self._sides]]))

    def _nearby_labels(self) -> list[np.ndarray]:
        """Each class's share of the shown labels within one hop, and within two."""
        labels, shown = self._judge.labels, self._judge.unused
        known = np.zeros((len(labels.values), len(labels.names)), np.float32)
        rows, classes = labels.of(shown).pairs()
        known[shown[rows], classes] = 1
        means = {graph: Means(graph, known) for graph in {table.graph for table, _ in self._sides}}
        return [
            np.hstack([hop / np.maximum(hop.sum(1, keepdims=True), 1e-12) for hop in means[table.graph].of(nodes)])
            for table, nodes in self._sides
        ]
