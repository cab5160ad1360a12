"""A stored graph as one model must see it: which nodes it has met, and which labels it may be scored on."""

from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from jat.tasks.labels import ClassName, Labels
from jat.tasks.splits import SPLITS, TEST, TRAIN, VALID
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.model import StoredModel
from jat_pipeline.runtime.arrow import TEXT
from jat_pipeline.runtime.spelling import places_however_spelled

NEW = "new"  # Beside the splits: the nodes whose labels arrived since training.


class ScoredGraph(StoredGraph):
    def __init__(self, graph: StoredGraph, model: StoredModel, use_new_labels: bool = False) -> None:
        super().__init__(graph.folder, graph.cache, graph.manifest)
        self.stored, self.model, self.use_new_labels = graph, model, use_new_labels
        self.is_own = model.was_trained_on(graph)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.stored, self.model, self.use_new_labels)

    @cached_property
    def matched(self) -> tuple[np.ndarray, np.ndarray]:
        """(each node's row in the model's `nodes` or -1, the nodes whose ids are now spelled another way)"""
        if self.is_own:
            return np.arange(self.facts.nodes, dtype=np.int32), np.empty(0, int)
        return places_however_spelled(self.keys, self.model.keys)

    @property
    def places(self) -> np.ndarray:
        return self.matched[0]

    @cached_property
    def nodes_now(self) -> np.ndarray:
        """The reverse of `places`."""
        nodes = np.full(len(self.model.nodes), -1)
        nodes[self.places[self.places >= 0]] = np.flatnonzero(self.places >= 0)
        return nodes

    @cached_property
    def labels(self) -> Labels:
        """Under the model's names for its classes."""
        labels, classes = self.stored.labels, self.model.description.classes
        if not (labels.names and classes):
            return labels
        places, _ = places_however_spelled(*(pa.array(map(str, names), TEXT) for names in (labels.names, classes)))
        names = [classes[place] if place >= 0 else name for place, name in zip(places, labels.names, strict=True)]
        return Labels(list[ClassName](map(str, names)) if len(set(map(type, names))) > 1 else names, labels.values)

    @cached_property
    def comparable(self) -> Labels | None:
        """In the form of the model's task, with its classes first."""
        return self.model.task.comparable(self.labels.renumbered(self.model.description.classes))

    @property
    def draws_its_own_split(self) -> bool:
        """A random split is not the user's, and means nothing to a model of another graph."""
        return "random split" in self.facts.protocol

    @cached_property
    def split(self) -> np.ndarray:
        """No node that was trained on, or that chose the epoch, is a test node."""
        had = self.model.split_at(self.places)
        if self.draws_its_own_split:
            return had
        split, used = np.array(self.stored.split), self.model.had_labels(self.places)
        split[used & (had == TRAIN)] = TRAIN
        split[used & (had == VALID) & (split == TEST)] = VALID
        return split

    @cached_property
    def arrived(self) -> np.ndarray:
        """Marks the nodes that have a label now, and had none in training."""
        return self.labels.present & ~self.model.had_labels(self.places)

    @cached_property
    def offered(self) -> np.ndarray:
        """Marks the nodes whose labels in this graph are inputs."""
        if not (self.use_new_labels and self.model.reads_labels and self.comparable):
            return np.zeros(self.facts.nodes, bool)
        labels, count = self.comparable, len(self.model.description.classes)
        return labels.present if labels.multilabel or not count else labels.present & (labels.values < count)

    @cached_property
    def newly_shown(self) -> np.ndarray:
        """Marks those of them whose labels were no inputs in training."""
        return self.offered & ~(self.model.had_labels(self.places) & (self.model.split_at(self.places) == TRAIN))

    def shown_labels(self) -> tuple[np.ndarray, np.ndarray]:
        """(node, class) for each label that is an input. One in this graph takes the place of training's."""
        nodes, classes = self.model.train_labels(np.where(self.offered, -1, self.places))
        if not self.offered.any() or self.comparable is None:
            return nodes, classes
        task, offered = self.model.task, np.flatnonzero(self.offered)
        rows, more = task.as_inputs(self.comparable.of(offered)).pairs()
        known = more < task.input_width
        return np.append(nodes, offered[rows[known]]), np.append(classes, more[known])

    def inside(self, group: str) -> np.ndarray:
        """Marks the nodes of a split, or those that are "all", "unlabelled" or `NEW`."""
        if group in SPLITS:
            return self.split == SPLITS.index(group)
        return {"all": np.ones(self.facts.nodes, bool), "unlabelled": ~self.labels.present, NEW: self.arrived}[group]

    def labelled(self, split: str) -> np.ndarray:
        """Those that count in a metric."""
        return np.flatnonzero(self.inside(split) & self.labels.present & ~self.newly_shown)

    @property
    def allows_baselines(self) -> bool:
        """They are fitted on the training nodes, and compared on others."""
        return self.is_own and not (self.model.manifest.facts.refitted_on or self.newly_shown.any())
