"""`model/`. Whatever belongs to a node is kept by its id, so the model fits any later graph."""

from collections.abc import Container
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat.tasks import task_for
from jat.tasks.blend import Blend
from jat.tasks.labels import ClassName, Labels
from jat.tasks.splits import NO_SPLIT, SPLITS
from jat.tasks.task import LabelScale, Target, Task
from jat_pipeline.artifacts import upgrade
from jat_pipeline.artifacts.artifact import Artifact
from jat_pipeline.artifacts.class_names import chosen_class
from jat_pipeline.artifacts.edges import EdgeTransform
from jat_pipeline.artifacts.graph_records import Spectrum, Transforms
from jat_pipeline.artifacts.kinds import joined_keys
from jat_pipeline.artifacts.profile import LANDMARKS, PROFILE, Landmarks, Profile
from jat_pipeline.artifacts.schema import Schema, edge_table
from jat_pipeline.artifacts.snapshots import Timeline
from jat_pipeline.artifacts.survey import SURVEY, Survey
from jat_pipeline.errors import InputError
from jat_pipeline.runtime.arrow import as_array, indices_in
from jat_pipeline.runtime.spelling import indices_however_spelled
from jat_pipeline.settings.schema import Settings, Values
from jat_pipeline.storage.bundle import Arrays, under
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.manifest import Manifest
from jat_pipeline.storage.node_cache import NodeCache
from jat_pipeline.storage.records import Record

TREES = "trees"
WEIGHTS = "weights.safetensors"
PAST_CASES = "cases.parquet"
InputRanges = list[tuple[float, float] | None]  # The least and most of each number among the inputs, if it had any.


class MemberFacts(Record):
    name: str
    weight: float
    valid: float | None
    about: str


class ModelFacts(Record):
    """For a blend, the epochs are its heaviest network's, and the scores and threshold are the whole blend's."""

    epochs: int
    best_epoch: int
    metric: str
    best_valid: float | None
    valid: dict[str, float | None]  # All metrics, on the graph that validation may see.
    has_validation: bool
    threshold: float | None
    stopped_early: bool
    preset: str
    chosen: list[str]  # The settings that the user gave.
    lineage: str  # It stays the same when the model is trained further.
    network: str  # In words, with its inputs.
    gains: dict[str, float] | None = None  # The survey's.
    members: list[MemberFacts] | None = None
    refitted_on: int | None = None  # So many labels. The other facts are then of the fit before that.
    # These tell of the latest start.
    workers: int
    device: str
    gpu: str | None = None
    backend: str
    placement: str
    step: str  # cuda-graph or eager.
    precision: str  # What the steps multiplied in.


class ModelManifest(Manifest):
    STAGE = "model"
    COMMAND = "train"
    VERSION = 6
    upgraded = staticmethod(upgrade.manifest)
    upgraded_identity = staticmethod(upgrade.training_settings)
    facts: ModelFacts

    def fingerprint(self) -> str:
        """Covers only the files that predictions depend on."""
        return self.content(WEIGHTS, "model.json", "nodes.parquet", PAST_CASES, "structure.parquet", SURVEY, PROFILE)


class Member(Record):
    """A network or, without settings, the trees. A model's only network has the empty name."""

    name: str
    weight: float
    settings: Values | None
    reads_features: bool
    threshold: float | None = None  # For judging it alone.
    fitted_on: int | None = None  # The training nodes of trees that can serve as the model's baseline.


class SourceReading(Record):
    """How a model reads a later source."""

    source_schema: Schema
    transforms: Transforms
    spectral: Spectrum | None
    edges: list[EdgeTransform] | None = None
    data_settings: Values

    def carried_settings(self, chosen: Container[str] = ()) -> Values:
        """Returns the `data` settings for a later graph. The edges' ends come together, unless one is `chosen`."""
        first_table = self.edges[0].name if self.edges else ""
        ends = self.source_schema.table(edge_table(first_table)).links
        keys = ("data.source_column", "data.target_column")
        if len(ends) < 2 or self.source_schema.is_linked or any(key in chosen for key in keys):
            return self.data_settings
        return dict(zip(keys, ends, strict=True)) | self.data_settings


class ModelDescription(SourceReading):
    """`model.json`. Every model is a blend, though it may have only one member."""

    # These come from the graph.
    classes: list[ClassName]
    multilabel: bool
    positive: int | None
    positive_is_unclear: bool = False
    label_scale: LabelScale | None = None
    labelled_kinds: list[str] | None = None
    features: int
    norm_width: int
    timeline: Timeline | None = None
    fitted_with: Values  # These `data` settings cannot be changed for a later graph.

    settings: Values  # The first member's.
    structure: Values  # The identity of the C that it was trained with.
    class_weights: tuple[float, ...] | None
    threshold: float | None
    members: list[Member]
    blend: Blend
    out_of_reach: Blend | None = None  # For new nodes that no label or eigenvector reaches.
    input_ranges: InputRanges | None = None  # For regression.


def lead_of(members: list[Member]) -> str:
    """Returns the name of the heaviest network."""
    return max((member for member in members if member.settings), key=lambda member: member.weight).name


def label_digests(labels: Labels, classes: int) -> np.ndarray:
    """Gives each node a number that is equal where the labels are. Of several labels, the first `classes` count."""
    if not labels.multilabel:
        return labels.values.astype(np.float64)
    nodes, found = labels.pairs()
    return np.bincount(nodes, np.sqrt(found + 0.5) * (found < classes), len(labels.values))


class StoredModel(Artifact[ModelManifest]):
    """`rows` are rows of `nodes`, and `cases` are rows of `past_cases`. In both, -1 is one that training never had."""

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
        stored = self.load("model.json")
        if self.positive_label is not None:
            positive = chosen_class(self.positive_label, stored["classes"], stored["multilabel"])
            if positive != stored["positive"]:  # Mirroring the thresholds keeps the predictions as they were.
                for each in (stored, *stored["members"]):
                    if each.get("threshold") is not None:
                        each["threshold"] = 1 - each["threshold"]
            stored |= {"positive": positive, "positive_is_unclear": False}
        return ModelDescription.model_validate(stored)

    @property
    def has_other_positive(self) -> bool:
        return self.description.positive != self.load("model.json")["positive"]

    @property
    def members(self) -> dict[str, Member]:
        return {member.name: member for member in self.description.members}

    @property
    def lead(self) -> str:
        return lead_of(self.description.members)

    @cached_property
    def settings(self) -> Settings:
        return Settings.from_flat(self.description.settings | self.description.structure)

    def settings_of(self, member: str) -> Settings:
        """The trees go by the first network's settings."""
        return self.settings.but(self.members[member].settings or {})

    @cached_property
    def survey(self) -> Survey | None:
        if not self.has(SURVEY):
            return None
        path = self.file(SURVEY)
        if (survey := Survey.load(Folder.at(path.parent), path.name)) is None:
            raise InputError(f"{self.folder}/{SURVEY} is damaged. Train the model again.")
        return survey

    @property
    def profile(self) -> Profile:
        return Profile.model_validate(self.load(PROFILE))

    @property
    def landmarks(self) -> Landmarks:
        return Landmarks.model_validate(self.load(LANDMARKS))

    @cached_property
    def task(self) -> Task:
        stored = self.description
        target = Target(len(stored.classes) or 1, stored.multilabel, stored.positive, stored.label_scale)
        return task_for(target, stored.class_weights)

    @property
    def reads_features(self) -> bool:
        return any(member.weight and member.reads_features for member in self.description.members)

    @property
    def reads_eigenvectors(self) -> bool:
        is_surveyed = self.survey is not None and self.survey.findings.spectrum is not None
        return is_surveyed or (self.description.spectral is not None and self.reads_features)

    @property
    def reads_labels(self) -> bool:
        """Whether labels are inputs by themselves. With moments, they are part of the histories instead."""
        networks = (member.settings for member in self.description.members if member.weight and member.settings)
        return not self.description.timeline and any(settings["model.label_inputs"] for settings in networks)

    @property
    def reads_edges(self) -> bool:
        return bool(self.settings.model.edges)

    @cached_property
    def nodes(self) -> pa.Table:
        return self.load("nodes.parquet")

    @cached_property
    def past_cases(self) -> pa.Table:
        """The split and the label of each case that training had. Without moments, those are the nodes."""
        return self.load(PAST_CASES) if self.description.timeline else self.nodes

    def history(self) -> pa.Table:
        return self.load("history.parquet")

    def weights(self, member: str) -> Arrays:
        """Returns a member's arrays, but for those that have a row for each node."""
        weights = self.load(WEIGHTS)
        if member:
            return under(f"{member}/", weights)
        return {name: value for name, value in weights.items() if not name.startswith(("input.", f"{TREES}/"))}

    def node_gates(self, rows: np.ndarray) -> Arrays:
        return {name: self.per_node(name, rows) for name in self.nodes.column_names if name.endswith("node_gate")}

    def scaling(self) -> np.ndarray:
        weights = self.load(WEIGHTS)
        return np.stack([weights["input.shift"], weights["input.scale"]])

    def train_labels(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the node and class of each label that was an input in training."""
        cells = self.nodes["train_label"].take(pa.array(rows, mask=rows < 0))
        if pa.types.is_list(cells.type):
            return pc.list_parent_indices(cells).to_numpy(), pc.list_flatten(cells).to_numpy()
        return np.flatnonzero(cells.is_valid().to_numpy()), cells.drop_null().to_numpy()

    def fingerprint(self) -> str:
        return self.manifest.fingerprint()

    @property
    def keys(self) -> pa.Array:
        ids = self.nodes["id"].combine_chunks()
        return joined_keys(self.nodes["kind"].combine_chunks(), ids) if "kind" in self.nodes.column_names else ids

    def rows_of_keys(self, keys: pa.Array) -> np.ndarray:
        """Returns each key's row in `nodes`, or -1."""
        return indices_however_spelled(keys, self.keys)[0]

    def nodes_among(self, rows: np.ndarray) -> np.ndarray:
        """Returns, for each row of `nodes`, its index among these `rows` or -1."""
        indices = np.full(len(self.nodes), -1)
        indices[rows[rows >= 0]] = np.flatnonzero(rows >= 0)
        return indices

    def cases_at(self, rows: np.ndarray, moments: np.ndarray | None, **of_edges: np.ndarray) -> np.ndarray:
        """Returns the row in `past_cases` of each of these nodes at its moment, or -1.

        Edges are sought by their source in `rows`, and by a `target` and a `repeat` as `Cases` has them.
        """
        timeline = self.description.timeline
        if timeline is None or moments is None:
            return rows
        keys = {name: values.astype(np.int32) for name, values in {"node": rows, **of_edges}.items()}
        # A dated node is one case, whose moment moves while it is waiting.
        if timeline.dates_cases and timeline.cases != "nodes":
            keys["moment"] = moments
        known = self.past_cases.select(list(keys)).append_column("case", [np.arange(len(self.past_cases))])
        pairs = pa.table(keys | {"index": np.arange(len(rows))}).join(known, list(keys), join_type="inner")
        cases = np.full(len(rows), -1)
        cases[pairs["index"].to_numpy()] = pairs["case"].to_numpy()
        return cases

    def split_at(self, cases: np.ndarray) -> np.ndarray:
        saved = indices_in(self.past_cases["split"].combine_chunks(), pa.array(SPLITS))
        return np.where(cases >= 0, saved[cases], NO_SPLIT).astype(np.int8)

    def had_labels(self, cases: np.ndarray) -> np.ndarray:
        return (cases >= 0) & self.past_cases["labelled"].to_numpy()[cases]

    def digests_at(self, cases: np.ndarray) -> np.ndarray:
        """Returns the `label_digests` of training. They are NaN where they are not known."""
        return np.where(cases >= 0, self.past_cases["label_digest"].to_numpy()[cases], np.nan)

    def per_node(self, column: str, rows: np.ndarray) -> np.ndarray:
        """Returns a column of numbers or vectors, with zeros for new nodes."""
        values = as_array(self.nodes[column])[rows]
        values[rows < 0] = 0
        return values
