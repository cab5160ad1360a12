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
from jat.tasks.splits import SPLITS
from jat.tasks.task import Target
from jat_pipeline.artifacts.artifact import Artifact
from jat_pipeline.artifacts.cases import CASES, Cases
from jat_pipeline.artifacts.edges import EdgeArrays, EdgeTransform, edge_array_name
from jat_pipeline.artifacts.graph_records import (
    INDUCTIVE_VIEWS,
    TOPOLOGY,
    WHOLE,
    GraphDescription,
    GraphFacts,
    GraphManifest,
    view_files,
)
from jat_pipeline.artifacts.kinds import Kinds, kind_columns, kind_rows, node_keys
from jat_pipeline.artifacts.profile import PROFILE, Profile
from jat_pipeline.runtime.arrow import TEXT, as_lists
from jat_pipeline.runtime.memory import in_blocks
from jat_pipeline.settings.choices import Choices
from jat_pipeline.settings.schema import PATH_KEYS, TABLE_KEYS, Values
from jat_pipeline.storage.encoding import save_rows, save_table
from jat_pipeline.storage.folder import checksum_file
from jat_pipeline.storage.records import Checksum, json_bytes

_SPARSE_PARTS = ("features_values", "features_indices", "features_indptr")


def label_column(labels: Labels) -> pa.Array | pa.ChunkedArray:
    """Returns the labels under the user's own names."""
    if isinstance(labels, Quantities):
        return pa.array(labels.values, from_pandas=True)
    names = pa.array(labels.names, None if labels.names else pa.string())
    if not labels.multilabel:
        return names.take(pa.array(labels.values, mask=~labels.present))
    return as_lists(names.take(labels.pairs()[1]), (labels.values == 1).sum(1), ~labels.present)


def split_column(split: np.ndarray) -> pa.Array:
    return label_column(Labels(list(SPLITS), split))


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

    @property
    def training_topology(self) -> Graph:
        """The graph that training sees, which is the whole one unless training is inductive."""
        return self.views.get("train", self.views[WHOLE])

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
        profile: Profile,
    ) -> dict[str, Checksum]:
        """`features` are the whole graph's, and those of each view in which they differ. Dense ones come in blocks."""
        for leftover in directory.glob("[!_]*"):
            leftover.unlink()
        arrays = {"spectral.npy": self.spectral, "scaling.npy": scaling}
        for view, graph in self.views.items():
            arrays |= zip(view_files(view, *TOPOLOGY), (graph.indptr, graph.indices), strict=True)
        for number, table in enumerate(self.edges):
            arrays |= {f"{edge_array_name(number, part)}.npy": array for part, array in vars(table).items()}
        for view, matrix in features:
            if isinstance(matrix, sparse.csr_array):
                parts = matrix.data, matrix.indices, matrix.indptr
                arrays |= zip(view_files(view, *_SPARSE_PARTS), parts, strict=True)
            else:
                (name,) = view_files(view, "features")
                save_rows(directory / name, (len(self.ids), scaling.shape[1]), np.float32, matrix)
        for name, array in arrays.items():
            if array is not None:
                save_rows(directory / name, array.shape, array.dtype, in_blocks(array.reshape(-1)))
        save_table(directory / CASES, self.cases.table())
        columns = {"index": np.arange(len(self.ids)), "id": self.ids} | kind_columns(self.kinds)
        columns |= {"label": label_column(self.cases.labels), "split": split_column(self.cases.split)}
        with (directory / "nodes.parquet").open("wb") as stream:
            pq.write_table(pa.table(columns), stream)
        (directory / "graph.json").write_bytes(json_bytes(description))
        (directory / PROFILE).write_bytes(json_bytes(profile))
        return {path.name: checksum_file(path) for path in directory.glob("[!_]*")}


class StoredGraph(Artifact[GraphManifest]):
    manifest_type = GraphManifest

    @property
    def facts(self) -> GraphFacts:
        return self.manifest.facts

    @property
    def is_inductive(self) -> bool:
        return self.has(view_files(INDUCTIVE_VIEWS[0], *TOPOLOGY)[0])  # The manifest says so, without a download.

    @property
    def is_sparse(self) -> bool:
        return not self.has("features.npy")

    @property
    def views(self) -> tuple[str, ...]:
        return (WHOLE, *INDUCTIVE_VIEWS) if self.is_inductive else (WHOLE,)

    @property
    def training_views(self) -> tuple[str, str]:
        """The names of the views that training and validation may see."""
        return INDUCTIVE_VIEWS if self.is_inductive else (WHOLE, WHOLE)

    @cached_property
    def description(self) -> GraphDescription:
        return GraphDescription.model_validate(self.load("graph.json"))

    @property
    def profile(self) -> Profile:
        return Profile.model_validate(self.load(PROFILE))

    @cached_property
    def ids(self) -> pa.Array:
        return pq.read_table(self.file("nodes.parquet"), columns=["id"])["id"].combine_chunks()

    @cached_property
    def keys(self) -> pa.Array:
        return node_keys(self.ids, self.facts.kinds)

    @cached_property
    def cases(self) -> Cases:
        return Cases.from_table(self.load(CASES), self.description.classes)

    @property
    def labels(self) -> Labels:
        return self.cases.labels

    @property
    def split(self) -> np.ndarray:
        return self.cases.split

    def labelled(self, split: str) -> np.ndarray:
        return self.cases.labelled(split)

    def visible(self) -> np.ndarray:
        """Returns the nodes that training may see."""
        return np.flatnonzero(self.cases.seen)

    @property
    def target(self) -> Target:
        scale = self.description.label_scale
        return Target(1 if scale else self.facts.classes, self.facts.multilabel, self.description.positive, scale)

    @property
    def kind_rows(self) -> dict[str, slice]:
        """Each kind's nodes. A graph without kinds has the one kind ""."""
        return kind_rows(self.facts.kinds or {"": self.facts.nodes})

    def labelled_kinds(self) -> list[str] | None:
        if not self.facts.kinds:
            return None
        return [kind for kind, rows in self.kind_rows.items() if self.labels.present[rows].any()]

    def topology(self, view: str = WHOLE) -> Graph:
        return Graph(*map(self.load, view_files(view, *TOPOLOGY)))

    def content(self) -> GraphContent:
        views = {view: self.topology(view) for view in self.views}
        return GraphContent(self.ids, views, self.cases, kinds=self.facts.kinds)

    @property
    def features_differ_by_view(self) -> bool:
        return any(name.startswith("train_features") for name in self.manifest.files)

    def features(self, view: str = WHOLE) -> np.ndarray | sparse.csr_array:
        if not self.features_differ_by_view:
            view = WHOLE
        if not self.is_sparse:
            return self.load(*view_files(view, "features"))
        parts = tuple(map(self.load, view_files(view, *_SPARSE_PARTS)))
        return sparse.csr_array(parts, shape=(self.facts.nodes, self.facts.features))

    def given_columns(self) -> np.ndarray:
        """Marks the features that come from the source. The others are eigenvectors."""
        return np.arange(self.facts.features) < self.facts.features - self.facts.spectral_features

    def narrow_columns(self) -> np.ndarray:
        """Marks the given features that are no part of a text or another wide column."""
        is_narrow = self.given_columns()
        for start, stop in self.description.wide_columns or ():
            is_narrow[start:stop] = False
        return is_narrow

    def named_columns(self) -> np.ndarray:
        """Returns the features that come from a table's numbers and categories, and not from a matrix or a text."""
        is_named = self.narrow_columns() & (self.facts.traits.feature_kind != "sparse")
        is_named[: self.description.transforms.matrix_width] = False
        return np.flatnonzero(is_named)

    def edge_tables(self, view: str = WHOLE, transforms: list[EdgeTransform] | None = None) -> list[EdgeTable]:
        """A model's `transforms` may ask for other summaries of the same columns than the graph's own do."""
        tables = []
        for number, transform in enumerate(transforms or self.description.edges or ()):
            ends, values = (self.array(edge_array_name(number, part)) for part in ("ends", "values"))
            if view == WHOLE:
                tables.append(transform.table(ends, values, self.description.as_of.get(transform.name)))
            else:
                known = self.array(edge_array_name(number, "periods")) <= INDUCTIVE_VIEWS.index(view)
                tables.append(transform.table(ends[:, known], values[:, known]))
        return tables

    def settle(self, choices: Choices) -> Choices:
        """Adds what ingest fixed to a later stage's choices. A choice that says otherwise is refused."""
        made: Values = self.manifest.settings | {"train.inductive": self.is_inductive, "data.task": self.facts.task}
        asked = choices.section("data", "train.inductive")
        free = (*PATH_KEYS, *TABLE_KEYS, "data.normalize")
        self.refuse_other("ingested", made, {key: value for key, value in asked.items() if key not in free})
        rest = {key: value for key, value in choices.values.items() if key not in asked or key == "data.normalize"}
        return Choices(choices.preset, rest).over({key: made.get(key) for key in ("data.normalize", "train.inductive")})
