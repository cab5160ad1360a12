"""The JSON of `graph/`: its manifest and `graph.json`."""

from typing import Literal

from pydantic import ConfigDict

from jat.tasks.labels import ClassName
from jat.tasks.task import LabelScale
from jat_pipeline.artifacts.edges import EdgeTableFacts, EdgeTransform
from jat_pipeline.artifacts.kinds import Kinds
from jat_pipeline.artifacts.schema import Schema
from jat_pipeline.settings.presets import GraphTraits
from jat_pipeline.settings.schema import Values
from jat_pipeline.storage.manifest import Manifest, facts_were_added
from jat_pipeline.storage.records import Record

SplitOrigin = Literal["time", "source", "random", "model", "none"]


class _Counts(Record):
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


class GraphSummary(_Counts):
    """These are from format 2."""

    split_origin: SplitOrigin = "source"
    task: str = "classification"
    task_reason: str | None = None  # If a rule chose it.
    kinds: Kinds | None = None
    edge_tables: list[EdgeTableFacts] | None = None
    period_edges: dict[str, int] | None = None  # The pairs that each period sees, when training is inductive.


class _Bookkeeping(_Counts):
    traits: GraphTraits
    ids_fingerprint: str


class GraphFacts(GraphSummary, _Bookkeeping):
    """Its keys keep the order in which they were added to the format."""


class GraphManifest(Manifest):
    STAGE, COMMAND = "graph", "ingest"
    MIGRATIONS = (facts_were_added,) * 3
    facts: GraphFacts


class ColumnTransform(Record):
    """The encoder of this `kind` gives the further fields their meaning."""

    model_config = ConfigDict(extra="allow")
    column: str
    kind: str


class Transforms(Record):
    matrix_width: int
    columns: list[ColumnTransform]
    kinds: "dict[str, Transforms] | None" = None  # Each kind's own, in place of those two.
    links: list[str] | None = None  # With kinds: the nodes, by key, that have a column each.
    matrix_scaling: list[list[float]] | None = None  # Of one kind's dense matrix: shifts and scales.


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
    source_schema: Schema = Schema()
    as_of: float | None = None  # The present that `data.as_of` gave, from which the edges' ages count.
    # From format 2, where they apply.
    label_scale: LabelScale | None = None
    edges: list[EdgeTransform] | None = None
    wide_columns: list[tuple[int, int]] | None = None  # Ranges of features that get no bins.
