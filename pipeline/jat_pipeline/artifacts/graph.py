"""`graph/`."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse

from jat.graph.csr import Graph
from jat.structure.attributes import EdgeTable
from jat.tasks.labels import Labels, Quantities
from jat.tasks.splits import SPLITS, TRAIN
from jat.tasks.task import Target
from jat_pipeline.artifacts.artifact import Artifact
from jat_pipeline.artifacts.cases import Cases
from jat_pipeline.artifacts.edges import EdgeArrays, EdgeTransform, edge_array_name
from jat_pipeline.artifacts.graph_records import GraphDescription, GraphFacts, GraphManifest
from jat_pipeline.artifacts.kinds import Kinds, kind_columns, kind_rows, node_keys
from jat_pipeline.artifacts.profile import PROFILE, Profile
from jat_pipeline.runtime.arrow import TEXT, as_lists
from jat_pipeline.runtime.memory import in_blocks
from jat_pipeline.settings.choices import Choices
from jat_pipeline.settings.schema import PATH_KEYS, TABLE_KEYS, Values
from jat_pipeline.storage.encoding import save_rows
from jat_pipeline.storage.folder import checksum_file
from jat_pipeline.storage.records import Checksum, json_bytes

WHOLE = ""
INDUCTIVE_VIEWS = ("train", "valid")  # The graph as it stood by the end of each period.
_SPARSE_PARTS = ("features_values", "features_indices", "features_indptr")


def label_column(labels: Labels) -> pa.Array | pa.ChunkedArray:
    """Labels under the user's own names."""
    if isinstance(labels, Quantities):
        return pa.array(labels.values, from_pandas=True)
    names = pa.array(labels.names, None if labels.names else pa.string())
    if not labels.multilabel:
        return names.take(pa.array(labels.values, mask=~labels.present))
    return as_lists(names.take(labels.pairs()[1]), (labels.values == 1).sum(1), ~labels.present)


def split_column(split: np.ndarray) -> pa.Array:
    return label_column(Labels(list(SPLITS), split))


def _in_view(view: str, *names: str) -> list[str]:
    return [f"{view}_{name}" if view else name for name in names]


def _topology_names(view: str) -> list[str]:
    return _in_view(view, "indptr", "indices")


@dataclass
class GraphContent:
    """All of a graph folder but its features."""

    ids: pa.Array
    views: dict[str, Graph]
    cases: Cases
    spectral: np.ndarray | None = None
    kinds: Kinds | None = None
    edges: list[EdgeArrays] = field(default_factory=list)

    @property
    def keys(self) -> pa.Array:
        return node_keys(self.ids, self.kinds)

    def ids_fingerprint(self) -> str:
        text = self.keys.cast(TEXT)
        _, offsets, characters = text.buffers()
        offsets = np.frombuffer(offsets, np.int64)[text.offset :][: len(text) + 1]
        digest = hashlib.sha256(np.diff(offsets).data)
        digest.update(characters[offsets[0] : offsets[-1]])
        return digest.hexdigest()[:16]

    def save(
        self,
        directory: Path,
        description: GraphDescription,
        features: Iterable[tuple[str, sparse.csr_array | Iterable[np.ndarray]]],
        scaling: np.ndarray,
        profile: Profile | None,
    ) -> dict[str, Checksum]:
        """`features` are the whole graph's, and those of each view in which they differ. Dense ones come in blocks."""
        for leftover in directory.glob("[!_]*"):
            leftover.unlink()
        arrays = {"labels": self.cases.labels.values, "split": self.cases.split, "periods": self.cases.periods}
        arrays |= {"spectral": self.spectral, "scaling": scaling}
        for view, graph in self.views.items():
            arrays |= zip(_topology_names(view), (graph.indptr, graph.indices), strict=True)
        for number, table in enumerate(self.edges):
            arrays |= {edge_array_name(number, part): array for part, array in vars(table).items()}
        for view, matrix in features:
            if isinstance(matrix, sparse.csr_array):
                arrays |= zip(_in_view(view, *_SPARSE_PARTS), (matrix.data, matrix.indices, matrix.indptr), strict=True)
            else:
                (name,) = _in_view(view, "features.npy")
                save_rows(directory / name, (len(self.ids), scaling.shape[1]), np.float32, matrix)
        for name, array in arrays.items():
            if array is not None:
                save_rows(directory / f"{name}.npy", array.shape, array.dtype, in_blocks(array.reshape(-1)))
        columns = {"index": np.arange(len(self.ids)), "id": self.ids} | kind_columns(self.kinds)
        columns |= {"label": label_column(self.cases.labels), "split": split_column(self.cases.split)}
        with (directory / "nodes.parquet").open("wb") as stream:
            pq.write_table(pa.table(columns), stream)
        (directory / "graph.json").write_bytes(json_bytes(description))
        if profile:
            (directory / PROFILE).write_bytes(json_bytes(profile))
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
    def profile(self) -> Profile | None:
        """From format 3."""
        return self.record(PROFILE, Profile) if self.has(PROFILE) else None

    @cached_property
    def ids(self) -> pa.Array:
        return pq.read_table(self.file("nodes.parquet"), columns=["id"])["id"].combine_chunks()

    @cached_property
    def keys(self) -> pa.Array:
        return node_keys(self.ids, self.facts.kinds)

    @cached_property
    def labels(self) -> Labels:
        values = self.array("labels")
        return Quantities([], values) if values.dtype.kind == "f" else Labels(self.description.classes, values)

    @property
    def target(self) -> Target:
        scale = self.description.label_scale
        return Target(1 if scale else self.facts.classes, self.facts.multilabel, self.description.positive, scale)

    def labelled_kinds(self) -> list[str] | None:
        rows = kind_rows(self.facts.kinds) if self.facts.kinds else None
        return None if rows is None else [kind for kind in rows if self.labels.present[rows[kind]].any()]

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

    @property
    def unplaced(self) -> np.ndarray | None:
        """Marks the nodes whose degrees and structure a model is not shown, if there are any.

        On its own graph those tell the communities apart, so a new community would pass for the one of its size.
        """
        return None

    def topology(self, view: str = WHOLE) -> Graph:
        return Graph(*map(self.array, _topology_names(view)))

    def content(self) -> GraphContent:
        views = {view: self.topology(view) for view in self.views}
        periods = self.array("periods") if self.is_inductive else None
        return GraphContent(self.ids, views, Cases(self.labels, self.split, periods), kinds=self.facts.kinds)

    def topology_fingerprint(self) -> str:
        return self.manifest.content(*(f"{name}.npy" for view in self.views for name in _topology_names(view)))

    @property
    def features_differ_by_view(self) -> bool:
        return any(name.startswith("train_features") for name in self.manifest.files)

    def features(self, view: str = WHOLE) -> np.ndarray | sparse.csr_array:
        view, shape = view if self.features_differ_by_view else WHOLE, (self.facts.nodes, self.facts.features)
        if not self.is_sparse:
            return self.array(*_in_view(view, "features"))
        return sparse.csr_array(tuple(map(self.array, _in_view(view, *_SPARSE_PARTS))), shape=shape)

    def named_columns(self) -> np.ndarray:
        """The features that come from a table's numbers and categories, and not from a matrix, a text or a spectrum."""
        transforms = self.description.transforms
        is_named = np.arange(self.facts.features) < self.facts.features - self.facts.spectral_features
        for start, stop in ((0, transforms.matrix_width), *(self.description.wide_columns or ())):
            is_named[start:stop] = False
        return np.flatnonzero(is_named & (self.facts.traits.feature_kind != "sparse"))

    def edge_tables(self, view: str = WHOLE, transforms: list[EdgeTransform] | None = None) -> list[EdgeTable]:
        """A model's `transforms` may ask for other summaries of the same columns than the graph's own do."""
        tables = []
        for number, transform in enumerate(transforms or self.description.edges or ()):
            ends, values = (self.array(edge_array_name(number, part)) for part in ("ends", "values"))
            if view != WHOLE:
                known = self.array(edge_array_name(number, "periods")) <= INDUCTIVE_VIEWS.index(view)
                ends, values = ends[:, known], values[:, known]
            tables.append(transform.table(ends, values))
        return tables

    def settle(self, choices: Choices) -> Choices:
        """A later stage's choices, with what ingest fixed. One that says otherwise is refused."""
        made: Values = self.manifest.settings | {"train.inductive": self.is_inductive, "data.task": self.facts.task}
        asked = choices.section("data", "train.inductive")
        free = (*PATH_KEYS, *TABLE_KEYS, "data.normalize")
        self.refuse_other("ingested", made, {key: value for key, value in asked.items() if key not in free})
        rest = {key: value for key, value in choices.values.items() if key not in asked or key == "data.normalize"}
        return Choices(choices.preset, rest).over({key: made.get(key) for key in ("data.normalize", "train.inductive")})
