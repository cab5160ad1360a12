"""A graph as read, before any transform."""

from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from scipy import sparse

from jat.tasks.labels import Labels
from jat_pipeline.tables.table import Column

Matrix: TypeAlias = np.ndarray | sparse.csr_array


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
    periods: np.ndarray | None = None  # The same, by time, for nodes with or without a label.
    edge_periods: np.ndarray | None = None
