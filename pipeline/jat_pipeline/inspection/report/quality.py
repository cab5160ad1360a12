"""How good the predictions are: beside the baselines, by class and by degree."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import ClassVar, Self

import numpy as np
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from jat.tasks.labels import ClassName, Labels
from jat.tasks.splits import sample
from jat_pipeline.artifacts.predictions import BASELINES, MODEL
from jat_pipeline.artifacts.run import StoredRun
from jat_pipeline.artifacts.scored_graph import NEW
from jat_pipeline.inspection.report.overview import MOST_CLASSES, degree_bins
from jat_pipeline.prediction.baselines import Baselines, scored_nodes

_CONFUSION_CLASSES = 12
_MOST_NODES = 100_000


class Quality(ABC):
    """It is measured on one group of labelled nodes, or on a sample if they are many."""

    SECTION: ClassVar[str]  # Its part of the page.

    def __init__(self, run: StoredRun, split: str, nodes: np.ndarray, labels: Labels) -> None:
        self.graph = run.graph
        self.task = run.model.task
        self.split = split
        self.nodes = nodes
        self.labels = labels.of(nodes)
        self.is_sample = len(nodes) < len(run.graph.labelled(split))
        decisions = {MODEL: run.predictions.decisions(run.graph.cases.positions(nodes), run.model.description.classes)}
        self.facts = None
        if run.graph.allows_baselines:
            if run.predictions.has(BASELINES):
                baselines = Baselines.from_bytes(run.predictions.file(BASELINES).read_bytes())
            else:
                baselines = Baselines()
                baselines.add_simplest(run.graph)
            self.facts = run.predictions.manifest.facts.baselines or baselines.beside(run.graph, decisions[MODEL])
            self.scores = {
                name: {metric: row.get(metric) for metric in self.facts.scores[MODEL]}
                for name, row in self.facts.scores.items()
            }
            decisions |= baselines.decisions
        else:
            self.scores = {MODEL: self.task.metrics(self.labels.values, decisions[MODEL])}
        self.guesses = {name: self.labels.like(made.predictions) for name, made in decisions.items()}

    @classmethod
    def of(cls, run: StoredRun) -> Self | None:
        """Uses the baselines' nodes if there are any, or else the newest labels that the model has not been shown."""
        graph = run.graph
        classes = run.model.description.classes
        if graph.allows_baselines:
            return cls(run, *scored_nodes(graph), graph.labels)
        split = next((name for name in (NEW, "test", "valid") if len(graph.labelled(name))), None)
        if split is None or (labels := graph.comparable) is None:
            return None
        if labels.multilabel:
            labels = Labels(classes, labels.values[:, : len(classes)])
        return cls(run, split, sample(graph.labelled(split), _MOST_NODES), labels)

    @abstractmethod
    def by_node(self, guess: np.ndarray) -> np.ndarray:
        """Returns a number for each node, of which `by_group` takes the means."""

    def by_group(self, groups: Iterator[tuple[str, np.ndarray]]) -> list[tuple[str, int, list[float]]]:
        """Returns each group's name, its size, and each guess's mean."""
        marks = [self.by_node(guess.values) for guess in self.guesses.values()]
        return [(name, int(inside.sum()), [each[inside].mean() for each in marks]) for name, inside in groups]

    def by_degree(self) -> list[tuple[str, int, list[float]]]:
        return self.by_group(degree_bins(self.graph.case_degrees(self.nodes)))


class ClassQuality(Quality):
    SECTION = "classes.html"

    def by_node(self, guess: np.ndarray) -> np.ndarray:
        return (guess == self.labels.values).reshape(len(self.nodes), -1).all(1)

    def by_class(self) -> list[tuple[ClassName, int, list[float]]]:
        """Returns each large class, its size, and the model's precision and recall followed by each guess's F1."""
        sizes = self.labels.counts()
        largest = np.argsort(-sizes, kind="stable")[: min(MOST_CLASSES, np.count_nonzero(sizes))]
        measure = partial(precision_recall_fscore_support, self.labels.values, labels=largest, zero_division=np.nan)
        found = [measure(guess.values) for guess in self.guesses.values()]
        figures = np.column_stack([*found[0][:2], *(f1 for _, _, f1, _ in found)])
        return [(self.labels.names[k], sizes[k], row) for k, row in zip(largest, figures.tolist(), strict=True)]

    def confusion(self) -> list[tuple[ClassName, list[int]]]:
        """Returns each large class with its row. All the other classes count as one."""
        if not self.task.classes_exclude_each_other:
            return []
        shown = np.argsort(-self.labels.counts(), kind="stable")[:_CONFUSION_CLASSES]
        indices = np.full(len(self.labels.names), len(shown))
        indices[shown] = np.arange(len(shown))
        matrix = confusion_matrix(
            indices[self.labels.values], indices[self.guesses[MODEL].values], labels=np.unique(indices)
        )
        return list(zip([*(self.labels.names[k] for k in shown), "(all others)"], matrix.tolist(), strict=False))
