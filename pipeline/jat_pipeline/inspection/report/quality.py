"""How good the predictions are: beside the baselines, by class and by degree."""

from collections.abc import Iterator

import numpy as np
from sklearn.metrics import confusion_matrix

from jat.tasks.labels import ClassName, Labels
from jat_pipeline.artifacts.run import StoredRun
from jat_pipeline.inspection.report import baselines
from jat_pipeline.inspection.report.overview import MOST_CLASSES, degree_bins

_MOST_CELLS, _MOST_NODES = 20_000_000, 100_000
_CONFUSION_CLASSES = 12


class Quality:
    """On the test nodes, or failing those the validation or training ones; on a sample if they are many."""

    def __init__(self, run: StoredRun) -> None:
        self.graph, self.task = graph, task = run.graph, run.model.task
        self.split = next(name for name in ("test", "valid", "train") if len(graph.labelled(name)))
        self.nodes = baselines.sample(graph.labelled(self.split), min(_MOST_NODES, _MOST_CELLS // graph.facts.classes))
        self.is_sample = len(self.nodes) < len(graph.labelled(self.split))
        self.labels, self.fitted_on = graph.labels.of(self.nodes), 0
        decisions = {"Model": run.predictions.decisions(self.nodes, self.labels.names)}
        if fitted := baselines.features_only(run, self.nodes):
            decisions["Features only"], self.fitted_on = fitted
        decisions["Majority"] = baselines.majority(run, len(self.nodes))
        self.scores = {name: task.metrics(self.labels.values, made) for name, made in decisions.items()}
        self.guesses = {name: Labels(self.labels.names, made.predictions) for name, made in decisions.items()}

    def by_degree(self) -> Iterator[tuple[str, int, list[float]]]:
        """(degrees, nodes, each guess's accuracy)."""
        shape = len(self.nodes), -1
        right = [(guess.values == self.labels.values).reshape(shape).all(1) for guess in self.guesses.values()]
        for name, inside in degree_bins(self.graph.topology().degrees()[self.nodes]):
            yield name, int(inside.sum()), [marks[inside].mean() for marks in right]

    def by_class(self) -> list[tuple[ClassName, int, list[float | None]]]:
        """(class, nodes, the model's precision and recall followed by each guess's F1), for the largest."""
        truth, sizes = self.labels.as_indicators().values, self.labels.counts()
        hits = np.array([(guess.as_indicators().values & truth).sum(0) for guess in self.guesses.values()])
        said = np.array([guess.counts() for guess in self.guesses.values()])
        rows = []
        for k in np.argsort(-sizes, kind="stable")[: min(MOST_CLASSES, np.count_nonzero(sizes))]:
            precision, recall = hits[0, k] / said[0, k] if said[0, k] else None, hits[0, k] / sizes[k]
            rows.append(
                (self.labels.names[k], sizes[k], [precision, recall, *2 * hits[:, k] / (sizes[k] + said[:, k])])
            )
        return rows

    def confusion(self) -> list[tuple[ClassName, list[int]]]:
        """(class, its row) for the largest classes, with all the others as one."""
        if not self.task.classes_exclude_each_other:
            return []
        shown = np.argsort(-self.labels.counts(), kind="stable")[:_CONFUSION_CLASSES]
        places = np.full(len(self.labels.names), len(shown))
        places[shown] = np.arange(len(shown))
        matrix = confusion_matrix(
            places[self.labels.values], places[self.guesses["Model"].values], labels=np.unique(places)
        )
        return list(zip([*(self.labels.names[k] for k in shown), "(all others)"], matrix.tolist(), strict=False))
