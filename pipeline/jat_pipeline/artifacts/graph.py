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
from jat_pipeline.artifacts.cases import CASES, Cases
from jat_pipeline.artifacts.edges import EdgeArrays, EdgeTransform, edge_array_name
from jat_pipeline.artifacts.graph_records import TOPOLOGY, GraphDescription, GraphFacts, GraphManifest
from jat_pipeline.artifacts.kinds import Kinds, kind_columns, kind_rows, node_keys
from jat_pipeline.artifacts.profile import PROFILE, Profile
from jat_pipeline.artifacts.snapshots import Snapshot, Timeline
from jat_pipeline.runtime.arrow import TEXT, as_lists
from jat_pipeline.runtime.memory import in_blocks
from jat_pipeline.settings.choices import Choices
from jat_pipeline.settings.schema import PATH_KEYS, TABLE_KEYS, Values
from jat_pipeline.storage.encoding import save_rows, save_table
from jat_pipeline.storage.folder import checksum_file
from jat_pipeline.storage.records import Checksum, json_bytes

CARRIED_IDS = "edge_ids.parquet"
_SPARSE_PARTS = ("features_values.npy", "features_indices.npy", "features_indptr.npy")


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
    cases: Cases
    topology: Graph | None = None  # With moments, tasks make it and the edges later.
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
        features: sparse.csr_array | Iterable[np.ndarray],
        scaling: np.ndarray,
        profile: Profile,
    ) -> dict[str, Checksum]:
        """Dense `features` come in blocks of rows."""
        for leftover in directory.glob("[!_]*"):
            leftover.unlink()
        arrays = {"spectral.npy": self.spectral, "scaling.npy": scaling}
        if self.topology is not None:
            arrays |= zip(TOPOLOGY, (self.topology.indptr, self.topology.indices), strict=True)
        for number, table in enumerate(self.edges):
            arrays |= {f"{edge_array_name(number, part)}.npy": array for part, array in vars(table).items()}
        if isinstance(features, sparse.csr_array):
            arrays |= zip(_SPARSE_PARTS, (features.data, features.indices, features.indptr), strict=True)
        else:
            save_rows(directory / "features.npy", (len(self.cases.split), scaling.shape[1]), np.float32, features)
        for name, array in arrays.items():
            if array is not None:
                save_rows(directory / name, array.shape, array.dtype, in_blocks(array.reshape(-1)))
        save_table(directory / CASES, self.cases.table())
        columns = {"index": np.arange(len(self.ids)), "id": self.ids} | kind_columns(self.kinds)
        if self.cases.moments is None:
            last = slice(-len(self.ids), None)
            columns |= {
                "label": label_column(self.cases.labels.of(last)),
                "split": split_column(self.cases.split[last]),
            }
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
    def has_moments(self) -> bool:
        return self.facts.traits.has_moments

    @property
    def is_inductive(self) -> bool:
        return self.has_moments or len(self.facts.snapshots) > 1

    @property
    def is_sparse(self) -> bool:
        return not self.has("features.npy")

    @property
    def timeline(self) -> Timeline | None:
        return self.description.timeline

    @property
    def latest(self) -> Snapshot:
        """Unless the cases have moments, it is the whole graph, with its nodes in order."""
        return self.facts.snapshots[-1]

    @property
    def training_rows(self) -> int:
        """The snapshots that training may see come first, and have so many rows."""
        return max((each.stop for each in self.facts.snapshots if each.period == TRAIN), default=0)

    def snapshot_of(self, rows: np.ndarray) -> np.ndarray:
        """Returns each row's index in `facts.snapshots`."""
        return np.searchsorted([each.stop for each in self.facts.snapshots], rows, "right")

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

    def node_columns(self, rows: np.ndarray) -> dict[str, pa.Array]:
        """Returns the `id` and any `kind` of these rows' nodes."""
        nodes = self.cases.node_of(rows)
        return {"id": self.ids.take(nodes)} | kind_columns(self.facts.kinds, nodes)

    def case_columns(self, rows: np.ndarray) -> dict[str, pa.Array]:
        """Returns the columns that tell which cases these rows are, with any `time` last."""
        cases = self.cases
        if cases.targets is None or cases.file_rows is None:
            columns = self.node_columns(rows)
        else:
            columns = {"row": pa.array(cases.file_rows[rows])}
            columns |= {name: ids.take(columns["row"]) for name, ids in self.carried_ids.items()}
            columns["source"] = self.ids.take(cases.node_of(rows))
            columns["target"] = self.ids.take(cases.targets[rows])
        if self.timeline and self.timeline.dates_cases and cases.moments is not None:
            columns["time"] = self.timeline.column(cases.moments[rows])
        return columns

    @cached_property
    def carried_ids(self) -> dict[str, pa.Array]:
        """The user's own ids of the edges that are cases, with a cell for each row of the file."""
        table = self.load(CARRIED_IDS) if self.has(CARRIED_IDS) else pa.table({})
        return {name: table[name].combine_chunks() for name in table.column_names}

    def case_degrees(self, rows: np.ndarray) -> np.ndarray:
        """Returns each case's number of neighbours. An edge has that of the end which has fewer."""
        topology = self.topology()
        degrees = topology.degrees()
        if self.cases.targets is None:
            return degrees[rows]
        first, last = topology.indices[[topology.indptr[rows], topology.indptr[rows + 1] - 1]]
        return np.minimum(degrees[first], degrees[last])

    @property
    def labels(self) -> Labels:
        return self.cases.labels

    @property
    def split(self) -> np.ndarray:
        return self.cases.split

    def labelled(self, split: str) -> np.ndarray:
        return self.cases.labelled(split)

    def visible(self) -> np.ndarray:
        """Returns the rows that training may see."""
        return np.flatnonzero(self.cases.seen)

    @property
    def target(self) -> Target:
        scale = self.description.label_scale
        return Target(1 if scale else self.facts.classes, self.facts.multilabel, self.description.positive, scale)

    @property
    def kind_rows(self) -> dict[str, slice]:
        """Each kind's nodes. A graph without kinds has the one kind ""."""
        return kind_rows(self.facts.kinds or {"": self.facts.nodes})

    def scored_by_kind(self) -> dict[str, np.ndarray]:
        """Each kind's rows that are cases."""
        rows = self.cases.scored_rows
        nodes = self.cases.node_of(rows)
        return {kind: rows[(nodes >= own.start) & (nodes < own.stop)] for kind, own in self.kind_rows.items()}

    def labelled_kinds(self) -> list[str] | None:
        if not self.facts.kinds:
            return None
        return [kind for kind, rows in self.scored_by_kind().items() if self.labels.present[rows].any()]

    def topology(self, snapshot: Snapshot | None = None) -> Graph:
        """The graph of all rows, or of one snapshot with its rows numbered from 0."""
        one_way = self.cases.one_way if self.has_moments else None
        indptr, indices = map(self.load, TOPOLOGY)
        graph = Graph(indptr, indices, one_way)
        return graph if snapshot is None else graph.part(snapshot.start, snapshot.stop)

    def features(self) -> np.ndarray | sparse.csr_array:
        if not self.is_sparse:
            return self.array("features")
        return sparse.csr_array(tuple(map(self.load, _SPARSE_PARTS)), shape=(self.facts.rows, self.facts.features))

    def history_columns(self, of_labels: bool = False) -> np.ndarray:
        """Returns the features that are histories, or just those of known labels."""
        histories = self.description.transforms.histories
        columns = enumerate(histories.columns, self.facts.features - len(histories.columns)) if histories else ()
        return np.array([index for index, column in columns if column.reads_labels or not of_labels], int)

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
        is_named = self.narrow_columns()
        matrix_width = self.description.transforms.matrix_width
        is_named[:matrix_width] = False
        # With several kinds of node, each kind's sparse matrix lies among the columns, so none counts as named.
        if self.facts.traits.feature_kind == "sparse" and not matrix_width:
            is_named[:] = False
        return np.flatnonzero(is_named)

    def edge_tables(self, transforms: list[EdgeTransform] | None = None) -> list[EdgeTable]:
        """A model's `transforms` may ask for other summaries of the same columns than the graph's own do."""
        tables = []
        for number, transform in enumerate(transforms or self.description.edges or ()):
            ends, values = (self.array(edge_array_name(number, part)) for part in ("ends", "values"))
            table = transform.table(ends, values, self.description.as_of.get(transform.name))
            if self.has(f"{edge_array_name(number, 'periods')}.npy"):  # Its edges are stored once for all snapshots.
                periods = self.array(edge_array_name(number, "periods"))
                known = [periods <= snapshot.period for snapshot in self.facts.snapshots[:-1]]
                earlier = [transform.table(ends[:, each], values[:, each]) for each in known]
                table = transform.stacked_table([*earlier, table], [each.start for each in self.facts.snapshots])
            tables.append(table)
        return tables

    def settle(self, choices: Choices) -> Choices:
        """Adds what ingest fixed to a later stage's choices. A choice that says otherwise is refused."""
        made: Values = self.manifest.settings | {"train.inductive": self.is_inductive, "data.task": self.facts.task}
        asked = choices.section("data", "train.inductive")
        free = (*PATH_KEYS, *TABLE_KEYS, "data.normalize")
        self.refuse_other("ingested", made, {key: value for key, value in asked.items() if key not in free})
        rest = {key: value for key, value in choices.values.items() if key not in asked or key == "data.normalize"}
        return Choices(choices.preset, rest).over({key: made.get(key) for key in ("data.normalize", "train.inductive")})
