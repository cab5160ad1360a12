"""Edge columns as plain numbers. The node encoders recognise and parse them; scaling waits until they are summed."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat_pipeline.artifacts.edges import EdgeColumn
from jat_pipeline.errors import InputError
from jat_pipeline.features.encoders import encoder_for
from jat_pipeline.features.encoders.encoder import Cells, common_objection
from jat_pipeline.features.encoders.levels import Category
from jat_pipeline.features.encoders.numeric import Boolean, Number, Vector
from jat_pipeline.runtime.arrow import TEXT, places_in
from jat_pipeline.sources.joining.ids import is_named_like_id
from jat_pipeline.tables.numbers import as_numbers
from jat_pipeline.tables.times import Times, is_day_first, looks_like_time, numbers_as_seconds

MOST_VALUES, _MOST_LEVELS, _MOST_ROWS_TO_FIT = 64, 16, 200_000  # Each value is several channels on every edge.


class _FewLevels(Category):
    MOST_LEVELS = _MOST_LEVELS


def fit_column(cells: Cells, seen: np.ndarray, is_time: bool, insisted: bool) -> EdgeColumn | str:
    """From a sample of the rows marked `seen`; or why the column is left out."""
    rows = np.flatnonzero(seen)
    column = cells.column.reordered(pa.array(rows[:: 1 + len(rows) // _MOST_ROWS_TO_FIT]))
    cells, everything, name = replace(cells, column=column), np.ones(len(column.values), bool), column.name
    if cells.is_empty:
        return "empty"
    if is_time or _holds_times(cells):
        day_first = is_day_first(cells.column.values)
        times = Times.read(column, cells.decimal, day_first)
        empty = np.isnan(times.values)
        fitted = EdgeColumn(column=name, kind="time", marks_empty=empty.any(), dated=times.dated, day_first=day_first)
        return common_objection("", pa.array(times.values[~empty]), len(empty)) or fitted
    kind = encoder_for(cells)
    if kind not in (Boolean, Number, Vector, Category):
        return "edges take numbers, times, categories and vectors"
    if not (insisted or cells.categorical) and (reason := kind.objection(cells, everything)):
        return reason
    if kind is Category:
        folded = replace(cells, column=replace(column, values=_folded(cells)))
        return EdgeColumn(column=name, kind="category", levels=tuple(_FewLevels.fit(folded, everything).levels))
    numbers = _parser(cells).numbers(cells)
    if not insisted and (numbers == numbers[0]).all():
        return "constant"
    return EdgeColumn(column=name, kind="number", width=numbers.shape[1], marks_empty=np.isnan(numbers).any())


def _holds_times(cells: Cells) -> bool:
    """Edge lists often have a Unix time under any name, or under none."""
    if cells.categorical or not cells.holds_scalars:
        return False
    if looks_like_time(cells.column, cells.decimal):
        return True
    numbers = None if is_named_like_id(cells.column.name) else as_numbers(cells.column, cells.decimal)
    return numbers is not None and numbers_as_seconds(numbers) is not None


def read_column(fitted: EdgeColumn, cells: Cells) -> tuple[np.ndarray, str]:
    """(float64 [width, E], what was done)"""
    values, words = _READERS[fitted.kind](fitted, cells)
    empty = np.count_nonzero(np.isnan(values[0]))
    return values, words + f"; {empty:,} empty" * bool(empty)


def _parser(cells: Cells) -> type[Boolean] | type[Number]:
    return Vector if cells.holds_flat_lists else Boolean if Boolean.recognizes(cells) else Number


def _numbers(fitted: EdgeColumn, cells: Cells) -> tuple[np.ndarray, str]:
    if cells.is_empty:
        return np.full((fitted.width, len(cells.column.values)), np.nan), "number"
    if (numbers := _parser(cells).numbers(cells)).shape[1] != fitted.width:
        found = numbers.shape[1]
        raise InputError(f"{cells.column.at(0)} has {found} number(s) a cell, and had {fitted.width} in training.")
    return numbers.T, "number" if fitted.width == 1 else f"vector of {fitted.width}"


def _times(fitted: EdgeColumn, cells: Cells) -> tuple[np.ndarray, str]:
    times = Times.read(cells.column, cells.decimal, fitted.day_first)
    if np.isnan(times.values).all():
        return times.values[None], "time"
    if times.dated != fitted.dated:
        then = "dates or Unix times" if fitted.dated else "plain numbers"
        raise InputError(f"{cells.column.at(0)} must hold {then} throughout, as in training. Write its times one way.")
    latest = np.nanmax(times.values)
    return times.values[None], f"time: age at {np.datetime64(int(latest), 's') if times.dated else f'{latest:g}'}"


def _folded(cells: Cells) -> pa.Array:
    """With room for so few levels, `Card` and `card` are one."""
    encoded = pc.dictionary_encode(Category.text(cells)[0])
    return pc.utf8_lower(pc.utf8_normalize(encoded.dictionary, "NFKC")).take(encoded.indices)


def _levels(fitted: EdgeColumn, cells: Cells) -> tuple[np.ndarray, str]:
    text = _folded(cells)
    places = places_in(text, pa.array(fitted.levels, TEXT))
    others = np.count_nonzero(places < 0) - text.null_count
    words = f"category, {len(fitted.levels)} values" + f"; {others:,} unseen or rare, left at zero" * bool(others)
    return places[None].astype(np.float64), words


_READERS: dict[str, Callable[[EdgeColumn, Cells], tuple[np.ndarray, str]]] = {
    "number": _numbers,
    "time": _times,
    "category": _levels,
}
