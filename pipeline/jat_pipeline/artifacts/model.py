"""`model/`. Whatever belongs to a node is kept by its id, so the model fits any later graph."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import Field
from safetensors.numpy import load_file, save

from jat.tasks import task_for
from jat.tasks.blend import Blend
from jat.tasks.labels import ClassName, Labels, Quantities
from jat.tasks.splits import NO_SPLIT, SPLITS, TRAIN
from jat.tasks.task import LabelScale, Target, Task
from jat_pipeline.artifacts.artifact import Artifact
from jat_pipeline.artifacts.checkpoint import Checkpoint, checkpoint_name
from jat_pipeline.artifacts.class_names import chosen_class
from jat_pipeline.artifacts.edges import EdgeTransform
from jat_pipeline.artifacts.graph import WHOLE, StoredGraph, label_column, split_column
from jat_pipeline.artifacts.graph_records import Spectrum, Transforms
from jat_pipeline.artifacts.kinds import joined_keys, kind_columns
from jat_pipeline.artifacts.landmarks import landmarks_of
from jat_pipeline.artifacts.learned import Learned
from jat_pipeline.artifacts.profile import LANDMARKS, PROFILE, Landmarks, Profile
from jat_pipeline.artifacts.schema import Schema
from jat_pipeline.artifacts.survey import SURVEY, Survey
from jat_pipeline.errors import InputError
from jat_pipeline.runtime.arrow import as_array, as_column, places_in
from jat_pipeline.runtime.spelling import places_however_spelled
from jat_pipeline.settings.schema import Settings, Values
from jat_pipeline.storage.bundle import Arrays
from jat_pipeline.storage.encoding import table_bytes
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.manifest import Manifest, facts_were_added
from jat_pipeline.storage.node_cache import NodeCache
from jat_pipeline.storage.records import Checksum, Record, json_bytes

TREES = "trees"
_NETWORK, _STRUCTURE = "best/network.", "best/structure."
_INHERITED = ("data.directed", "data.edge_columns", "data.text_columns")
InputRanges = list[tuple[float, float] | None]  # The least and most of each number among the inputs, if it had any.


class MemberFacts(Record):
    name: str
    weight: float
    valid: float | None
    about: str


class ModelFacts(Record):
    """For a blend, the epochs are its heaviest network's, and the score and threshold are the whole blend's."""

    epochs: int
    best_epoch: int
    metric: str
    best_valid: float | None
    has_validation: bool
    threshold: float | None
    stopped_early: bool
    workers: int
    device: str
    preset: str
    chosen: list[str]  # The settings that the user gave.
    # These four are None in format 1. Like `device`, they tell of the latest start.
    gpu: str | None = None
    backend: str | None = None
    placement: str | None = None
    step: str | None = None  # cuda-graph or eager.
    # From format 3.
    network: str | None = None  # In words, with its inputs.
    gains: dict[str, float] | None = None  # The survey's.
    members: list[MemberFacts] | None = None
    refitted_on: int | None = None  # From format 5: so many labels. The rest is then of the fit before that.
    valid: dict[str, float | None] | None = None  # From format 6: all metrics, on the graph that validation may see.


def _probabilities_kept_their_weights(name: str, content: Any) -> Any:
    """Up to format 5, class weights were taken out of the probabilities only where a threshold decided."""
    if name == "model.json" and content["positive"] is None and not content["multilabel"]:
        return content | {"class_weights": None}
    return content


class ModelManifest(Manifest):
    STAGE, COMMAND = "model", "train"
    MIGRATIONS = (*(facts_were_added,) * 4, _probabilities_kept_their_weights)
    facts: ModelFacts


class Member(Record):
    """A network or, without settings, the trees. A model's only network has the name ""."""

    name: str
    weight: float
    settings: Values | None
    # From format 6, for judging it alone.
    threshold: float | None = None
    fitted_on: int | None = None  # The trees' training nodes.


class ModelDescription(Record):
    """`model.json`. The first four are the graph's."""

    classes: list[ClassName]
    transforms: Transforms
    spectral: Spectrum | None
    norm_width: int
    settings: Values
    data_settings: Values
    structure: Values  # The identity of the C that it was trained with.
    features: int
    multilabel: bool
    positive: int | None
    class_weights: tuple[float, ...] | None
    threshold: float | None
    members: list[Member] | None = None  # Of a blend, whose `settings` are its first member's.
    # From format 4. The first two are the graph's.
    label_scale: LabelScale | None = None
    edges: list[EdgeTransform] | None = None
    labelled_kinds: list[str] | None = None
    fitted_with: Values = Field(default_factory=dict)  # Those `data` settings of the graph that a later one inherits.
    # From format 6.
    source_schema: Schema = Schema()
    blend: Blend | None = None
    out_of_reach: Blend | None = None  # For new nodes that no label or eigenvector reaches.
    positive_is_unclear: bool = False
    input_ranges: InputRanges | None = None  # For regression.


@dataclass(frozen=True)
class Trained:
    """What training gives."""

    checkpoints: dict[str, Checkpoint]  # By member.
    threshold: float | None
    survey: Survey | None
    members: list[Member] | None = None
    trees: Arrays = field(default_factory=dict)
    refitted: dict[str, Checkpoint] = field(default_factory=dict)  # Their weights take the place of those members'.
    blend: Blend | None = None
    out_of_reach: Blend | None = None

    @property
    def lead(self) -> str:
        return _lead(self.members)


def _lead(members: list[Member] | None) -> str:
    """The heaviest network."""
    return max((each for each in members if each.settings), key=lambda each: each.weight).name if members else ""


def _opposite(threshold: float | None) -> float | None:
    return None if threshold is None else 1 - threshold


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(prefix): value for name, value in arrays.items() if name.startswith(prefix)}


def label_digests(labels: Labels, classes: int) -> np.ndarray:
    """One number for each node, equal where the labels are. Of several labels, only the first `classes` count."""
    if not labels.multilabel:
        return labels.values.astype(np.float64)
    nodes, found = labels.pairs()
    return np.bincount(nodes, np.sqrt(found + 0.5) * (found < classes), len(labels.values))


def save_model(
    work: Folder,
    trained: Trained,
    graph: StoredGraph,
    settings: Settings,
    task: Task,
    structure: Values,
    input_ranges: InputRanges | None,
) -> dict[str, Checksum]:
    """Each checkpoint's best epoch."""
    final, weights = trained.checkpoints | trained.refitted, {f"{TREES}/{k}": v for k, v in trained.trees.items()}
    for member, checkpoint in final.items():
        weights |= {(member and f"{member}/") + k: v for k, v in _under(_NETWORK, checkpoint.arrays).items()}
    arrays, history = final[trained.lead].arrays, trained.checkpoints[trained.lead].history
    nodes = {"id": graph.ids} | kind_columns(graph.facts.kinds) | {"split": split_column(graph.split)}
    nodes["labelled"] = pa.array(graph.labels.present)
    nodes["label_digest"] = pa.array(label_digests(graph.labels, graph.facts.classes))
    nodes |= {name: as_column(weights.pop(name)) for name in sorted(weights) if name.endswith("node_gate")}
    if settings.model.label_inputs or trained.lead:
        known = np.array(task.as_inputs(graph.labels).values)
        known[graph.split != TRAIN] = -1
        nodes["train_label"] = label_column(Labels(list(range(task.input_width)), known))
    if graph.has("spectral.npy"):
        nodes["spectral"] = as_column(graph.array("spectral"))
    if (factors := arrays.get(_STRUCTURE + "factors")) is not None:
        nodes["factors"] = as_column(factors)
        nodes["has_factors"] = as_column(np.isin(np.arange(graph.facts.nodes), graph.visible()))
    weights["input.shift"], weights["input.scale"] = map(np.array, graph.array("scaling"))
    description = ModelDescription(
        **dict(graph.description),
        settings=settings.for_training(),
        data_settings=graph.description.carried_settings,
        structure=structure,
        features=graph.facts.features,
        multilabel=graph.facts.multilabel,
        class_weights=task.class_weights,
        threshold=trained.threshold,
        members=trained.members,
        labelled_kinds=graph.labelled_kinds(),
        fitted_with={key: graph.manifest.settings.get(key) for key in _INHERITED} | {"data.task": graph.facts.task},
        blend=trained.blend,
        out_of_reach=trained.out_of_reach,
        positive_is_unclear=graph.facts.traits.positive_is_unclear,
        input_ranges=input_ranges,
    )
    files = {
        "weights.safetensors": save(weights),
        "model.json": json_bytes(description),
        "nodes.parquet": table_bytes(pa.table(nodes)),
        "history.parquet": table_bytes(pa.Table.from_pylist([epoch.row() for epoch in history.epochs])),
        LANDMARKS: json_bytes(landmarks_of(graph)),
    }
    if graph.has(PROFILE):
        files[PROFILE] = graph.file(PROFILE).read_bytes()
    if (values := arrays.get(_STRUCTURE + "values")) is not None:
        edges = graph.topology("train" if graph.is_inductive else WHOLE)
        pairs = {"source": graph.keys.take(edges.indices), "target": graph.keys.take(edges.rows()), "value": values}
        files["structure.parquet"] = table_bytes(pa.table(pairs))
    written = {name: work.write(name, data) for name, data in files.items()}
    written |= {checkpoint_name(member): each.save(work, member) for member, each in trained.checkpoints.items()}
    return written | ({SURVEY: trained.survey.save(work)} if trained.survey else {})


class StoredModel(Artifact[ModelManifest]):
    manifest_type = ModelManifest

    def __init__(
        self,
        folder: Folder,
        cache: NodeCache | None = None,
        manifest: ModelManifest | None = None,
        positive_label: str | None = None,
    ) -> None:
        """With a `positive_label`, it scores that class in place of the one that it was trained to."""
        super().__init__(folder, cache, manifest)
        self.positive_label = positive_label

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.folder, self.cache, self.manifest, self.positive_label)

    @cached_property
    def description(self) -> ModelDescription:
        stored = self.record("model.json", ModelDescription)
        if self.positive_label is None:
            return stored
        positive = chosen_class(self.positive_label, stored.classes, stored.multilabel)
        changes: dict[str, Any] = {"positive": positive, "positive_is_unclear": False}
        if positive != stored.positive:  # The predictions stay as they were.
            changes["threshold"] = _opposite(stored.threshold)
            if stored.members:
                changes["members"] = [
                    m.model_copy(update={"threshold": _opposite(m.threshold)}) for m in stored.members
                ]
        return stored.model_copy(update=changes)

    @property
    def has_other_positive(self) -> bool:
        return self.description.positive != self.record("model.json", ModelDescription).positive

    @cached_property
    def blend(self) -> Blend:
        return self.description.blend or Blend({member.name: member.weight for member in self.members})

    @cached_property
    def settings(self) -> Settings:
        return Settings.from_flat(self.description.settings | self.description.structure)

    @property
    def members(self) -> list[Member]:
        return self.description.members or [Member(name="", weight=1.0, settings=self.description.settings)]

    @property
    def lead(self) -> str:
        return _lead(self.description.members)

    def settings_of(self, member: str) -> Settings:
        (values,) = (each.settings for each in self.members if each.name == member)
        return Settings.from_flat((values or {}) | self.description.structure)

    @cached_property
    def survey(self) -> Survey | None:
        if not self.has(SURVEY):
            return None
        path = self.file(SURVEY)
        if (survey := Survey.load(Folder.at(path.parent), path.name)) is None:
            raise InputError(f"{self.folder}/{SURVEY} is damaged. Train the model again.")
        return survey

    @cached_property
    def profile(self) -> Profile | None:
        """None if its graph was of format 1 or 2."""
        return self.record(PROFILE, Profile) if self.has(PROFILE) else None

    @property
    def landmarks(self) -> Landmarks | None:
        """From format 5."""
        return self.record(LANDMARKS, Landmarks) if self.has(LANDMARKS) else None

    @property
    def learned(self) -> Learned:
        return self.profile.learned if self.profile else Learned(classes=self.description.classes)

    @property
    def task(self) -> Task:
        stored = self.description
        target = Target(len(stored.classes) or 1, stored.multilabel, stored.positive, stored.label_scale)
        return task_for(target, stored.class_weights)

    def as_labels(self, predictions: np.ndarray) -> Labels:
        return (Quantities if self.description.label_scale else Labels)(self.description.classes, predictions)

    @property
    def reads_features(self) -> bool:
        # From format 6, the trees read the features only if the first network does.
        of_trees = self.description.settings if self.description.blend else {}
        return any(
            each.weight and (each.settings or of_trees).get("model.feature_weight") != 0 for each in self.members
        )

    @property
    def reads_eigenvectors(self) -> bool:
        is_surveyed = self.survey is not None and self.survey.findings.spectrum is not None
        return is_surveyed or (self.description.spectral is not None and self.reads_features)

    @property
    def reads_labels(self) -> bool:
        return any(each.weight and (each.settings or {}).get("model.label_inputs") for each in self.members)

    @property
    def reads_edges(self) -> bool:
        return bool(self.settings.model.edges)

    @cached_property
    def nodes(self) -> pa.Table:
        return pq.read_table(self.file("nodes.parquet"))

    def history(self) -> pa.Table:
        return pq.read_table(self.file("history.parquet"))

    def weights(self, member: str, places: np.ndarray) -> Arrays:
        """A member's arrays, for the nodes at these `places`."""
        weights = _under(member and f"{member}/", load_file(self.file("weights.safetensors")))
        gates = {name: self.per_node(name, places) for name in self.nodes.column_names if name.endswith("node_gate")}
        return {name: value for name, value in weights.items() if not name.startswith(("input.", f"{TREES}/"))} | gates

    def scaling(self) -> np.ndarray:
        weights = load_file(self.file("weights.safetensors"))
        return np.stack([weights["input.shift"], weights["input.scale"]])

    def train_labels(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(node, class) for each label that was an input in training."""
        cells = self.nodes["train_label"].take(pa.array(places, mask=places < 0))
        if pa.types.is_list(cells.type):
            return pc.list_parent_indices(cells).to_numpy(), pc.list_flatten(cells).to_numpy()
        return np.flatnonzero(cells.is_valid().to_numpy()), cells.drop_null().to_numpy()

    def learned_pairs(self) -> pa.Table | None:
        return pq.read_table(self.file("structure.parquet")) if self.has("structure.parquet") else None

    def fingerprint(self) -> str:
        """Of all that predictions depend on."""
        names = "weights.safetensors", "model.json", "nodes.parquet", "structure.parquet", SURVEY, PROFILE
        return self.manifest.content(*names)

    def was_trained_on(self, graph: StoredGraph) -> bool:
        return self.manifest.identity["input.graph"] == graph.manifest.content()

    @property
    def keys(self) -> pa.Array:
        ids = self.nodes["id"].combine_chunks()
        return joined_keys(self.nodes["kind"].combine_chunks(), ids) if "kind" in self.nodes.column_names else ids

    def places_of(self, keys: pa.Array) -> np.ndarray:
        """Each key's row in `nodes`, or -1 for a node that training never had."""
        return places_however_spelled(keys, self.keys)[0]

    def split_at(self, places: np.ndarray) -> np.ndarray:
        saved = places_in(self.nodes["split"].combine_chunks(), pa.array(SPLITS))
        return np.where(places >= 0, saved[places], NO_SPLIT).astype(np.int8)

    def had_labels(self, places: np.ndarray) -> np.ndarray:
        """Before format 5, a node with a split counts as having had a label."""
        if "labelled" not in self.nodes.column_names:
            return self.split_at(places) != NO_SPLIT
        return (places >= 0) & self.nodes["labelled"].to_numpy()[places]

    def per_node(self, column: str, places: np.ndarray) -> np.ndarray:
        """A column of numbers or vectors at `places`; zero for new nodes."""
        values = as_array(self.nodes[column])[places]
        values[places < 0] = 0
        return values
