"""`graph/`."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import ConfigDict
from scipy import sparse

from jat.graph.csr import Graph
from jat.tasks.labels import ClassName, Labels
from jat.tasks.splits import SPLITS, TRAIN
from jat_pipeline.artifacts.artifact import Artifact
from jat_pipeline.runtime.arrow import TEXT, as_lists
from jat_pipeline.settings.choices import Choices
from jat_pipeline.settings.presets import GraphTraits
from jat_pipeline.settings.schema import PATH_KEYS, Values
from jat_pipeline.storage.encoding import save_rows
from jat_pipeline.storage.folder import checksum_file
from jat_pipeline.storage.manifest import Manifest
from jat_pipeline.storage.records import Checksum, Record, json_bytes

WHOLE = ""
INDUCTIVE_VIEWS = ("train", "valid")  # The graph as it stood by the end of each period.
_SPARSE_PARTS = ("features_values", "features_indices", "features_indptr")


class GraphSummary(Record):
    nodes: int
    edges: int
    self_loops_dropped: int
    duplicates_dropped: int
    isolated_nodes: int
    largest_degree: int
    classes: int
    labelled_nodes: int
    split: dict[str, int]
    protocol: str
    columns: dict[str, str]  # What was done with each, in words.
    features: int
    spectral_features: int
    multilabel: bool
    positive_label: ClassName | None


class GraphFacts(GraphSummary):
    traits: GraphTraits
    ids_fingerprint: str


class GraphManifest(Manifest):
    STAGE, COMMAND = "graph", "ingest"
    facts: GraphFacts


class ColumnTransform(Record):
    """The encoder of this `kind` gives the further fields their meaning."""

    model_config = ConfigDict(extra="allow")
    column: str
    kind: str


class Transforms(Record):
    matrix_width: int
    columns: list[ColumnTransform]


class Spectrum(Record):
    values: list[float]
    regularizer: float
    scale: float


class GraphDescription(Record):
    """`graph.json`."""

    classes: list[ClassName]
    positive: int | None
    transforms: Transforms
    spectral: Spectrum | None
    norm_width: int  # The columns that a row norm covers.
    carried_settings: Values  # For reading a later graph.


def label_column(labels: Labels) -> pa.Array | pa.ChunkedArray:
    """Labels under the user's own names."""
    names = pa.array(labels.names, None if labels.names else pa.string())
    if not labels.multilabel:
        return names.take(pa.array(labels.values, mask=~labels.present))
    return as_lists(names.take(labels.pairs()[1]), (labels.values == 1).sum(1), ~labels.present)


def split_column(split: np.ndarray) -> pa.Array:
    return label_column(Labels(list(SPLITS), split))


def _topology_names(view: str) -> list[str]:
    return [f"{view}_{part}" if view else part for part in ("indptr", "indices")]


@dataclass
class GraphContent:
    """All of a graph folder but its features."""

    ids: pa.Array
    views: dict[str, Graph]
    labels: Labels
    split: np.ndarray
    periods: np.ndarray | None  # Set when training is inductive.
    spectral: np.ndarray | None = None

    @property
    def seen(self) -> np.ndarray:
        """Marks the nodes that training may see."""
        return np.ones(len(self.ids), bool) if self.periods is None else self.periods == TRAIN

    @property
    def train(self) -> np.ndarray:
        """The labelled training nodes."""
        return np.flatnonzero(self.labels.present & (self.split == TRAIN))

    def ids_fingerprint(self) -> str:
        text = self.ids.cast(TEXT)
        _, offsets, characters = text.buffers()
        offsets = np.frombuffer(offsets, np.int64)[text.offset :][: len(text) + 1]
        digest = hashlib.sha256(np.diff(offsets).data)
        digest.update(characters[offsets[0] : offsets[-1]])
        return digest.hexdigest()[:16]

    def save(
        self,
        directory: Path,
        description: GraphDescription,
        features: sparse.csr_array | Iterable[np.ndarray],
        scaling: np.ndarray,
    ) -> dict[str, Checksum]:
        """Dense `features` come as blocks of rows."""
        for leftover in directory.glob("[!_]*"):
            leftover.unlink()
        arrays = {"labels": self.labels.values, "split": self.split, "periods": self.periods}
        arrays |= {"spectral": self.spectral, "scaling": scaling}
        for view, graph in self.views.items():
            arrays |= zip(_topology_names(view), (graph.indptr, graph.indices), strict=True)
        if isinstance(features, sparse.csr_array):
            arrays |= zip(_SPARSE_PARTS, (features.data, features.indices, features.indptr), strict=True)
        else:
            save_rows(directory / "features.npy", (len(self.ids), scaling.shape[1]), np.float32, features)
        for name, array in arrays.items():
            if array is not None:
                save_rows(directory / f"{name}.npy", array.shape, array.dtype, [array])
        columns = [np.arange(len(self.ids)), self.ids, label_column(self.labels), split_column(self.split)]
        with (directory / "nodes.parquet").open("wb") as stream:
            pq.write_table(pa.table(columns, ["index", "id", "label", "split"]), stream)
        (directory / "graph.json").write_bytes(json_bytes(description))
        return {path.name: checksum_file(path) for path in directory.glob("[!_]*")}


class StoredGraph(Artifact[GraphManifest]):
    manifest_type = GraphManifest

    @property
    def facts(self) -> GraphFacts:
        return self.manifest.facts

    @property
    def is_inductive(self) -> bool:
        return self.has("periods.npy")

    @property
    def is_sparse(self) -> bool:
        return not self.has("features.npy")

    @property
    def views(self) -> tuple[str, ...]:
        return (WHOLE, *INDUCTIVE_VIEWS) if self.is_inductive else (WHOLE,)

    @property
    def training_views(self) -> tuple[str, str]:
        """The graph as training, and as validation, may see it."""
        return INDUCTIVE_VIEWS if self.is_inductive else (WHOLE, WHOLE)

    @cached_property
    def description(self) -> GraphDescription:
        return self.record("graph.json", GraphDescription)

    @cached_property
    def ids(self) -> pa.Array:
        return pq.read_table(self.file("nodes.parquet"), columns=["id"])["id"].combine_chunks()

    @cached_property
    def labels(self) -> Labels:
        return Labels(self.description.classes, self.array("labels"))

    @cached_property
    def split(self) -> np.ndarray:
        return self.array("split")

    def labelled(self, split: str) -> np.ndarray:
        """The labelled nodes of a split, or of "all"."""
        inside = True if split == "all" else self.split == SPLITS.index(split)
        return np.flatnonzero(self.labels.present & inside)

    def visible(self) -> np.ndarray:
        """The nodes that training may see."""
        return np.flatnonzero(self.array("periods") == TRAIN) if self.is_inductive else np.arange(self.facts.nodes)

    def topology(self, view: str = WHOLE) -> Graph:
        return Graph(*map(self.array, _topology_names(view)))

    def content(self) -> GraphContent:
        views = {view: self.topology(view) for view in self.views}
        periods = self.array("periods") if self.is_inductive else None
        return GraphContent(self.ids, views, self.labels, self.split, periods)

    def topology_fingerprint(self) -> str:
        return self.manifest.content(*(f"{name}.npy" for view in self.views for name in _topology_names(view)))

    def features(self) -> np.ndarray | sparse.csr_array:
        if not self.is_sparse:
            return self.array("features")
        return sparse.csr_array(tuple(map(self.array, _SPARSE_PARTS)), shape=(self.facts.nodes, self.facts.features))

    def settle(self, choices: Choices) -> Choices:
        """A later stage's choices, with what ingest fixed. One that says otherwise is refused."""
        made = self.manifest.settings | {"train.inductive": self.is_inductive}
        asked = choices.section("data", "train.inductive")
        self.refuse_other("ingested", made, {k: v for k, v in asked.items() if k not in (*PATH_KEYS, "data.normalize")})
        rest = {key: value for key, value in choices.values.items() if key not in asked or key == "data.normalize"}
        return Choices(choices.preset, rest).over({key: made.get(key) for key in ("data.normalize", "train.inductive")})
