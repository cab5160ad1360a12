"""What every encoder is."""

from abc import abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat.tasks.leaks import LeakCheck
from jat_pipeline.artifacts.graph_records import ColumnTransform
from jat_pipeline.encoders.profiles import Profiles
from jat_pipeline.encoders.titles import Title
from jat_pipeline.errors import InputError
from jat_pipeline.runtime.matrices import Matrix
from jat_pipeline.sources.joining.ids import is_named_like_id
from jat_pipeline.tables.cells import as_list_cells, plain
from jat_pipeline.tables.table import Column

ENOUGH_ROWS = 20  # With fewer, all values differ and any column separates the classes by chance.


@dataclass(frozen=True)
class Moment:
    """The end of a period."""

    seen: np.ndarray  # Marks the nodes that there were by then.
    cutoff: float | None  # In seconds since 1970, if the split is by dates.


@dataclass(frozen=True)
class Cells:
    """A column, and what the settings say about it."""

    column: Column
    decimal: str | None = None
    categorical: bool = False
    text: bool | None = None
    text_model: str | None = None
    moment: Moment | None = None  # None is the present.
    parsed: dict[str, np.ndarray] = field(default_factory=dict, init=False)  # By the kind of encoder that did it.

    @cached_property
    def lists(self) -> pa.Array | None:
        return as_list_cells(self.column.values, self.column.at)

    @property
    def holds_flat_lists(self) -> bool:
        return self.lists is not None and not pa.types.is_nested(self.lists.type.value_type)

    @property
    def holds_scalars(self) -> bool:
        kind = self.column.values.type
        opaque = "binary" in str(kind) or isinstance(kind, pa.BaseExtensionType)
        return self.lists is None and not pa.types.is_nested(kind) and not opaque

    @property
    def is_empty(self) -> bool:
        return self.column.values.null_count == len(self.column.values)

    def items(self) -> tuple[pa.Array, np.ndarray]:
        """Every list's items, and the row that each stands in."""
        if self.lists is None:
            raise InputError(f"{self.column.at(0)} must hold lists, as it did in training.")
        return plain(self.lists.flatten()), pc.list_parent_indices(self.lists).to_numpy()


class Encoder(ColumnTransform):
    """Its fields are what was fitted. They are saved with the model as JSON, and applied to any later table."""

    KIND: ClassVar[str]
    MARKS_PRESENCE: ClassVar[bool] = False  # Many such columns are a bag of words.
    IS_WIDE: ClassVar[bool] = False  # Its many columns are one scaled whole, and get no bins.
    DEPENDS_ON_MOMENT: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def recognizes(cls, cells: Cells) -> bool: ...

    @classmethod
    def objection(cls, cells: Cells, seen: np.ndarray) -> str | None:
        """Why the column should be left out, whatever the labels are."""
        return None

    @classmethod
    @abstractmethod
    def fit(cls, cells: Cells, seen: np.ndarray) -> Self:
        """Only the rows marked `seen` shape the transform."""

    @abstractmethod
    def transform(self, cells: Cells) -> tuple[Matrix, str]:
        """(float32 [N, width], a description of what was done)."""

    def copies_labels(self, cells: Cells, check: LeakCheck) -> bool:
        """Whether any of the encoded columns gives the training labels away."""
        rows = self.transform(cells)[0][check.nodes]
        if isinstance(rows, np.ndarray):
            return any(map(check.copied_by_numbers, rows.T))
        return bool(check.copying_marks(rows))

    def titles(self) -> list[Title]:
        """One for each column that `transform` gives."""
        return [Title.of_number(self.column)]

    def profiles(self, title: str, cells: Cells, transformed: Matrix) -> Profiles:
        """What drift is measured on. Without any, it is not measured."""
        return {}


def common_objection(name: str, filled: pa.Array, rows: int) -> str | None:
    """For a column of single values, from those of its `rows` cells that are not empty."""
    distinct = len(pc.unique(filled))
    if not distinct or (distinct == 1 and len(filled) == rows):
        return "constant" if distinct else "empty"
    return "looks like an id" if is_named_like_id(name) and distinct > 0.9 * len(filled) else None
