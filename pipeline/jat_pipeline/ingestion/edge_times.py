"""Dating the edges, for `data.as_of` and for a split by time."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from jat.tasks.splits import TEST
from jat_pipeline.artifacts.schema import ColumnType
from jat_pipeline.errors import InputError, listed
from jat_pipeline.ingestion.edge_ends import named_columns
from jat_pipeline.ingestion.edge_table import EdgeTable
from jat_pipeline.ingestion.source import Source
from jat_pipeline.runtime.spelling import fold
from jat_pipeline.tables import names
from jat_pipeline.tables.casting import cast_numbers
from jat_pipeline.tables.context import Context
from jat_pipeline.tables.inference import are_years, declared_type
from jat_pipeline.tables.present import EARLIEST_DATE, cutoffs_of, read_present, refuse_undated
from jat_pipeline.tables.table import Table
from jat_pipeline.tables.times import AmbiguousDatesError, infer_unit, read_moment

_FIX = "Set data.edge_time_column to the one that says when each edge came to be, or to none."
_UNLIKELY, _POSSIBLE, _LIKELY = range(3)


def drop_later_edges(source: Source, context: Context) -> None:
    """Leave out the edges after `data.as_of`."""
    if context.data.as_of is None:
        return
    counts = Counter[Table]()  # A linked table's rows stand in several edge tables.
    for table in source.edges:
        if dated := cast_times(table, source):
            name, kind, cell = dated
            present = read_present(table.samples[name], kind, is_required=True)
            later = table.count(f"{cell} > {present}")
            if later and later == table.count() and not table.context.is_linked:
                raise InputError(
                    f"By column {name!r} of {table.rows.table.path}, every edge comes after data.as_of. Correct that."
                )
            if later:
                counts |= Counter({table.rows.table: later})
                table.later_nodes = table.nodes_where(f"{cell} > {present}")
                table.rebuild(f"FROM {table.name} WHERE {cell} <= {present}")
    for file, count in counts.items():
        noun = "row(s)" if source.linkage else "edge(s)"
        context.note(f"Left out {count:,} {noun} of {file.path.name} that come after data.as_of.")


def node_periods(source: Source, context: Context, inductive: bool) -> np.ndarray | None:
    """With cut-offs, give each edge the period of its own time, and return each node's period."""
    data = context.data
    if data.valid_from is None:
        return None
    periods = source.stacked(lambda nodes: nodes.times.periods() if nodes.times else None)
    periods = np.full(len(source.ids), -1, np.int8) if periods is None else periods
    undated = periods < 0
    if not (inductive or undated.any()):
        return periods
    for table in source.edges:
        if dated := cast_times(table, source):
            name, kind, cell = dated
            valid_from, test_from = cutoffs_of(table.samples[name], kind)
            period = f"({cell} >= {valid_from})::TINYINT + ({cell} >= {test_from})::TINYINT"
            table.rebuild(f"SELECT * REPLACE ({period} AS period) FROM {table.name}")
            if inductive and table.count() and not (table.count("period = 0") or source.linkage):
                raise InputError(
                    f"By column {name!r} of {table.rows.table.path}, no edge comes before data.valid_from "
                    f"({data.valid_from}). Check its unit and the cut-offs. {_FIX}"
                )
    if undated.all() and not any(table.time_column for table in source.edges):
        raise InputError(f"Neither nodes nor edges have a time column {data.time_column!r}. Set data.time_column.")
    if undated.any():
        delay_until_both_ends(source.edges, periods)
        periods = np.where(undated, _first_edge_periods(source.edges, len(periods)), periods)
        context.note(f"{undated.sum():,} nodes have no time of their own, and count from their first edge.")
    if not inductive:
        for table in source.edges:
            table.rebuild(f"SELECT * REPLACE (0::TINYINT AS period) FROM {table.name}")
    return periods


def delay_until_both_ends(tables: Sequence[EdgeTable], periods: np.ndarray) -> None:
    """Move each edge to the later of its two nodes' periods, if its own is earlier."""
    later = np.flatnonzero(periods > 0)
    for table in tables if len(later) else ():
        table.rebuild(
            f"""
            SELECT edges.* REPLACE (greatest(edges.period, sources.period, targets.period) AS period)
            FROM {table.name} AS edges
            LEFT JOIN nodes AS sources ON sources.node = source LEFT JOIN nodes AS targets ON targets.node = target
            ORDER BY row
            """,
            nodes=pa.table({"node": later.astype(np.int32), "period": periods[later]}),
        )


def _first_edge_periods(tables: Sequence[EdgeTable], num_nodes: int) -> np.ndarray:
    first = np.full(num_nodes, TEST, np.int8)
    for table in tables:
        ends = f"SELECT unnest([source, target]) AS node, period FROM {table.name} WHERE period < {TEST}"
        for nodes, periods in table.engine.batches(f"SELECT node, min(period) FROM ({ends}) GROUP BY node"):
            first[nodes] = np.minimum(first[nodes], periods)
    return first


def find_time_columns(source: Source) -> None:
    """Give each edge table its `time_column`, if it has one."""
    for table in source.edges:
        table.time_column = table.time_column or _time_column(table, source)


def has_timed_edges(source: Source) -> bool:
    find_time_columns(source)
    return any(table.time_column for table in source.edges)


def cast_times(table: EdgeTable, source: Source) -> tuple[str, ColumnType, str] | None:
    """Return the name, the type and the SQL of the column that dates the edges. Every cell of it must be read."""
    table.time_column = name = table.time_column or _time_column(table, source)
    if name is None:
        return None
    kind = table.type_of(name, "time")
    table.cast({name: kind})
    cell = table.rows.cells[name]
    undated = table.first_cells(name, f"NOT coalesce(isfinite({cell}) AND {cell} >= {EARLIEST_DATE}, false)")
    refuse_undated(undated, np.ones(len(undated.values), bool))
    return name, kind, cell


def _time_column(table: EdgeTable, source: Source) -> str | None:
    context = table.context
    path = table.rows.table.path
    if context.is_linked:  # Its time was settled with its links.
        return None
    if context.data.edge_time_column is not None:
        return next(iter(named_columns(table.rows.table, "edge_time_column")), None)
    as_the_nodes = context.stored.time or source.claimed.get("time_column") or context.data.time_column or ""
    if same := [name for name in table.samples if fold(name) == fold(as_the_nodes) and table.rows.table.has_header]:
        return same[0]
    likelihoods = {name: _likelihood(table, name) for name in table.samples if name != table.label_column}
    best = max(likelihoods.values(), default=_UNLIKELY)
    found = [name for name, likelihood in likelihoods.items() if likelihood == best != _UNLIKELY]
    if len(found) > 1 or best == _POSSIBLE:
        raise InputError(f"{path}: {listed(found)} may hold the edges' times, which training must obey. {_FIX}")
    if table.samples and not found and context.data.time_column:
        context.note(
            f"No column of {path.name} looks like a time, so an edge gets the later of its two nodes' times. "
            "data.edge_time_column names one."
        )
    return found[0] if found else None


def _likelihood(table: EdgeTable, name: str) -> int:
    """How likely a column is to say when each edge came to be. The user is asked about one that is only possible."""
    column = table.samples[name]
    data = table.context.data
    try:
        kind = table.type_of(name)
    except AmbiguousDatesError:
        return _LIKELY
    except InputError:
        return _UNLIKELY
    if kind.type == "time":
        return _LIKELY
    if declared_type(column) or column.stored_type:
        return _UNLIKELY
    if kind.type != "number":  # Times in a spelling that nothing here reads must not let training see the future.
        return _POSSIBLE if names.is_a_time_name(name) or names.is_a_date_name(name) else _UNLIKELY
    numbers = cast_numbers(column, kind)[0]
    if np.isnan(numbers).all() or (names.rules_out_a_time(name) and not names.may_name_a_time(name)):
        return _UNLIKELY
    if infer_unit(column, kind):
        return _POSSIBLE
    if data.valid_from is None or data.test_from is None:
        return _UNLIKELY
    if (
        are_years(numbers)
        and not names.rules_out_a_time(name)
        and read_moment(data.valid_from, column.table.context) is not None
    ):
        return _LIKELY
    first, second = (read_moment(cutoff, column.table.context, "plain") for cutoff in (data.valid_from, data.test_from))
    if first is None or second is None:
        return _UNLIKELY
    is_near = np.nanmedian(np.abs(numbers - first)) <= 20 * (second - first)
    return _POSSIBLE if is_near and np.nanmin(numbers) < first <= np.nanmax(numbers) else _UNLIKELY
