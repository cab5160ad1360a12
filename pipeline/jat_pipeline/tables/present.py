"""The present, from which ages count. One mistyped date must not move it, so times that lie past it count as empty."""

from math import isqrt

import numpy as np

from jat_pipeline.artifacts.schema import ColumnType
from jat_pipeline.errors import InputError
from jat_pipeline.tables.casting import note_emptied
from jat_pipeline.tables.table import Column
from jat_pipeline.tables.times import read_moment

DAY = 86_400
EARLIEST_DATE = np.datetime64("1000", "s").astype(float)  # Databases write 0001-01-01 for a date that is not known.
FAR_DATE = np.datetime64("2099", "s").astype(float)  # They write 9999-12-31 or the like for one that has not come.
_FEWEST_TIMES = 20


def latest_plausible(times: np.ndarray, is_dated: bool) -> float:
    """The time past which a cell is a straggler, judged from all of a column's times or from a sample.

    Stragglers are the few latest times, if the gap before them is over five times the longest in the later half of the
    others. The gaps of a log include its nights and weekends, so a clean log has none.
    """
    far = FAR_DATE if is_dated else np.inf
    times = np.sort(times[times < far])
    if len(times) < _FEWEST_TIMES:
        return far
    usual = times[: -max(2, isqrt(len(times)) // 4)]
    gaps = np.diff(usual)
    finest = gaps[gaps > 0].min() if gaps.any() else DAY if is_dated else 1
    low, high = np.quantile(usual, [0.1, 0.9])
    reach = 5 * max(gaps[len(gaps) // 2 :].max(), finest, (high - low) / 250)
    tail = times[len(usual) - 1 :]
    return min(float(tail[np.argmax(np.diff(tail, append=np.inf) > reach)] + reach), far)


def read_present(column: Column, kind: ColumnType, is_required: bool = False) -> float | None:
    """`data.as_of` on the scale of a column of times.

    It is None if that is not set or, unless it `is_required`, if one of the two is a date and the other is not.
    """
    if (as_of := column.table.context.data.as_of) is None:
        return None
    return (
        required_moment("as_of", as_of, column, kind)
        if is_required
        else read_moment(as_of, column.table.context, kind.unit)
    )


def required_moment(setting: str, text: str, column: Column, kind: ColumnType) -> float:
    if (moment := read_moment(text, column.table.context, kind.unit)) is None:
        sort = "numbers" if kind.unit == "plain" else "dates such as 2024-02-01"
        raise InputError(
            f"The times of column {column.name!r} are {sort}, so data.{setting} must be too, not {text!r}."
        )
    return moment


def note_stragglers(first: Column, count: int) -> None:
    """Say that `count` times lay past the present, of which `first` holds the first few."""
    if first.table.context.data.as_of is None:
        note_emptied(
            first, count, "lie far from all the other times", "Correct them or, if they are right, set data.as_of."
        )
    else:
        note_emptied(first, count, "lie after data.as_of", "")


def cutoffs_of(column: Column, kind: ColumnType) -> list[float]:
    """The first moments of the validation and the test period, on the scale of this column."""
    data = column.table.context.data
    cutoffs = [
        required_moment(setting, getattr(data, setting), column, kind) for setting in ("valid_from", "test_from")
    ]
    if not cutoffs[0] < cutoffs[1]:
        raise InputError(f"data.valid_from ({data.valid_from}) must come before data.test_from ({data.test_from}).")
    return cutoffs


def refuse_undated(column: Column, is_undated: np.ndarray) -> None:
    """A split by time cannot place a row without its time."""
    if is_undated.any() and column.values[int(is_undated.argmax())].is_valid:
        column.refuse_value(is_undated, "is not a date or time like the others. Correct it, or set data.date_format.")
    column.refuse(is_undated, "has no time. Fill it in, or remove the row.")
