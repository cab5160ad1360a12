"""A stored graph as one model must see it: which nodes it has met, and which labels it may be scored on."""

from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat.graph.spectral import within_reach
from jat.tasks.blend import Blend, Outputs
from jat.tasks.labels import ClassName, Labels
from jat.tasks.splits import SPLITS, TEST, TRAIN, VALID
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.model import StoredModel, label_digests
from jat_pipeline.runtime.arrow import TEXT
from jat_pipeline.runtime.spelling import in_one_spelling, places_however_spelled

NEW = "new"  # Beside the splits: the nodes whose labels arrived since training.
_LATER_PERIOD, _FEWEST_CHANGES = 0.2, 5  # The first is a share of the changes that shuffled labels would show.
_REACH_OF_LABELS = 2  # Hops.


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
        known = [str(name) for name in classes]
        spelled = pc.dictionary_encode(in_one_spelling(pa.array(map(str, labels.names), TEXT), known))
        places = places_however_spelled(spelled.dictionary, pa.array(known, TEXT))[0][spelled.indices.to_numpy()]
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
        """Marks the nodes whose labels training did not have.

        Where many known nodes have another label now, the labels are of a later period. Those that came out the same
        are then as new as the others. A few changes are corrections.
        """
        known = self.labels.present & self.model.had_labels(self.places)
        arrived = self.labels.present & ~known
        if self.is_own or self.comparable is None or "label_digest" not in self.model.nodes.column_names:
            return arrived
        then = self.model.per_node("label_digest", self.places[known])
        now = label_digests(self.comparable.of(np.flatnonzero(known)), len(self.model.description.classes))
        changed = ~np.isclose(then, now, rtol=1e-6, atol=0)
        by_chance = np.count_nonzero(np.random.default_rng(0).permutation(then) != now)
        arrived[known] = changed | (changed.sum() >= max(_LATER_PERIOD * by_chance, _FEWEST_CHANGES))
        return arrived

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
        was_shown = self.model.had_labels(self.places) & (self.model.split_at(self.places) == TRAIN)
        return self.offered & (self.arrived | ~was_shown)

    def shown_labels(self) -> tuple[np.ndarray, np.ndarray]:
        """(node, class) for each label that is an input. One in this graph takes the place of training's."""
        nodes, classes = self.model.train_labels(np.where(self.offered, -1, self.places))
        if not self.offered.any() or self.comparable is None:
            return nodes, classes
        task, offered = self.model.task, np.flatnonzero(self.offered)
        rows, more = task.as_inputs(self.comparable.of(offered)).pairs()
        known = more < task.input_width
        return np.append(nodes, offered[rows[known]]), np.append(classes, more[known])

    @cached_property
    def out_of_reach(self) -> np.ndarray:
        """Marks the new nodes that are too far from all known ones for labels and eigenvectors to tell of them."""
        model, reached = self.model, self.places >= 0
        if reached.all() or not (model.reads_labels or model.reads_eigenvectors):
            return np.zeros(self.facts.nodes, bool)
        if model.reads_eigenvectors:
            return ~within_reach(self.topology(), reached)
        return ~within_reach(self.topology(), reached | self.offered, _REACH_OF_LABELS)

    @property
    def unplaced(self) -> np.ndarray | None:
        return self.out_of_reach if self.model.description.out_of_reach and self.out_of_reach.any() else None

    @property
    def members(self) -> list[str]:
        """Those of the model that have weight for some node."""
        blends = [self.model.blend, self._far_blend] if self.out_of_reach.any() else [self.model.blend]
        return [name for name in self.model.blend.weights if any(blend.weights[name] for blend in blends)]

    @property
    def _far_blend(self) -> Blend:
        return self.model.description.out_of_reach or self.model.blend

    def blend_of(self, node: int) -> Blend:
        return self._far_blend if self.out_of_reach[node] else self.model.blend

    def blended(self, outputs: Outputs, nodes: slice) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """(the model's outputs, its further columns), from its `members`' outputs for these nodes."""
        task, is_far = self.model.task, self.out_of_reach[nodes]
        blended = self.model.blend.apply(task, outputs)
        columns = self.model.blend.columns(task, blended)
        if is_far.any():
            blended[is_far] = self._far_blend.apply(task, {name: rows[is_far] for name, rows in outputs.items()})
            for name, values in self._far_blend.columns(task, blended[is_far]).items():
                columns[name][is_far] = values
        return blended, columns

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
