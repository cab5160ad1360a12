"""Columns that come to numbers. An empty cell is filled, and marked in a further column if training had any."""

from abc import abstractmethod
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat.tasks.leaks import LeakCheck
from jat.training.scaling import robust_scaling
from jat_pipeline.artifacts.profile import ColumnProfile
from jat_pipeline.encoders.encoder import ENOUGH_ROWS, Cells, Encoder, common_objection
from jat_pipeline.encoders.profiles import Profiles, of_matrix
from jat_pipeline.encoders.titles import Title
from jat_pipeline.errors import InputError
from jat_pipeline.runtime.matrices import Matrix
from jat_pipeline.sources.joining.ids import is_named_like_id
from jat_pipeline.tables.cells import all_match, as_booleans, fold, is_text, matches
from jat_pipeline.tables.numbers import as_numbers
from jat_pipeline.tables.table import Column
from jat_pipeline.tables.times import as_seconds

_CLIP = 10.0
_WIDEST_CHECKED = 64  # A longer vector is an embedding, of which no one number is a label.


class _Numeric(Encoder):
    marks_empty: bool

    @classmethod
    @abstractmethod
    def parse(cls, cells: Cells) -> np.ndarray:
        """[N] or [N, width], NaN where empty."""

    @classmethod
    def numbers(cls, cells: Cells) -> np.ndarray:
        """[N, width], all finite or NaN."""
        if cls.KIND not in cells.parsed:
            count = len(cells.column.values)
            numbers = np.full((count, 1), np.nan) if cells.is_empty else cls.parse(cells).reshape(count, -1)
            cells.column.refuse(np.isinf(numbers).any(1), "is infinite. Replace the value, or empty the cell.")
            cells.parsed[cls.KIND] = numbers
        return cells.parsed[cls.KIND]

    @classmethod
    def filled(cls, cells: Cells, seen: np.ndarray) -> pa.Array:
        return pa.array(cls.numbers(cells)[seen, 0], from_pandas=True).drop_null()

    @classmethod
    def objection(cls, cells: Cells, seen: np.ndarray) -> str | None:
        return common_objection(cells.column.name, cls.filled(cells, seen), seen.sum())

    def copies_labels(self, cells: Cells, check: LeakCheck) -> bool:
        """The encoding keeps the numbers' order and fills their blanks, so the numbers themselves tell as much."""
        numbers = self.numbers(cells)
        return numbers.shape[1] <= _WIDEST_CHECKED and any(map(check.copied_by_numbers, numbers[check.nodes].T))

    def titles(self) -> list[Title]:
        return self.value_titles() + [Title(self.column, f"{self.column} empty")] * self.marks_empty

    def value_titles(self) -> list[Title]:
        return [Title.of_number(self.column)]

    def profiles(self, title: str, cells: Cells, transformed: Matrix) -> Profiles:
        return of_matrix(title, self.numbers(cells))

    def with_marks(self, numbers: np.ndarray, empty: np.ndarray, words: str) -> tuple[Matrix, str]:
        parts = [numbers, empty[:, None]] if self.marks_empty else [numbers]
        return np.hstack(parts, dtype=np.float32), f"{words}; {empty.sum():,} empty, filled" if empty.any() else words


class Boolean(_Numeric):
    KIND, MARKS_PRESENCE = "boolean", True

    @classmethod
    def recognizes(cls, cells: Cells) -> bool:
        values = cells.column.values
        possible = cells.holds_scalars and not cells.categorical and len(pc.unique(values[:1000])) <= 12
        parts = [values[:1000], values] if len(values) > 1000 else [values]
        return possible and not any(as_booleans(part)[1].any() for part in parts)

    @classmethod
    def parse(cls, cells: Cells) -> np.ndarray:
        numbers, wrong = as_booleans(cells.column.values)
        if wrong.any() and fold(cells.column.name) in cells.column.table.reading.learned.numbers:
            return Number.parse(cells)  # A count, which in training never passed 1.
        cells.column.refuse_value(wrong, "is not true or false, as in training.")
        return numbers

    @classmethod
    def fit(cls, cells: Cells, seen: np.ndarray) -> Self:
        as_numbers(cells.column, cells.decimal)  # The reading remembers whether these were 0 and 1, or words.
        return cls(column=cells.column.name, kind=cls.KIND, marks_empty=bool(np.isnan(cls.numbers(cells)[seen]).any()))

    def transform(self, cells: Cells) -> tuple[Matrix, str]:
        numbers = self.numbers(cells)
        others = np.count_nonzero(~np.isin(np.nan_to_num(numbers), (0, 1)))
        words = self.kind + f"; {others:,} neither 0 nor 1, read as numbers" * bool(others)
        return self.with_marks(np.nan_to_num(numbers).clip(-_CLIP, _CLIP), np.isnan(numbers[:, 0]), words)

    def value_titles(self) -> list[Title]:
        return [Title(self.column, f"{self.column} = true", f"{self.column} = false")]

    def profiles(self, title: str, cells: Cells, transformed: Matrix) -> Profiles:
        numbers = self.numbers(cells)[:, 0]
        filled = numbers[~np.isnan(numbers)]
        places = np.select([filled == 0, filled == 1], [0, 1], -1)
        return {title: ColumnProfile.of_names(["false", "true"], places, len(numbers), len(numbers) - len(filled))}


class Number(_Numeric):
    """asinh((x - median) / IQR), standardised: linear near the middle, logarithmic in the tails."""

    KIND = "number"

    center: list[float]
    spread: list[float]
    mean: list[float]
    deviation: list[float]

    @classmethod
    def recognizes(cls, cells: Cells) -> bool:
        values = cells.column.values
        if cells.categorical or not cells.holds_scalars:
            return False
        may_be_codes = is_text(values) and (values[0].as_py() or "0").isdecimal()
        are_postcodes = may_be_codes and matches(values, r"^0\d").any() and all_match(values, r"^\d+$")
        return not are_postcodes and as_numbers(cells.column, cells.decimal) is not None

    @classmethod
    def parse(cls, cells: Cells) -> np.ndarray:
        if cells.column.name in cells.column.table.reading.learned.day_first:
            return as_seconds(cells.column)
        return np.asarray(as_numbers(cells.column, cells.decimal, required=True))

    @classmethod
    def objection(cls, cells: Cells, seen: np.ndarray) -> str | None:
        name, filled = cells.column.name, cls.filled(cells, seen)
        if reason := common_objection(name, filled, seen.sum()):
            return reason
        numbers = filled.to_numpy()
        if len(numbers) >= ENOUGH_ROWS and not np.any(numbers % 1):
            steps = np.diff(np.sort(numbers))
            if steps.min() > 0 and (steps.min() == steps.max() or np.abs(numbers).min() > 1e14):
                return "looks like an id"
        return "looks like an id (data.categorical_columns would use it)" if is_named_like_id(name) else None

    @classmethod
    def fit(cls, cells: Cells, seen: np.ndarray) -> Self:
        numbers = cls.numbers(cells)[seen]
        center, spread, mean, deviation = robust_scaling(numbers).tolist()
        name, marks = cells.column.name, bool(np.isnan(numbers).any())
        fitted = {"center": center, "spread": spread, "mean": mean, "deviation": deviation}
        return cls(column=name, kind=cls.KIND, marks_empty=marks, **fitted)

    def transform(self, cells: Cells) -> tuple[Matrix, str]:
        numbers, center = self.numbers(cells), np.array(self.center)
        empty, width = np.isnan(numbers), len(center)
        if numbers.shape[1] != width and not empty.all():
            raise InputError(
                f"{cells.column.at(0)} has {numbers.shape[1]} numbers a cell, and had {width} in training."
            )
        squeezed = np.arcsinh((np.where(empty, center, numbers) - center) / self.spread)
        scaled = np.nan_to_num(np.clip((squeezed - self.mean) / self.deviation, -_CLIP, _CLIP))
        return self.with_marks(scaled, empty.any(1), self.describe())

    def describe(self) -> str:
        return self.kind


class Vector(Number):
    """Lists of numbers, all of one length."""

    KIND = "vector"

    @classmethod
    def recognizes(cls, cells: Cells) -> bool:
        return cells.holds_flat_lists

    @classmethod
    def parse(cls, cells: Cells) -> np.ndarray:
        column, (items, rows) = cells.column, cells.items()
        lengths = np.bincount(rows, minlength=len(column.values))
        width = int(np.bincount(lengths[lengths > 0]).argmax()) if lengths.any() else 1
        if (wrong := (lengths > 0) & (lengths != width)).any():
            column.refuse(wrong, f"has {lengths[wrong][0]} numbers where the others have {width}. Correct it.")
        flat = Column(
            column.name, items, column.table, pa.array(rows) if column.rows is None else column.rows.take(rows)
        )
        numbers = np.full((len(lengths), width), np.nan)
        numbers[lengths > 0] = Number.parse(Cells(flat, "point")).reshape(-1, width)
        return numbers

    @classmethod
    def objection(cls, cells: Cells, seen: np.ndarray) -> str | None:
        return None

    def value_titles(self) -> list[Title]:
        return [Title.of_part(self.column)] * len(self.center)

    def describe(self) -> str:
        return f"vector of {len(self.center):,}"
