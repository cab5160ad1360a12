"""`model/`. Whatever belongs to a node is kept by its id, so the model fits any later graph."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from safetensors.numpy import load_file, save

from jat.tasks import task_for
from jat.tasks.labels import ClassName, Labels
from jat.tasks.splits import TRAIN
from jat.tasks.task import Target, Task
from jat_pipeline.artifacts.artifact import Artifact
from jat_pipeline.artifacts.checkpoint import CHECKPOINT, Checkpoint
from jat_pipeline.artifacts.graph import WHOLE, Spectrum, StoredGraph, Transforms, label_column, split_column
from jat_pipeline.runtime.arrow import TEXT, as_array, as_column, places_in
from jat_pipeline.settings.schema import Settings, Values
from jat_pipeline.storage.encoding import table_bytes
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.manifest import Manifest, facts_were_added
from jat_pipeline.storage.records import Checksum, Record, json_bytes

_NETWORK, _STRUCTURE = "best/network.", "best/structure."


class ModelFacts(Record):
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


class ModelManifest(Manifest):
    STAGE, COMMAND = "model", "train"
    MIGRATIONS = (facts_were_added,)
    facts: ModelFacts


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


def save_model(
    work: Folder, checkpoint: Checkpoint, graph: StoredGraph, settings: Settings, task: Task, structure: Values
) -> dict[str, Checksum]:
    """The best epoch of `checkpoint`."""
    arrays = checkpoint.arrays
    weights = {name.removeprefix(_NETWORK): value for name, value in arrays.items() if name.startswith(_NETWORK)}
    nodes = {"id": graph.ids, "split": split_column(graph.split)}
    nodes |= {name: as_column(weights.pop(name)) for name in sorted(weights) if name.endswith("node_gate")}
    if settings.model.label_inputs:
        known = np.array(graph.labels.values)
        known[graph.split != TRAIN] = -1
        nodes["train_label"] = label_column(Labels(list(range(graph.facts.classes)), known))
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
        threshold=checkpoint.history.best.threshold,
    )
    files = {
        "weights.safetensors": save(weights),
        "model.json": json_bytes(description),
        "nodes.parquet": table_bytes(pa.table(nodes)),
        "history.parquet": table_bytes(pa.Table.from_pylist([epoch.row() for epoch in checkpoint.history.epochs])),
    }
    if (values := arrays.get(_STRUCTURE + "values")) is not None:
        edges = graph.topology("train" if graph.is_inductive else WHOLE)
        pairs = {"source": graph.ids.take(edges.indices), "target": graph.ids.take(edges.rows()), "value": values}
        files["structure.parquet"] = table_bytes(pa.table(pairs))
    return {name: work.write(name, data) for name, data in files.items()} | {CHECKPOINT: checkpoint.save(work)}


class StoredModel(Artifact[ModelManifest]):
    manifest_type = ModelManifest

    @cached_property
    def description(self) -> ModelDescription:
        return self.record("model.json", ModelDescription)

    @cached_property
    def settings(self) -> Settings:
        return Settings.from_flat(self.description.settings | self.description.structure)

    @property
    def task(self) -> Task:
        stored = self.description
        return task_for(Target(len(stored.classes), stored.multilabel, stored.positive), stored.class_weights)

    @cached_property
    def nodes(self) -> pa.Table:
        return pq.read_table(self.file("nodes.parquet"))

    def history(self) -> pa.Table:
        return pq.read_table(self.file("history.parquet"))

    def weights(self, places: np.ndarray) -> dict[str, np.ndarray]:
        """The network's, for the nodes at these `places`."""
        weights = load_file(self.file("weights.safetensors"))
        gates = {name: self.per_node(name, places) for name in self.nodes.column_names if name.endswith("node_gate")}
        return {name: value for name, value in weights.items() if not name.startswith("input.")} | gates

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
        return self.manifest.content("weights.safetensors", "model.json", "nodes.parquet", "structure.parquet")

    def places_of(self, ids: pa.Array) -> np.ndarray:
        """Each id's row in `nodes`, or -1 for a node that training never had."""
        return places_in(ids.cast(TEXT), self.nodes["id"].combine_chunks())

    def per_node(self, column: str, places: np.ndarray) -> np.ndarray:
        """A column of numbers or vectors at `places`; zero for new nodes."""
        values = as_array(self.nodes[column])[places]
        values[places < 0] = 0
        return values
