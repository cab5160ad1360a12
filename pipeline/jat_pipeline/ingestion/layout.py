"""What the ways of turning a source's nodes into a graph's rows have in common."""

from abc import ABC, abstractmethod
from pathlib import Path

import numpy as np

from jat.graph.csr import Graph
from jat.tasks.labels import Labels
from jat.tasks.splits import SPLITS
from jat_pipeline.artifacts.cases import Cases
from jat_pipeline.artifacts.edges import EdgeArrays, EdgeTransform
from jat_pipeline.artifacts.graph_records import LinkRules, SplitOrigin
from jat_pipeline.artifacts.snapshots import Snapshot, Timeline
from jat_pipeline.encoders.encoder import Cells, Encoder, Moment
from jat_pipeline.encoders.profiles import Profiles
from jat_pipeline.ingestion.edge_transforms import PreparedTable
from jat_pipeline.ingestion.features import Features
from jat_pipeline.runtime.matrices import Matrix
from jat_pipeline.storage.records import Checksum


class Layout(ABC):
    """Making one reads the source's edges, splits its cases, and says which nodes are in which snapshot."""

    cases: Cases
    snapshots: list[Snapshot]
    split_origin: SplitOrigin
    protocol: str  # In words.
    whole: Graph  # Between the nodes, with the edges of all times.
    whole_graphs: list[Graph]  # Each snapshot's, if every snapshot has all the nodes. Otherwise it is empty.
    training_edges: int
    tables: list[PreparedTable]
    edges: list[EdgeTransform]  # How the stored edges are read.
    edge_arrays: list[EdgeArrays]  # Those of them that are known before the snapshots are built.
    timeline: Timeline | None = None
    about_time: list[str] | None = None
    links: LinkRules | None = None

    def split_sizes(self) -> dict[str, int]:
        return {name: len(self.cases.labelled(name)) for name in SPLITS}

    @abstractmethod
    def training_labels(self) -> tuple[Labels, np.ndarray]:
        """Returns a label for each node, and the nodes whose labels a check for leaks may look at."""

    @abstractmethod
    def training_moment(self, kind: slice) -> Moment | None:
        """What training may know of these nodes. It is None if training may know everything."""

    @abstractmethod
    def encoded_by_row(self, kind: slice, encoder: Encoder, cells: Cells) -> Matrix:
        """Encodes a column of these nodes as it stood for each row. The rows of other nodes are zero."""

    @abstractmethod
    def edge_profiles(self) -> Profiles:
        """What drift in the edges' columns is measured on."""

    def add_histories(self, features: Features) -> None:  # noqa: B027
        """Only cases with moments have any."""

    def save_files(self, directory: Path) -> dict[str, Checksum]:
        """Writes any further files, such as the events from which tasks build the snapshots."""
        return {}
