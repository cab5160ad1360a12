"""Dates, as their age and their place in the calendar."""

from typing import Self

import numpy as np
import pyarrow as pa

from jat.tasks.leaks import LeakCheck
from jat.training.scaling import squeezed, squeezing
from jat_pipeline.artifacts.profile import ColumnProfile
from jat_pipeline.encoders.encoder import Cells, Encoder, common_objection
from jat_pipeline.encoders.profiles import Profiles
from jat_pipeline.encoders.titles import Title
from jat_pipeline.errors import InputError
from jat_pipeline.runtime.matrices import Matrix
from jat_pipeline.tables.times import DAY, Times, is_day_first, looks_like_time

_CYCLES = {"time of day": DAY, "weekday": 7 * DAY, "season": 365.2425 * DAY}  # In seconds.


class Age(Encoder):
    """Days before the column's latest date, or before training's if that is later; then each cycle's sine and cosine.

    A cycle that training has not seen go round twice is left out: it would only be the date again.
    """

    KIND, DEPENDS_ON_MOMENT = "age", True

    latest: float
    scaling: list[float]
    cycles: list[str]
    marks_empty: bool

    @classmethod
    def recognizes(cls, cells: Cells) -> bool:
        return cells.holds_scalars and not cells.categorical and looks_like_time(cells.column, cells.decimal, True)

    @staticmethod
    def seconds(cells: Cells) -> np.ndarray:
        day_first = cells.column.table.reading.learned.day_first.get(cells.column.name)
        times = Times.read(cells.column, cells.decimal, day_first)
        if not times.dated and not np.isnan(times.values).all():
            raise InputError(f"{cells.column.at(0)} must hold dates, as it did in training. Write them as 2024-02-01.")
        return times.values

    @classmethod
    def objection(cls, cells: Cells, seen: np.ndarray) -> str | None:
        try:
            seconds = cls.seconds(cells)[seen]
        except InputError as error:
            return str(error).removeprefix(f"{cells.column.table.path}, ")
        if cells.moment and cells.moment.cutoff is not None and (seconds >= cells.moment.cutoff).any():
            return "training nodes have dates after the cut-off (data.feature_columns would use it up to there)"
        return common_objection("", pa.array(seconds, from_pandas=True).drop_null(), len(seconds))

    @classmethod
    def fit(cls, cells: Cells, seen: np.ndarray) -> Self:
        seconds = _up_to_the_cutoff(cls.seconds(cells), cells)[seen]
        cells.column.table.reading.day_first[cells.column.name] = is_day_first(cells.column.values)
        known = seconds[~np.isnan(seconds)] if not np.isnan(seconds).all() else np.zeros(1)
        cycles = [name for name, length in _CYCLES.items() if np.ptp(known) >= 2 * length and np.ptp(known % length)]
        return cls(
            column=cells.column.name,
            kind=cls.KIND,
            latest=known.max(),
            scaling=squeezing((known.max() - known[:, None]) / DAY)[:, 0].tolist(),
            cycles=cycles,
            marks_empty=bool(np.isnan(seconds).any()),
        )

    def transform(self, cells: Cells) -> tuple[Matrix, str]:
        seconds = _up_to_the_cutoff(self.seconds(cells), cells)
        now = np.fmax.reduce(seconds[cells.moment.seen] if cells.moment else seconds, initial=self.latest)
        parts, empty = [squeezed((now - seconds) / DAY, np.array(self.scaling))], np.isnan(seconds)
        for name in self.cycles:
            angle = 2 * np.pi * (seconds / _CYCLES[name] % 1)
            parts += [np.nan_to_num(np.sin(angle)), np.nan_to_num(np.cos(angle))]
        words = ", ".join([f"date: age on {np.datetime64(int(now // DAY), 'D')}", *self.cycles])
        words += f"; {empty.sum():,} empty, filled" if empty.any() else ""
        return np.stack(parts + [empty] * self.marks_empty, 1, dtype=np.float32), words

    def copies_labels(self, cells: Cells, check: LeakCheck) -> bool:
        return check.copied_by_numbers(self.seconds(cells)[check.nodes])

    def titles(self) -> list[Title]:
        name = self.column
        cycles = [Title.of_part(f"{name}'s {cycle}") for cycle in self.cycles for _ in range(2)]
        return [
            Title(name, f"{name} early", f"{name} late"),
            *cycles,
            *[Title(name, f"{name} empty")] * self.marks_empty,
        ]

    def profiles(self, title: str, cells: Cells, transformed: Matrix) -> Profiles:
        seconds = self.seconds(cells)
        ages = (np.fmax.reduce(seconds, initial=self.latest) - seconds) / DAY
        return {title: ColumnProfile.of_numbers(ages, "age in days")}


def _up_to_the_cutoff(seconds: np.ndarray, cells: Cells) -> np.ndarray:
    return seconds if cells.moment is None or cells.moment.cutoff is None else np.minimum(seconds, cells.moment.cutoff)
