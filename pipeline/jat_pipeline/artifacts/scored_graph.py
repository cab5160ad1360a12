"""A stored graph as one model must see it: which nodes it has met, and which labels it may be scored on."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat.graph.spectral import within_reach
from jat.tasks.blend import Blend, Outputs
from jat.tasks.labels import ClassName, Labels
from jat.tasks.splits import SPLITS, TEST, TRAIN, VALID
from jat_pipeline.artifacts.cases import Cases
from jat_pipeline.artifacts.coefficients import StoredCoefficients
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.model import StoredModel, label_digests
from jat_pipeline.runtime.arrow import TEXT
from jat_pipeline.runtime.spelling import in_one_spelling, indices_however_spelled

NEW = "new"  # Beside the splits: the nodes whose labels arrived since training.
_LATER_PERIOD = 0.2  # A share of the changes that shuffled labels would show.
_FEWEST_CHANGES = 5
_REACH_OF_LABELS = 2  # Hops.


class ScoredGraph(StoredGraph):
    """The graph with its C and the model. Its `cases` have the model's names for the classes, and respect its split."""

    def __init__(
        self,
        graph: StoredGraph,
        coefficients: StoredCoefficients | None,
        model: StoredModel,
        use_new_labels: bool = False,
    ) -> None:
        super().__init__(graph.folder, graph.cache, graph.manifest)
        self.stored = graph
        self.coefficients = coefficients
        self.model = model
        self.use_new_labels = use_new_labels
        self.is_own = model.manifest.identity["input.graph"] == graph.manifest.content()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.stored, self.coefficients, self.model, self.use_new_labels)

    @cached_property
    def matched(self) -> tuple[np.ndarray, np.ndarray]:
        """Each node's row in the model's `nodes` or -1, and the nodes whose ids are now spelled another way."""
        if self.is_own:
            return np.arange(self.facts.nodes, dtype=np.int32), np.empty(0, int)
        return indices_however_spelled(self.keys, self.model.keys)

    @property
    def model_nodes(self) -> np.ndarray:
        return self.matched[0]

    @cached_property
    def model_rows(self) -> np.ndarray:
        """For each row of this graph, its node's row in the model's `nodes` or -1."""
        return self.stored.cases.by_row(self.model_nodes)

    @cached_property
    def model_cases(self) -> np.ndarray:
        """For each row of this graph, its row in the model's `past_cases` or -1."""
        cases = self.stored.cases
        of_edges = cases.edge_columns(slice(None))
        if of_edges:
            of_edges["target"] = np.append(self.model_nodes, -1)[of_edges["target"]]
        return self.model.cases_at(self.model_rows, cases.moments, **of_edges)

    @cached_property
    def nodes_now(self) -> np.ndarray:
        """For each row of the model's `nodes`, its node in this graph or -1."""
        return self.model.nodes_among(self.model_nodes)

    @cached_property
    def cases(self) -> Cases:
        return replace(self.stored.cases, labels=self._renamed_labels(), split=self._split_for_the_model())

    def _renamed_labels(self) -> Labels:
        labels = self.stored.labels
        classes = self.model.description.classes
        if not (labels.names and classes):
            return labels
        known = [str(name) for name in classes]
        spelled = pc.dictionary_encode(in_one_spelling(pa.array(map(str, labels.names), TEXT), known))
        indices = indices_however_spelled(spelled.dictionary, pa.array(known, TEXT))[0][spelled.indices.to_numpy()]
        names = [classes[index] if index >= 0 else name for index, name in zip(indices, labels.names, strict=True)]
        return Labels(list[ClassName](map(str, names)) if len(set(map(type, names))) > 1 else names, labels.values)

    @cached_property
    def comparable(self) -> Labels | None:
        """The labels in the form of the model's task, with its classes first. None if they cannot take that form."""
        return self.model.task.comparable(self.labels.renumbered(self.model.description.classes))

    def _split_for_the_model(self) -> np.ndarray:
        """No node that was trained on, or that chose the epoch, is a test node."""
        had = self.model.split_at(self.model_cases)
        if self.facts.split_origin == "random":  # It is not the user's, and means nothing to another graph's model.
            return had
        split = np.array(self.stored.split)
        used = self.model.had_labels(self.model_cases)
        split[used & (had == TRAIN)] = TRAIN
        split[used & (had == VALID) & (split == TEST)] = VALID
        if self.model.settings.train.refit_on_validation and not self.is_own:
            split[used & (had == VALID)] = TRAIN
        return split

    @cached_property
    def arrived(self) -> np.ndarray:
        """Marks the nodes whose labels training did not have.

        Where many known nodes have another label now, the labels are of a later period. Those that came out the same
        are then as new as the others. A few changes are corrections.
        """
        known = self.labels.present & self.model.had_labels(self.model_cases)
        arrived = self.labels.present & ~known
        if self.is_own or self.comparable is None:
            return arrived
        known &= ~np.isnan(self.model.digests_at(self.model_cases))
        then = self.model.digests_at(self.model_cases[known])
        now = label_digests(self.comparable.of(np.flatnonzero(known)), len(self.model.description.classes))
        changed = ~np.isclose(then, now, rtol=1e-6, atol=0)
        by_chance = np.count_nonzero(np.random.default_rng(0).permutation(then) != now)
        arrived[known] = changed | (changed.sum() >= max(_LATER_PERIOD * by_chance, _FEWEST_CHANGES))
        return arrived

    @cached_property
    def offered(self) -> np.ndarray:
        """Marks the nodes whose labels in this graph are inputs."""
        if not (self.use_new_labels and self.model.reads_labels and self.comparable):
            return np.zeros(self.facts.rows, bool)
        labels = self.comparable
        count = len(self.model.description.classes)
        return labels.present if labels.multilabel or not count else labels.present & (labels.values < count)

    @cached_property
    def newly_shown(self) -> np.ndarray:
        """Marks the nodes whose labels are inputs now, and were not in training."""
        was_shown = self.model.had_labels(self.model_cases) & (self.model.split_at(self.model_cases) == TRAIN)
        return self.offered & (self.arrived | ~was_shown)

    def shown_labels(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the node and class of each label that is an input. One in this graph replaces training's."""
        nodes, classes = self.model.train_labels(np.where(self.offered, -1, self.model_rows))
        if not self.offered.any() or self.comparable is None:
            return nodes, classes
        task = self.model.task
        offered = np.flatnonzero(self.offered)
        rows, more = task.as_inputs(self.comparable.of(offered)).pairs()
        known = more < task.input_width
        return np.append(nodes, offered[rows[known]]), np.append(classes, more[known])

    @cached_property
    def out_of_reach(self) -> np.ndarray:
        """Marks the new nodes that are too far from all known ones for labels and eigenvectors to tell of them."""
        model = self.model
        reached = self.model_rows >= 0
        if reached.all() or not (model.reads_labels or model.reads_eigenvectors):
            return np.zeros(self.facts.rows, bool)
        if model.reads_eigenvectors:
            return ~within_reach(self.topology(), reached)
        return ~within_reach(self.topology(), reached | self.offered, _REACH_OF_LABELS)

    @property
    def members(self) -> list[str]:
        """The names of the model's members that have weight for some node."""
        stored = self.model.description
        used = stored.blend.members
        if self.out_of_reach.any():
            used += self._far_blend.members
        return [name for name in stored.blend.weights if name in used]

    @property
    def _far_blend(self) -> Blend:
        return self.model.description.out_of_reach or self.model.description.blend

    def blend_of(self, node: int) -> Blend:
        return self._far_blend if self.out_of_reach[node] else self.model.description.blend

    def blended(self, outputs: Outputs, nodes: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Returns the model's outputs and its further columns, from its `members`' outputs for these nodes."""
        task = self.model.task
        blend = self.model.description.blend
        blended = blend.apply(task, outputs)
        columns = blend.columns(task, blended)
        if (is_far := self.out_of_reach[nodes]).any():
            blended[is_far] = self._far_blend.apply(task, {name: rows[is_far] for name, rows in outputs.items()})
            for name, values in self._far_blend.columns(task, blended[is_far]).items():
                columns[name][is_far] = values
        return blended, columns

    def inside(self, group: str) -> np.ndarray:
        """Marks the cases of a split, or those that are "all", "unlabelled" or `NEW`."""
        if group in SPLITS:
            return self.cases.is_scored & (self.split == SPLITS.index(group))
        return self.cases.is_scored & {"all": True, "unlabelled": ~self.labels.present, NEW: self.arrived}[group]

    def labelled(self, split: str) -> np.ndarray:
        """Returns the nodes of a group that count in a metric."""
        return np.flatnonzero(self.inside(split) & self.labels.present & ~self.newly_shown)

    @property
    def allows_baselines(self) -> bool:
        """Baselines are fitted on the training nodes and compared on others, which the model must not have seen."""
        return self.is_own and not (self.model.manifest.facts.refitted_on or self.newly_shown.any())
