"""The JSON of `graph/`: its manifest and `graph.json`."""

from typing import Literal

from pydantic import ConfigDict, Field

from jat.tasks.labels import ClassName
from jat.tasks.task import LabelScale
from jat_pipeline.artifacts import upgrade
from jat_pipeline.artifacts.edges import EdgeTableFacts, EdgeTransform
from jat_pipeline.artifacts.kinds import Kinds
from jat_pipeline.artifacts.schema import Schema
from jat_pipeline.artifacts.snapshots import HistoryTransform, Snapshot, Timeline
from jat_pipeline.settings.links import LINKS
from jat_pipeline.settings.presets import GraphTraits
from jat_pipeline.settings.schema import Values
from jat_pipeline.storage.manifest import Manifest
from jat_pipeline.storage.records import Record

SplitOrigin = Literal["time", "source", "random", "model", "none"]
TOPOLOGY = ("indptr.npy", "indices.npy")


class GraphSummary(Record):
    """How a source was understood, as a dry run shows it."""

    nodes: int
    edges: int
    self_loops_dropped: int
    duplicates_dropped: int
    isolated_nodes: int
    largest_degree: int
    classes: int
    labelled_nodes: int
    split: dict[str, int]
    protocol: str  # In words.
    split_origin: SplitOrigin
    columns: dict[str, str]  # What was done with each, in words.
    features: int
    spectral_features: int
    multilabel: bool
    positive_label: ClassName | None
    task: str
    task_reason: str | None = None  # If a rule chose it.
    kinds: Kinds | None = None
    about_tables: list[str] | None = None  # The keys, links and times of linked tables, in words.
    edge_tables: list[EdgeTableFacts] | None = None
    period_edges: dict[str, int] | None = None  # The pairs that each period sees, when training is inductive.
    cases: int | None = None  # If they have moments. `labelled_nodes` and `split` then count cases too.
    about_time: list[str] | None = None  # How the cases and their moments were found, in words.
    noun: str = "node"  # What messages call a case. It is "edge" if the labels are on the edges.

    @property
    def unlabelled(self) -> int:
        if self.task == LINKS:
            return 0
        return (self.nodes if self.cases is None else self.cases) - self.labelled_nodes


class GraphFacts(GraphSummary):
    traits: GraphTraits
    snapshots: list[Snapshot]
    ids_fingerprint: str
    from_python: bool = False  # Some input was a Python object, so no command can name it.

    @property
    def rows(self) -> int:
        """Each node has a row in each snapshot that it is part of."""
        return self.snapshots[-1].stop


class GraphManifest(Manifest):
    STAGE = "graph"
    COMMAND = "ingest"
    VERSION = 4
    upgraded = staticmethod(upgrade.manifest)
    facts: GraphFacts

    def topology(self) -> str:
        """Returns a fingerprint of the adjacency of every snapshot."""
        return self.content(*TOPOLOGY, *upgrade.TOPOLOGY_OF_VIEWS)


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
    of_edges: list[ColumnTransform] | None = None  # The own columns of cases that are edges follow the nodes'.
    histories: HistoryTransform | None = None  # These features come last.

    def uses(self, encoder_kind: str) -> bool:
        """Tells whether any column, of any kind of node or of the edges, has this encoder."""
        own = any(column.kind == encoder_kind for column in [*self.columns, *(self.of_edges or ())])
        return own or any(each.uses(encoder_kind) for each in (self.kinds or {}).values())


class Spectrum(Record):
    values: list[float]
    regularizer: float
    scale: float


class LinkTimes(Record):
    """They are seconds since 1970 if `dated`, and else in the user's own unit."""

    dated: bool
    horizon: float
    ends: list[float]  # The last moment of each period.


class LinkRules(Record):
    """What holds for the links that are recommended. `jat.links.known.Known` explains the two flags."""

    table: int  # The links' index among the edge tables.
    repeats: bool
    reciprocates: bool
    times: LinkTimes | None
    holds_out: bool


class GraphDescription(Record):
    """`graph.json`."""

    classes: list[ClassName]
    positive: int | None
    transforms: Transforms
    spectral: Spectrum | None
    norm_width: int  # The columns that a row norm covers.
    carried_settings: Values  # For reading a later graph.
    source_schema: Schema = Schema()
    as_of: dict[str, dict[str, float]] = Field(default_factory=dict)  # `data.as_of`, by edge table and time column.
    label_scale: LabelScale | None = None  # For regression.
    edges: list[EdgeTransform] | None = None
    wide_columns: list[tuple[int, int]] | None = None  # Ranges of features that get no bins.
    timeline: Timeline | None = None
    links: LinkRules | None = None
