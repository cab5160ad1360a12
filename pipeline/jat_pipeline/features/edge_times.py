"""With a split by time: each edge's period, and that of the nodes that have no time of their own."""

import numpy as np

from jat_pipeline.errors import InputError, listed
from jat_pipeline.features.edge_list import EdgeList
from jat_pipeline.sources.source import EdgeRows, Source
from jat_pipeline.tables.cells import fold
from jat_pipeline.tables.numbers import as_numbers
from jat_pipeline.tables.reading import Reading
from jat_pipeline.tables.table import Column
from jat_pipeline.tables.times import are_years, cutoff_seconds, looks_like_time, numbers_as_seconds

_FIX = "Set data.edge_time_column to the one that says when each edge came to be, or to none."


def settle_periods(source: Source, edges: EdgeList, reading: Reading, inductive: bool) -> None:
    data = reading.data
    if data.valid_from is None or data.test_from is None:
        return
    cutoffs = data.valid_from, data.test_from
    of_nodes = np.full(len(source.ids), -1, np.int8) if source.periods is None else source.periods
    undated = of_nodes < 0
    if not (inductive or undated.any()):
        return
    has_times = False
    for table in edges.tables if source.edge_tables else ():
        if (column := _time_column(table.rows, cutoffs, reading)) is None:
            continue
        table.rows.time_column, has_times = column.name, True
        if not table.date(column, cutoffs, data.decimal) and inductive and len(table):
            raise InputError(
                f"By column {column.name!r} of {column.table.path}, no edge comes before data.valid_from "
                f"({data.valid_from}). Check its unit and the cut-offs. {_FIX}"
            )
    if undated.all() and not has_times:
        raise InputError(f"Neither nodes nor edges have a time column {data.time_column!r}. Set data.time_column.")
    if undated.any():
        source.periods = np.where(undated, edges.earliest(of_nodes), of_nodes)
        reading.note(f"{undated.sum():,} nodes have no time of their own, and count from their first edge.")


def named_time_column(table: EdgeRows) -> Column | None:
    wanted = table.settings.data.edge_time_column
    return next((column for column in table.columns if wanted and column.table.lookup(wanted) == column.name), None)


def _time_column(table: EdgeRows, cutoffs: tuple[str, str], reading: Reading) -> Column | None:
    if table.settings.data.edge_time_column is not None:
        return named_time_column(table)
    of_nodes = reading.used_columns.get("time_column") or reading.data.time_column or ""
    same = [column for column in table.columns if column.table.has_header and fold(column.name) == fold(of_nodes)]
    if same or not reading.guesses:
        return same[0] if same else None
    likelihoods = [_likelihood(column, cutoffs, reading.data.decimal) for column in table.columns]
    best = max(likelihoods, default=0)
    found = [column for column, likelihood in zip(table.columns, likelihoods, strict=True) if likelihood == best > 0]
    if len(found) > 1 or best == 1:
        names = listed(column.name for column in found)
        raise InputError(f"{found[0].table.path}: {names} may hold the edges' times, which training must obey. {_FIX}")
    if table.columns and not found:
        reading.note(
            f"No column of {table.columns[0].table.path.name} looks like a time, so each edge is as late as its "
            "later end. data.edge_time_column names one."
        )
    return found[0] if found else None


def _likelihood(column: Column, cutoffs: tuple[str, str], decimal: str | None) -> int:
    """2 for a time, 1 for numbers that lie around the cut-offs, and 0 for anything else."""
    try:
        if looks_like_time(column, decimal):
            return 2
        numbers = as_numbers(column, decimal)
    except (InputError, NotImplementedError, ValueError):
        return 0
    if numbers is None or np.isnan(numbers).all():
        return 0
    if (bounds := cutoff_seconds(cutoffs)) is not None:
        seconds = numbers_as_seconds(numbers)
        if are_years(numbers) or (seconds is not None and np.nanmin(seconds) < bounds[1]):
            return 2
    try:
        first, second = map(float, cutoffs)
    except ValueError:
        return 0
    is_near = np.nanmedian(np.abs(numbers - first)) <= 20 * (second - first)
    return int(is_near and np.nanmin(numbers) < first <= np.nanmax(numbers))
