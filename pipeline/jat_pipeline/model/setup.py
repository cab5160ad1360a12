"""What one member of a model is built from: in training, on a later graph, or with every node out of reach."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from jat.graph import spectral
from jat.tasks import task_for
from jat.tasks.splits import TRAIN
from jat.tasks.task import Task
from jat.training.inputs import Inputs
from jat_pipeline.artifacts.coefficients import StoredCoefficients
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.scored_graph import ScoredGraph
from jat_pipeline.artifacts.survey import Survey
from jat_pipeline.model.view import GraphView
from jat_pipeline.settings.schema import Settings


def _without(features: np.ndarray | sparse.csr_array, columns: np.ndarray | list[int]) -> np.ndarray | sparse.csr_array:
    """Returns the features with zeros in these columns."""
    if not len(columns):
        return features
    kept = features * np.isin(np.arange(features.shape[1]), columns, invert=True).astype(np.float32)
    return kept if isinstance(features, np.ndarray) else sparse.csr_array(kept)


@dataclass(frozen=True)
class Setup:
    """A member on the graph that it is trained on. Any `survey` has settled the `settings`."""

    graph: StoredGraph
    coefficients: StoredCoefficients | None
    settings: Settings
    survey: Survey | None = None

    @cached_property
    def task(self) -> Task:
        task = task_for(self.graph.target)
        if self.settings.train.class_weight != "balanced":
            return task
        return replace(task, class_weights=task.balanced_weights(self.graph.labels.values[self.graph.cases.train]))

    @property
    def shows_labels(self) -> bool:
        """Whether labels are inputs by themselves. With moments, they are part of the histories instead."""
        return bool(self.settings.model.label_inputs) and not self.graph.has_moments

    def view(self) -> GraphView:
        return GraphView(self.graph, self.coefficients, None, np.zeros(self.graph.facts.rows, bool))

    def features(self) -> np.ndarray | sparse.csr_array:
        hides_labels = self.settings.model.label_inputs is False
        return _without(self.graph.features(), self.graph.history_columns(of_labels=True) if hides_labels else [])

    def feature_scaling(self) -> np.ndarray:
        return self.graph.array("scaling")

    def eigenvectors(self, survey: Survey) -> np.ndarray:
        """Returns a row for each node."""
        return survey.vectors

    def shown_labels(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the row and class of each label that is an input."""
        train = np.flatnonzero(self.graph.labels.present & (self.graph.split == TRAIN))
        rows, classes = self.task.as_inputs(self.graph.labels.of(train)).pairs()
        return train[rows], classes

    def normalizing(self, weight: float = 1.0) -> dict[str, Any]:
        """Returns the arguments with which `Inputs` normalises the features and then multiplies them by `weight`."""
        normalize = self.settings.data.normalize
        shift, scale = self.feature_scaling() if normalize == "standard" else (None, None)
        if weight != 1:
            if scale is None:
                scale = np.ones(self.graph.facts.features, np.float32)
                shift = np.zeros_like(scale)
            scale = scale * weight
        row_norm = {"l1": 1, "l2": 2}.get(normalize or "")
        return {"row_norm": row_norm, "shift": shift, "scale": scale, "norm_width": self.graph.description.norm_width}

    def plain_inputs(self) -> Inputs:
        """Returns the stored features alone, normalised."""
        return Inputs(self.features(), **self.normalizing())


class OutOfReachSetup(Setup):
    """The member as if all nodes were new, and far from every known one.

    Such nodes have no eigenvectors and no labelled neighbour. Their structure is hidden too: on the model's own graph
    it tells the communities apart, so a new community would pass for the one of its size.
    """

    def view(self) -> GraphView:
        return replace(super().view(), out_of_reach=np.ones(self.graph.facts.rows, bool))

    def features(self) -> np.ndarray | sparse.csr_array:
        return _without(super().features(), np.flatnonzero(~self.graph.given_columns()))

    def eigenvectors(self, survey: Survey) -> np.ndarray:
        return np.zeros_like(survey.vectors)

    def shown_labels(self) -> tuple[np.ndarray, np.ndarray]:
        return np.empty(0, int), np.empty(0, int)


class SavedSetup(Setup):
    """A stored model's member on a graph that may have other nodes, in another order, than it was trained on."""

    graph: ScoredGraph

    @classmethod
    def of(cls, graph: ScoredGraph, member: str, backend: str = "auto") -> "SavedSetup":
        settings = graph.model.settings_of(member).but({"model.backend": backend})
        return cls(graph, graph.coefficients, settings, graph.model.survey)

    @cached_property
    def task(self) -> Task:
        return self.graph.model.task

    def view(self) -> GraphView:
        stored = self.graph.model.description
        # A model that was not calibrated for nodes out of reach reads them as it does all others.
        out_of_reach = self.graph.out_of_reach & (stored.out_of_reach is not None)
        return GraphView(self.graph, self.coefficients, stored.edges, out_of_reach)

    def feature_scaling(self) -> np.ndarray:
        return self.graph.model.scaling()

    def eigenvectors(self, survey: Survey) -> np.ndarray:
        rows = self.graph.model_nodes
        if np.array_equal(rows, np.arange(len(survey.vectors))):  # The model's own nodes need no copy.
            return survey.vectors
        spectrum = survey.findings.spectrum
        assert spectrum is not None
        values = np.array(spectrum.values, np.float32)
        topology = self.graph.topology(self.graph.latest)
        return spectral.extend(topology, values, survey.vectors[rows], rows >= 0, spectrum.regularizer)

    def shown_labels(self) -> tuple[np.ndarray, np.ndarray]:
        return self.graph.shown_labels()
