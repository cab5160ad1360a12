"""The values of the `auto` settings: by the preset, and by what the graph is like."""

import math
from dataclasses import dataclass, replace

from jat.tasks import task_for
from jat.tasks.task import LabelScale, Target, Task
from jat_pipeline.settings.schema import Values


@dataclass(frozen=True)
class GraphTraits:
    nodes: int
    edges: int
    features: int
    classes: int
    train_nodes: int
    train_classes: int
    feature_kind: str  # sparse, dense, columns (already scaled), words (the same, and many), or none (spectral only)
    multilabel: bool = False
    rarest_share: float = 0.5  # Of the training nodes, in the rarest class.
    regression: bool = False  # `classes` is then 0, and `train_classes` counts different values.
    edge_attributes: bool = False  # Direction, columns, parallel edges or several tables.
    edge_columns: bool = False
    kinds: int = 1
    candidates: int | None = None  # The nodes of the kinds that have labels, if not all do.
    valid_nodes: int = 0
    positive_is_unclear: bool = False  # No name or share tells which class a ranked list should look for.
    has_moments: bool = False  # Each case is scored at a moment of its own. `nodes` then counts rows of snapshots.
    scores_edges: bool = False  # Its cases are edges. They stand in snapshots even without times, so it has moments.
    tests_later_edges: bool = False  # Its cases are edges with times, of which some are validated and some tested on.
    recommends: bool = False  # The task is to recommend links, so there are no labels and no network.

    @property
    def is_large(self) -> bool:
        return self.nodes > _SMALL

    @property
    def is_huge(self) -> bool:
        return self.nodes > 10**6

    @property
    def is_wide(self) -> bool:
        """Whether the features are so many that a network could learn the training nodes by heart."""
        return self.feature_kind in ("sparse", "words") or (self.feature_kind == "dense" and self.features > 256)

    @property
    def fits_one_batch(self) -> bool:
        return self.train_nodes <= 2048 and self.edges <= 200_000

    @property
    def has_few_labels(self) -> bool:
        are_few = self.train_nodes <= 0.15 * (self.candidates or self.nodes)
        return self.fits_one_batch and are_few and not self.multilabel

    @property
    def has_small_validation(self) -> bool:
        """Whether a metric that counts or ranks is too noisy to choose the epoch by."""
        # With moments, the loss follows the base rate, which moves from one cut-off to the next.
        has_rare_class = self.classes == 2 and self.valid_nodes * self.rarest_share < 200 and not self.has_moments
        return self.valid_nodes < 1000 or has_rare_class

    @property
    def has_few_rare_cases(self) -> bool:
        """With moments a node is a case many times over, so a rare class rests on even fewer nodes than cases."""
        return self.has_moments and self.classes == 2 and self.rarest_share * self.train_nodes < 1000

    @property
    def has_rare_edges(self) -> bool:
        """Whether the cases are edges, of which one class is as rare as frauds are among payments."""
        return self.scores_edges and not (self.regression or self.multilabel) and self.rarest_share < 0.1

    @property
    def noun(self) -> str:
        """What messages call a case."""
        return "edge" if self.scores_edges else "node"

    @property
    def suits_hops(self) -> bool:
        """Hops blur which neighbour an edge's columns point to, and with narrow features they gain little."""
        has_narrow_features = self.feature_kind != "none" and not self.is_wide
        return self.has_few_labels and not (self.edge_columns and has_narrow_features)

    def task(self) -> Task:
        """Returns a task of the right kind, but without the positive class or weights that training gives it."""
        if self.regression:
            return task_for(Target(1, scale=LabelScale()))
        return task_for(Target(self.classes, self.multilabel, 0 if self.classes == 2 else None))


# By (nodes, classes), so that a data set is known under any file name or split.
_KNOWN = {(2708, 7): "cora", (3327, 6): "citeseer", (3312, 6): "citeseer", (19717, 3): "pubmed"}
_SMALL = 50_000  # Nodes.

_PLAIN: Values = {
    "model.layers": 2,
    "model.hops": 0,
    "model.output_heads": 1,
    "model.epsilon": "learned",
    "model.attention_dropout": 0.0,
    "model.node_dropout": 0.0,
    "model.hop_decay": 1.0,
    "model.residual": False,
    "model.eigenvectors": False,
    "model.feature_weight": 1.0,
    "train.optimizer": "adam",
    "train.averaging": False,
    "train.precision": "float32",
    "train.weight_decay": 0.0,
    "train.label_dropout": 0.3,
    "train.consistency": 0.0,
    "train.consistency_threshold": 0.0,
    "train.consistency_ramp": 0,
}
_FULL_BATCH: Values = {"train.batch_size": -1, "train.fanout": (-1,)}
_SAMPLED: Values = {"train.batch_size": 1024, "train.fanout": (15, 10)}
# Few labels need to reach far, and a residual path would only memorise them.
_MULTI_HOP: Values = {
    "model.hops": 4,
    "model.heads": 1,
    "model.hidden": 64,
    "model.node_dropout": 0.3,
    "train.weight_decay": 5e-4,
}
_LEFT_TO_THE_SURVEY: Values = dict.fromkeys(("model.label_inputs", "model.eigenvectors", "model.feature_weight"))


def preset_values(recipe: str, graph: GraphTraits) -> Values:
    """`recipe` is one of `_RECIPES`. `resolve` picks it."""
    by_task: Values = {
        "data.normalize": {"sparse": "l2", "dense": "standard"}.get(graph.feature_kind, "none"),
        "model.label_inputs": graph.feature_kind == "none",
        "train.metric": graph.task().metric_names[0],
        "train.class_weight": "balanced" if graph.classes == 2 and graph.rarest_share < 0.25 else "none",
    }
    return _PLAIN | by_task | _RECIPES[recipe](graph)


def _paper(graph: GraphTraits) -> Values:
    """Appendix D.2: its citation settings for small graphs, and its ogbn-arxiv settings for large ones."""
    if graph.is_large:
        return _SAMPLED | {
            "data.normalize": "none",
            "model.heads": 3,
            "model.hidden": 256,
            "model.dropout": 0.05,
            "train.lr": 0.002,
            "train.epochs": 100,
            "train.patience": 20,
        }
    values = _FULL_BATCH | {
        "model.heads": 8,
        "model.hidden": 8,
        "model.output_heads": 8 if _KNOWN.get((graph.nodes, graph.classes)) == "pubmed" else 1,
        "model.dropout": 0.6,
        "model.attention_dropout": 0.6,
        "train.lr": 0.01,
        "train.weight_decay": 5e-4,
        "train.epochs": 1000,
        "train.patience": 100,
    }
    return values | ({"data.normalize": "l1"} if graph.feature_kind == "sparse" else {})


def _deep(graph: GraphTraits) -> Values:
    """docs/accuracy.md has the validation scores behind these choices."""
    # A step hides its own labels, so an eighth of them at a time leaves most to be read.
    batch = math.ceil(graph.train_nodes / min(max(graph.train_nodes // 256, 2), 8))
    # In a huge graph seeds share few neighbours, so a step's memory follows the batch.
    batch = min(batch, 1024 if graph.is_huge else 4096)
    steps = math.ceil(graph.train_nodes / batch)
    values: Values = _LEFT_TO_THE_SURVEY | {
        "model.blocks": 4,
        "model.structure": "all",
        "model.bins": True,
        "model.heads": 4,
        "model.hidden": 16,
        "model.dropout": 0.4 if graph.is_wide else 0.2,
        "model.input_dropout": 0.3 if graph.is_wide else 0.0,
        "train.optimizer": "muon",
        "train.averaging": True,
        "train.lr": 0.01,
        "train.label_dropout": 0.0,
        "train.class_weight": "none",
        "train.batch_size": batch,
        "train.fanout": (25,),
        "train.epochs": max(200 // steps, 10),
        # As many epochs as make about 48 steps. With moments, validation has few cut-offs and is less steady.
        "train.patience": max(48 // steps, 3 if graph.has_moments else 2),
    }
    if graph.is_large:
        # Here each further hop multiplies a step's nodes. If it is huge, inference's rows decide the width.
        values |= {"model.blocks": 2, "model.hidden": 16 if graph.is_huge else 32, "train.fanout": (15, 10)}
        # The workers' processors decide. On a smaller graph, bfloat16 saves less time than it takes to compile.
        values["train.precision"] = None
    if graph.has_moments:
        # A neighbour's histories already sum up its own events, so further hops and neighbours add nothing.
        values |= {"model.blocks": 2, "train.fanout": (10, 5), "train.lr": 0.003}
    return values


def _few_labels(graph: GraphTraits) -> Values:
    return _shallow(replace(graph, feature_kind="dense")) | _LEFT_TO_THE_SURVEY


def _shallow(graph: GraphTraits) -> Values:
    """These values serve settings that rule out the deep network."""
    small = graph.fits_one_batch
    steps = 1 if small else math.ceil(graph.train_nodes / 1024)
    values: Values = (_FULL_BATCH if small else _SAMPLED) | {
        "model.dropout": 0.5,
        "train.lr": 0.01,
        "train.epochs": min(500, max(10, 3000 // steps)),
        "train.patience": min(100, max(5, 150 // steps)),
    }
    if graph.has_few_labels and graph.feature_kind in ("sparse", "dense", "words"):
        return values | _MULTI_HOP
    values |= {"model.heads": 4, "model.hidden": 32, "model.residual": True, "model.input_dropout": 0.0}
    if graph.is_large:
        values |= {"model.dropout": 0.3, "train.lr": 0.005}
    return values


def _tuned(graph: GraphTraits) -> Values:
    values: Values = _FULL_BATCH | {
        "data.normalize": "l1",
        "model.hops": 8,
        "model.heads": 1,
        "model.hidden": 32,
        "model.epsilon": 0.0,
        "model.dropout": 0.5,
        "model.input_dropout": 0.5,
        "model.node_dropout": 0.5,
        "train.lr": 0.01,
        "train.weight_decay": 5e-4,
        "train.attention_lr": 0.01,
        "train.attention_weight_decay": 5e-3,
        "train.epochs": 800,
        "train.patience": 0,
        "train.consistency": 1.0,
        "train.consistency_threshold": 0.4,
        "train.consistency_ramp": 300,
    }
    return values | _TUNED.get(_KNOWN.get((graph.nodes, graph.classes), ""), {})


_RECIPES = {"deep": _deep, "few labels": _few_labels, "shallow": _shallow, "paper": _paper, "tuned": _tuned}
_TUNED: dict[str, Values] = {
    "citeseer": {
        "model.hidden": 64,
        "model.hops": 6,
        "model.hop_decay": 0.7,
        "model.input_dropout": 0.3,
        "model.attention_dropout": 0.2,
        "train.consistency_threshold": 0.35,
    },
    "pubmed": {
        "data.normalize": "l2",
        "model.hidden": 16,
        "model.dropout": 0.2,
        "model.input_dropout": 0.2,
        "train.lr": 0.03,
        "train.weight_decay": 2e-3,
        "train.attention_weight_decay": 3e-3,
        "train.epochs": 250,
        "train.consistency_threshold": 0.67,
        "train.consistency_ramp": 200,
    },
}
