"""`graph/`."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse

from jat.graph.csr import Graph
from jat_pipeline.artifacts.artifact import Stored
from jat_pipeline.errors import InputError
from jat_pipeline.settings.choices import Choices
from jat_pipeline.settings.presets import GraphTraits
from jat_pipeline.settings.schema import PATH_KEYS
from jat_pipeline.settings.values import show
from jat_pipeline.sources.source import SPLITS, Labels, Matrix
from jat_pipeline.storage.encoding import save_array

WHOLE = ""
INDUCTIVE_VIEWS = ("train", "valid")  # The graph as it stood by the end of each period.


def topology_names(view: str) -> tuple[str, str]:
    prefix = f"{view}_" if view else ""
    return f"{prefix}indptr.npy", f"{prefix}indices.npy"


def save_topology(directory: Path, view: str, graph: Graph) -> None:
    for name, array in zip(topology_names(view), (graph.indptr, graph.indices), strict=True):
        save_array(directory / name, array)


def label_column(names: list[Any], values: np.ndarray) -> pa.Array:
    """Class numbers, or rows of 0/1, as the user's own names."""
    options = pa.array(names, None if names else pa.string())
    if values.ndim == 1:
        return options.take(pa.array(values, mask=values < 0))
    offsets = np.concatenate([[0], np.cumsum((values == 1).sum(1))]).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, options.take(np.nonzero(values == 1)[1]), mask=pa.array(values[:, 0] < 0))


def split_column(split: np.ndarray) -> pa.Array:
    return label_column(list(SPLITS), split)


class StoredGraph(Stored):
    stage = "graph"

    @property
    def num_nodes(self) -> int:
        return int(self.facts["nodes"])

    @property
    def is_inductive(self) -> bool:
        return self.has("periods.npy")

    @property
    def views(self) -> tuple[str, ...]:
        return (WHOLE, *INDUCTIVE_VIEWS) if self.is_inductive else (WHOLE,)

    @property
    def traits(self) -> GraphTraits:
        return GraphTraits(**self.facts["traits"])

    @cached_property
    def description(self) -> dict[str, Any]:
        return self.json("graph")

    @cached_property
    def ids(self) -> pa.Array:
        return pq.read_table(self.file("nodes.parquet"), columns=["id"])["id"].combine_chunks()

    @cached_property
    def labels(self) -> Labels:
        return Labels(self.description["classes"], self.array("labels"))

    @cached_property
    def split(self) -> np.ndarray:
        return self.array("split")

    def labelled(self, split: str) -> np.ndarray:
        return np.flatnonzero(self.labels.present & (self.split == SPLITS.index(split)))

    def visible(self) -> np.ndarray:
        """The nodes that training may see."""
        return np.flatnonzero(self.array("periods") == 0) if self.is_inductive else np.arange(self.num_nodes)

    def topology(self, view: str = WHOLE) -> Graph:
        return Graph(*(self.array(name.removesuffix(".npy")) for name in topology_names(view)))

    def topology_fingerprint(self) -> str:
        return self.manifest.content(*(name for view in self.views for name in topology_names(view)))

    def features(self) -> Matrix:
        if self.has("features.npy"):
            return self.array("features")
        parts = tuple(self.array(f"features_{part}") for part in ("values", "indices", "indptr"))
        return sparse.csr_array(parts, shape=(self.num_nodes, self.facts["features"]))

    def settle(self, choices: Choices) -> Choices:
        """A later stage's choices, with what ingest fixed. One that says otherwise is refused."""
        made = self.manifest.settings | {"train.inductive": self.is_inductive}
        asked = choices.given.flat("data") | {"train.inductive": choices.values.get("train.inductive")}
        for key in (key for key in asked if key in choices.values and key not in (*PATH_KEYS, "data.normalize")):
            if asked[key] != made.get(key):
                raise InputError(
                    f"{self.folder} was ingested with {key} {show(made.get(key))}, not {show(asked[key])}. "
                    "Run `jat ingest` with that setting, or leave it out here."
                )
        inherited = {key: made.get(key) for key in ("data.normalize", "train.inductive")}
        return replace(
            choices, values={k: v for k, v in choices.values.items() if k not in asked or k in inherited}
        ).over(inherited)
