"""Edge columns as plain numbers. The node encoders recognise and parse them; scaling waits until they are summed."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat_pipeline.artifacts.edges import EdgeColumn
from jat_pipeline.encoders import encoder_for
from jat_pipeline.encoders.encoder import Cells, common_objection
from jat_pipeline.encoders.levels import Category
from jat_pipeline.encoders.numeric import Boolean, Number, Vector
from jat_pipeline.errors import InputError
from jat_pipeline.runtime.arrow import TEXT, places_in
from jat_pipeline.runtime.spelling import in_one_spelling
from jat_pipeline.sources.joining.ids import is_named_like_id
from jat_pipeline.tables.numbers import as_numbers
from jat_pipeline.tables.times import Times, is_day_first, looks_like_time, numbers_as_seconds

MOST_VALUES, _MOST_LEVELS = 64, 16  # Each value is several channels on every edge.


class _FewLevels(Category):
    MOST_LEVELS = _MOST_LEVELS


@dataclass(frozen=True)
class Tally:
    """Of some of a column's cells."""

    empty: int
    others: int = 0  # Names that are no level.
    latest: float | None = None


def fit_column(cells: Cells, is_time: bool, insisted: bool) -> EdgeColumn | str:
    """From a sample of its cells; or why the column is left out."""
    column, everything, name = cells.column, np.ones(len(cells.column.values), bool), cells.column.name
    if cells.is_empty:
        return "empty"
    if is_time or _holds_times(cells):
        day_first = is_day_first(cells.column.values)
        times = Times.read(column, cells.decimal, day_first)
        empty = np.isnan(times.values)
        fitted = EdgeColumn(column=name, kind="time", marks_empty=empty.any(), dated=times.dated)
        column.table.reading.day_first[name] = day_first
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


def read_column(fitted: EdgeColumn, cells: Cells, skip: int = 0) -> tuple[np.ndarray, Tally]:
    """float64 [width, E]. The first `skip` cells only help to tell how the others are written."""
    return _READERS[fitted.kind](fitted, cells, skip)


def treatment(fitted: EdgeColumn, tallies: list[Tally]) -> str:
    """What was done with the column, in words."""
    empty, others = sum(tally.empty for tally in tallies), sum(tally.others for tally in tallies)
    words = f"vector of {fitted.width}" if fitted.width > 1 else fitted.kind
    if fitted.kind == "category":
        words += f", {len(fitted.levels)} values" + f"; {others:,} unseen or rare, left at zero" * bool(others)
    if (latest := max((tally.latest for tally in tallies if tally.latest is not None), default=None)) is not None:
        words += f": age at {np.datetime64(int(latest), 's') if fitted.dated else f'{latest:g}'}"
    return words + f"; {empty:,} empty" * bool(empty)


def _parser(cells: Cells) -> type[Boolean] | type[Number]:
    return Vector if cells.holds_flat_lists else Boolean if Boolean.recognizes(cells) else Number


def _numbers(fitted: EdgeColumn, cells: Cells, skip: int) -> tuple[np.ndarray, Tally]:
    if cells.is_empty:
        numbers = np.full((len(cells.column.values), fitted.width), np.nan)
    elif (numbers := _parser(cells).numbers(cells)).shape[1] != fitted.width:
        found = numbers.shape[1]
        raise InputError(f"{cells.column.at(0)} has {found} number(s) a cell, and had {fitted.width} in training.")
    return numbers[skip:].T, Tally(int(np.isnan(numbers[skip:, 0]).sum()))


def _times(fitted: EdgeColumn, cells: Cells, skip: int) -> tuple[np.ndarray, Tally]:
    times = Times.read(cells.column, cells.decimal, cells.column.table.reading.learned.day_first.get(fitted.column))
    if times.dated != fitted.dated and not np.isnan(times.values).all():
        then = "dates or Unix times" if fitted.dated else "plain numbers"
        raise InputError(f"{cells.column.at(0)} must hold {then} throughout, as in training. Write its times one way.")
    values = times.values[skip:]
    empty = int(np.isnan(values).sum())
    return values[None], Tally(empty, latest=float(np.nanmax(values)) if empty < len(values) else None)


def _folded(cells: Cells) -> pa.Array:
    """An edge column's levels are stored in lower case."""
    encoded = pc.dictionary_encode(Category.text(cells)[0])
    return pc.utf8_lower(pc.utf8_normalize(encoded.dictionary, "NFKC")).take(encoded.indices)


def _levels(fitted: EdgeColumn, cells: Cells, skip: int) -> tuple[np.ndarray, Tally]:
    text = _folded(cells)[skip:]
    places = places_in(in_one_spelling(text, fitted.levels), pa.array(fitted.levels, TEXT))
    return places[None].astype(np.float64), Tally(0, int(np.count_nonzero(places < 0)) - text.null_count)


_READERS: dict[str, Callable[[EdgeColumn, Cells, int], tuple[np.ndarray, Tally]]] = {
    "number": _numbers,
    "time": _times,
    "category": _levels,
}
