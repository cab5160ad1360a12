"""A graph as read, before any transform."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pyarrow as pa
from scipy import sparse

from jat_pipeline.settings.schema import Data

if TYPE_CHECKING:
    from jat_pipeline.tables.table import Column

SPLITS = ("train", "valid", "test")
NO_SPLIT = -1

Matrix: TypeAlias = np.ndarray | sparse.csr_array


@dataclass
class Labels:
    """`values` are places in `names` [N], or 0/1 [N, K] for several labels a node; -1 is no label."""

    names: list[Any]
    values: np.ndarray

    @property
    def present(self) -> np.ndarray:
        return (self.values if self.values.ndim == 1 else self.values[:, 0]) >= 0


@dataclass
class Source:
    ids: pa.Array  # int64 or text
    first: np.ndarray  # The edges' ends, as places in `ids`.
    second: np.ndarray
    matrix: Matrix | None = None
    matrix_is_indices: bool = False  # Its width is just the largest index seen.
    columns: list["Column"] = field(default_factory=list)  # Those that may become features.
    roles: dict[str, str] = field(default_factory=dict)  # What each other column was used as.
    labels: Labels | None = None
    split: np.ndarray | None = None  # int8 places in SPLITS
    periods: np.ndarray | None = None  # The same, by time, for nodes with or without a label.
    edge_periods: np.ndarray | None = None


@dataclass
class Reading:
    """The settings for one read, and what it has to tell the user.

    `optional` names the column settings that came from a model, whose columns a new graph may lack.
    """

    data: Data
    optional: frozenset[str] = frozenset()
    notes: list[str] = field(default_factory=list)
    used_columns: dict[str, str] = field(default_factory=dict)  # By setting, as found.

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
