"""A graph as it has been read: its nodes joined to their columns, and its edges joined to the nodes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa

from jat.tasks.labels import Labels
from jat_pipeline.artifacts.kinds import Kinds, kind_rows, node_keys
from jat_pipeline.artifacts.schema import Dialect, Schema, TableSchema
from jat_pipeline.errors import InputError, listed
from jat_pipeline.ingestion.edge_table import EdgeTable
from jat_pipeline.ingestion.ids import as_stored
from jat_pipeline.ingestion.typed_columns import Times
from jat_pipeline.runtime.arrow import TEXT
from jat_pipeline.runtime.matrices import Matrix
from jat_pipeline.tables.context import Context
from jat_pipeline.tables.table import Column


@dataclass(frozen=True)
class CaseTable:
    """A table of labels with times. Case c is the node `nodes[c]` of its kind."""

    nodes: np.ndarray
    times: list[Column]  # Those that could hold the moments, with a cell for each case.
    labels: Labels | None
    split: np.ndarray | None
    repeats: bool  # Whether any node is a case at several moments.


@dataclass
class NodeSet:
    """The nodes of one kind."""

    ids: pa.Array  # int64 or text.
    context: Context
    dialect: Dialect | None = None
    matrix: Matrix | None = None
    matrix_is_indices: bool = False  # Its width is just the largest index that occurs.
    columns: list[Column] = field(default_factory=list)  # Those that may become features.
    roles: dict[str, str] = field(default_factory=dict)  # What each other column was used as, in words.
    # The column that was found for a setting such as label_column.
    claimed: dict[str, str] = field(default_factory=dict)
    labels: Labels | None = None
    split: np.ndarray | None = None  # int8 indices into `SPLITS`.
    times: Times | None = None  # Each node's own.
    cases: CaseTable | None = None  # If the table of labels has times.

    def schema(self) -> TableSchema:
        key = self.claimed.get("id_column")
        time = self.claimed.get("time_column")
        return TableSchema(dialect=self.dialect, key=key, time=time, columns=self.context.types)


@dataclass(frozen=True)
class LinkTrait:
    """Something that a link says about each labelled node, with the words for refusing it as a copy of the label."""

    codes: np.ndarray
    subject: str
    fix: str
    table: str  # The one that the labelled nodes are linked with.
    is_dated: bool


@dataclass(frozen=True)
class Linkage:
    """What a source of linked tables knows besides its nodes and edges."""

    schemas: dict[str, Callable[[], TableSchema]]  # A table's types are known only once its columns have been read.
    sentences: list[str]
    relatives: dict[str, np.ndarray]  # By kind: for each labelled node, one that it is linked with, or -1.
    traits: list[LinkTrait]
    outcome_events: EdgeTable | None


@dataclass
class Source:
    """The nodes stand kind by kind, in the order of `nodes`. A graph without kinds has the one kind ""."""

    nodes: dict[str, NodeSet]
    edges: list[EdgeTable]
    label_kind: str | None = None  # It is set if one kind alone has labels and side files.
    linkage: Linkage | None = None
    # If the labels are on the first table's edges: its rows, as if they were nodes. A history's have ids below 0.
    labelled_edges: NodeSet | None = None

    @property
    def noun(self) -> str:
        """What messages call a case."""
        return "edge" if self.labelled_edges else "node"

    @property
    def kinds(self) -> Kinds | None:
        return None if "" in self.nodes else {name: len(each.ids) for name, each in self.nodes.items()}

    @property
    def rows(self) -> dict[str, slice]:
        """Where each kind's nodes stand among all."""
        return kind_rows({name: len(each.ids) for name, each in self.nodes.items()})

    @cached_property
    def ids(self) -> pa.Array:
        ids = [each.ids for each in self.nodes.values()]
        if len(ids) == 1:
            return ids[0]
        if all(pa.types.is_integer(each.type) for each in ids):
            return pa.concat_arrays(ids)
        return as_stored(pa.concat_arrays([each.cast(TEXT) for each in ids]), keep_text=True)

    @property
    def keys(self) -> pa.Array:
        return node_keys(self.ids, self.kinds)

    @property
    def claimed(self) -> dict[str, str]:
        """The settings as they were found, by which a model reads a later graph."""
        found = {setting: name for each in self.nodes.values() for setting, name in each.claimed.items()}
        if self.kinds:
            found.pop("id_column", None)
        if self.labelled_edges:
            found |= self.labelled_edges.claimed
        return found | ({"label_kind": self.label_kind} if self.label_kind else {})

    def stacked(self, of: Callable[[NodeSet], np.ndarray | None]) -> np.ndarray | None:
        """An int8 array of each kind's, end to end. A kind that has none gets -1."""
        found = [(of(each), len(each.ids)) for each in self.nodes.values()]
        if all(values is None for values, _ in found):
            return None
        return np.concatenate([np.full(count, -1, np.int8) if values is None else values for values, count in found])

    @cached_property
    def labels(self) -> Labels:
        if "" in self.nodes and self.nodes[""].labels:
            return self.nodes[""].labels
        found = {kind: each.labels for kind, each in self.nodes.items() if each.labels and each.labels.present.any()}
        if not found:
            return Labels.none(len(self.ids))
        if len({(type(labels), labels.multilabel) for labels in found.values()}) > 1:
            raise InputError(
                f"The kinds {listed(found)} have labels of different sorts. Choose one with data.label_kind."
            )
        names = list({str(name): name for labels in found.values() for name in labels.names}.values())
        if len({type(name) for name in names}) > 1:
            names = list(map(str, names))
        found = {kind: labels.renumbered(names) for kind, labels in found.items()}
        first = next(iter(found.values()))
        values = np.full((len(self.ids), *first.values.shape[1:]), first.NO_LABEL, first.values.dtype)
        for kind, labels in found.items():
            values[self.rows[kind]] = labels.values
        return first.like(values)

    def schema(self) -> Schema:
        if self.linkage:
            return Schema(tables={name: make() for name, make in self.linkage.schemas.items()}, is_linked=True)
        tables = {nodes.context.table: nodes.schema() for nodes in self.nodes.values()}
        tables |= {edges.context.table: edges.schema() for edges in self.edges}
        return Schema(tables=tables, ids_are_text=not (self.kinds or pa.types.is_integer(self.ids.type)))
