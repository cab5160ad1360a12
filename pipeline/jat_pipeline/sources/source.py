"""A graph as read, before any transform."""

from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from scipy import sparse

from jat.tasks.labels import Labels
from jat_pipeline.artifacts.kinds import Kinds, node_keys
from jat_pipeline.settings.schema import Data
from jat_pipeline.settings.tables import EdgeSettings
from jat_pipeline.tables.table import Column

Matrix: TypeAlias = np.ndarray | sparse.csr_array


@dataclass
class EdgeRows:
    """One table's part of a source's edges."""

    settings: EdgeSettings
    rows: slice
    columns: list[Column] = field(default_factory=list)
    ends: tuple[str, str] | None = None  # Their columns, if those have names.
    unread: list[str] = field(default_factory=list)  # The table's other columns.
    time_column: str | None = None  # The one that a split by time goes by.


@dataclass
class Source:
    ids: pa.Array  # int64 or text
    first: np.ndarray  # The edges' ends, as places in `ids`.
    second: np.ndarray
    matrix: Matrix | None = None
    matrix_is_indices: bool = False  # Its width is just the largest index seen.
    columns: list[Column] = field(default_factory=list)  # Those that may become features.
    roles: dict[str, str] = field(default_factory=dict)  # What each other column was used as.
    labels: Labels | None = None
    split: np.ndarray | None = None  # int8 places in SPLITS
    periods: np.ndarray | None = None  # The same, by time, for nodes with or without a label. -1 is not yet known.
    edge_tables: list[EdgeRows] | None = None  # None is one without columns. An empty list is a bare adjacency.
    by_kind: dict[str, "Source"] = field(default_factory=dict)  # The nodes in order; these hold the features.

    def listed_edges(self, data: Data) -> list[EdgeRows]:
        bare = EdgeRows(EdgeSettings("", None, data), slice(None))
        return [bare] if self.edge_tables is None else self.edge_tables

    @property
    def kinds(self) -> Kinds | None:
        return {name: len(part.ids) for name, part in self.by_kind.items()} or None

    @property
    def keys(self) -> pa.Array:
        return node_keys(self.ids, self.kinds)
