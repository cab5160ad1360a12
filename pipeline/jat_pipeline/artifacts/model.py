"""`model/`. Whatever belongs to a node is kept by its id, so the model fits any later graph."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from safetensors.numpy import load_file, save

from jat_pipeline.artifacts.artifact import Stored
from jat_pipeline.artifacts.checkpoint import Checkpoint
from jat_pipeline.artifacts.graph import StoredGraph, label_column, split_column
from jat_pipeline.settings.schema import Settings
from jat_pipeline.storage.encoding import as_lists, as_matrix, table_bytes
from jat_pipeline.storage.folder import Checksum, Folder
from jat_pipeline.tables.cells import TEXT, places_in

if TYPE_CHECKING:
    from jat.tasks.task import Task

_NETWORK, _STRUCTURE = "best/network.", "best/structure."


def save_model(
    work: Folder,
    checkpoint: Checkpoint,
    graph: StoredGraph,
    settings: Settings,
    task: "Task",
    structure: dict[str, Any],
) -> dict[str, Checksum]:
    """The best epoch of `checkpoint`. `structure` is the identity of the C that it was trained with."""
    arrays, history = checkpoint.arrays, checkpoint.facts["history"]
    weights = {name.removeprefix(_NETWORK): value for name, value in arrays.items() if name.startswith(_NETWORK)}
    nodes = {"id": graph.ids, "split": split_column(graph.split)}
    nodes |= {name: pa.array(weights.pop(name)) for name in sorted(weights) if name.endswith("node_gate")}
    if settings.model.label_inputs:
        known = np.array(graph.labels.values)
        known[graph.split != 0] = -1
        nodes["train_label"] = label_column(list(range(task.num_classes)), known)
    if graph.has("spectral.npy"):
        nodes["spectral"] = as_lists(graph.array("spectral"))
    if (factors := arrays.get(_STRUCTURE + "factors")) is not None:
        nodes["factors"] = as_lists(factors)
        nodes["has_factors"] = pa.array(np.isin(np.arange(graph.num_nodes), graph.visible()))

    description = {key: graph.description[key] for key in ("classes", "transforms", "spectral", "norm_width")} | {
        "settings": settings.flat("model", "train") | {"data.normalize": settings.data.normalize},
        "data_settings": graph.description["carried_settings"],
        "structure": structure,
        "features": graph.facts["features"],
        "multilabel": task.multilabel,
        "positive": task.positive,
        "class_weights": task.class_weights,
        "threshold": history[checkpoint.facts["best_epoch"] - 1].get("threshold"),
    }
    shift, scale = graph.array("scaling")
    weights |= {"input.shift": np.array(shift), "input.scale": np.array(scale)}
    files = {
        "weights.safetensors": work.write("weights.safetensors", save(weights)),
        "model.json": work.write_json("model.json", description),
        "nodes.parquet": work.write("nodes.parquet", table_bytes(pa.table(nodes))),
        "history.parquet": work.write("history.parquet", table_bytes(pa.Table.from_pylist(history))),
    }
    if (values := arrays.get(_STRUCTURE + "values")) is not None:
        edges = graph.topology("train" if graph.is_inductive else "")
        pairs = {"source": graph.ids.take(edges.indices), "target": graph.ids.take(edges.rows()), "value": values}
        files["structure.parquet"] = work.write("structure.parquet", table_bytes(pa.table(pairs)))
    return files


class StoredModel(Stored):
    stage = "model"

    @cached_property
    def description(self) -> dict[str, Any]:
        return self.json("model")

    @cached_property
    def settings(self) -> Settings:
        return Settings.from_flat(self.description["settings"] | self.description["structure"])

    @property
    def task(self) -> "Task":
        from jat.tasks.task import Task

        facts = self.description
        weights = facts["class_weights"] and tuple(facts["class_weights"])
        return Task(len(facts["classes"]), facts["multilabel"], facts["positive"], weights)

    @cached_property
    def nodes(self) -> pa.Table:
        return pq.read_table(self.file("nodes.parquet"))

    def history(self) -> pa.Table:
        return pq.read_table(self.file("history.parquet"))

    def weights(self) -> dict[str, np.ndarray]:
        return load_file(self.file("weights.safetensors"))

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
        cells = self.nodes[column]
        values = (as_matrix(cells) if pa.types.is_list(cells.type) else cells.to_numpy())[places]
        values[places < 0] = 0
        return values
