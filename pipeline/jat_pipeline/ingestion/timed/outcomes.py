"""Labels that `data.outcome` makes of each node's events within the horizon."""

from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat.tasks.labels import Labels
from jat_pipeline.errors import InputError, listed, nearest
from jat_pipeline.ingestion.edge_table import EdgeTable
from jat_pipeline.ingestion.labels import from_cells
from jat_pipeline.ingestion.timed.expression import Expression
from jat_pipeline.ingestion.timed.log import Log
from jat_pipeline.runtime.arrow import indices_in
from jat_pipeline.runtime.spelling import in_one_spelling
from jat_pipeline.tables import names
from jat_pipeline.tables.casting import TYPE_NOUNS, cast_sql
from jat_pipeline.tables.cells import is_numeric, plain
from jat_pipeline.tables.table import ArrowTable

_ENDS = ("source", "target")
_RECENT_HORIZONS = 3


def outcome_table(log: Log) -> EdgeTable:
    wanted = log.context.data.outcome_table
    tables = {table.title: table for table in log.source.edges}
    table = log.source.edges[0] if wanted is None else tables.get(wanted)
    if log.source.linkage:
        table = log.source.linkage.outcome_events
    if table is None:
        known = f"The tables are {listed(tables)}." if len(tables) > 1 else "There is only one table, so leave it out."
        raise InputError(
            f"There is no edge table {wanted!r} (data.outcome_table).{nearest(str(wanted), tables)} {known}"
        )
    if not table.time_column:
        setting = "in data.tables" if log.source.linkage else "as edge_time_column"
        raise InputError(
            f"{table.rows.table.path} has no times, so no outcome can be read from it. Name its column of times "
            f"{setting}, or choose another data.outcome_table."
        )
    return table


def outcome_kind(log: Log) -> slice:
    """The nodes that the outcome is about."""
    return log.source.rows[outcome_table(log).kinds[_ENDS.index(_end(log))]]


def first_outcome(log: Log) -> float:
    """The time of the first event that the outcome reads. Before it, every label would say that nothing happened."""
    return log.firsts.get(outcome_table(log).title, log.first)


def _end(log: Log) -> str:
    wanted = "source" if log.source.linkage else log.context.data.outcome_of.lower()
    if wanted not in _ENDS:
        raise InputError(f"data.outcome_of cannot be {wanted!r}: for a table of edges it takes source or target.")
    return wanted


def outcomes(log: Log, horizon: float, cutoffs: list[tuple[float, np.ndarray]], open_cases: int) -> Labels:
    """Returns the labels of each cut-off's nodes, end to end, and then so many missing ones."""
    context = log.context
    table = outcome_table(log)
    text = str(context.data.outcome)
    expression = Expression(text, partial(_find_column, table), partial(_is_category, table), context.engine.memory_gb)
    with closing(expression):
        events = _events(table, expression.columns, log)
        times = events["time"].to_numpy()
        _refuse_early_end(table, times, horizon, log)
        nothing = expression.over_no_events(events)
        values = []
        for moment, nodes in cutoffs:
            first, stop = np.searchsorted(times, [moment, min(moment + horizon, log.present)], side="right")
            owners, found = expression.by_node(events.slice(first, stop - first))
            places = indices_in(pa.array(nodes, pa.int32()), owners.combine_chunks())
            choices = pa.chunked_array(found.chunks + nothing.chunks, nothing.type)
            values += choices.take(np.where(places < 0, len(found), places)).chunks
    values.append(pa.nulls(open_cases, nothing.type))
    return _as_labels(pa.concat_arrays(values), log)


def _refuse_early_end(table: EdgeTable, times: np.ndarray, horizon: float, log: Log) -> None:
    """Refuses events that stop well before the present, since the last labels would say that nothing happened."""
    present = log.moment_in_words(log.present)
    if log.as_of is None:
        if last := _early_end(times, horizon, log):
            raise InputError(
                f"{table.rows.table.path}, which data.outcome reads, ends at {last}, and the log runs to {present}. If "
                f"the table was cut off there, set data.as_of to {last}. If it really had no later event, set it to "
                f"{present}."
            )
    elif not any(len(each.later_nodes) for each in log.timed):
        of_all_tables = np.sort(np.concatenate([events.times for events in log.events]))
        if last := _early_end(of_all_tables, horizon, log):
            raise InputError(
                f"The log ends at {last}, well before data.as_of ({present}), so its last labels would say that "
                f"nothing happened. Set data.as_of to {last}, or give the log's later events."
            )


def _early_end(times: np.ndarray, horizon: float, log: Log) -> str | None:
    """Returns the last of these ascending times in words, if a long silence follows it.

    A silence is long if it is over twice the longest recent one, and more than a small part of the horizon.
    """
    times = times[(times >= log.first) & (times <= log.present)]
    if not len(times):
        return None
    recent_gaps = np.diff(times)[times[1:] > times[-1] - _RECENT_HORIZONS * horizon]
    is_long = log.present - times[-1] > max(2 * recent_gaps.max(initial=0), horizon / 10)
    return log.moment_in_words(times[-1]) if is_long else None


def _find_column(table: EdgeTable, name: str) -> str:
    found = table.rows.table.find(name, "outcome")
    if found not in table.rows.cells:
        raise InputError(f"data.outcome reads {name!r}, which only numbers the rows. Use another column.")
    return found


def _is_category(table: EdgeTable, name: str) -> bool:
    """Unlike an id, a category is the same in any spelling."""
    return name in table.samples and table.type_of(name).type == "category" and not names.is_named_like_id(name)


def _events(table: EdgeTable, columns: list[str], log: Log) -> pa.Table:
    """Returns each event's node, time and values, in order of time."""
    data = table.context.data
    values = "".join(f", {_typed_sql(table, name)} AS v{number}" for number, name in enumerate(columns))
    joined = (
        f"(SELECT row, source, target, time FROM {table.name}) JOIN {table.rows.name} AS cells ON cells.rowid = row"
    )
    query = f"SELECT {_end(log)} AS node, time, row{values} FROM {joined}"
    if data.directed is False and table.kinds[0] == table.kinds[1]:
        other = _ENDS[1 - _ENDS.index(_end(log))]
        query += f" UNION ALL SELECT {other}, time, row{values} FROM {joined} WHERE source <> target"
    events = table.engine.query(f"{query} ORDER BY time, row")
    for number, name in enumerate(columns):
        if _is_category(table, name):
            index = events.column_names.index(f"v{number}")
            events = events.set_column(index, f"v{number}", in_one_spelling(plain(events[index])))
    return events


def _typed_sql(table: EdgeTable, name: str) -> str:
    """An input may lose a few odd cells, and a label may not."""
    cell = f"cells.{table.rows.cells[name]}"
    as_text = f"nullif(trim({cell}::VARCHAR), '')"
    if name not in table.samples or (kind := table.type_of(name)).type not in ("number", "boolean", "time"):
        return as_text
    value = cast_sql(cell, table.samples[name].values.type, kind)
    query = f"SELECT min(rowid) FROM {table.rows.name} AS cells WHERE NOT isfinite({value})"
    if (row := table.engine.value(query)) is not None:
        if kind.type == "number" and (names.is_named_like_id(name) or names.is_named_like_serial(name)):
            return as_text
        table.rows.columns([name], f"rowid = {row}")[name].refuse_value(
            np.ones(1, bool),
            f"is not like the other cells, which are {TYPE_NOUNS[kind.type]}, and data.outcome reads it. Correct or "
            f"empty the cell, or set data.types {name}=category.",
        )
    if kind.type == "boolean":
        return f"({value} <> 0)"
    return f"make_timestamp(({value} * 1e6)::BIGINT)" if kind.type == "time" and kind.unit != "plain" else value


def _as_labels(values: pa.Array, log: Log) -> Labels:
    """Numbers are amounts unless there are just two of them. Every value counts, so none means a missing label."""
    data = replace(log.context.data, missing_labels=(), label_separator="none")
    if pa.types.is_temporal(values.type):
        raise InputError(f"data.outcome {data.outcome!r} gives times. Make it give numbers, true and false, or names.")
    if is_numeric(values.type):
        values = values.cast(pa.float64(), safe=False)
        values = pc.if_else(pc.is_finite(values), values, None)
        distinct = pc.unique(values).drop_null().to_numpy()
        if data.task is None and len(distinct) > 2 and not data.positive_label:
            data = replace(data, task="regression")
        if data.task != "regression" and not (distinct % 1).any():
            values = values.cast(pa.int64(), safe=False)
    elif pa.types.is_boolean(values.type) and data.task == "regression":
        values = values.cast(pa.float64())
    context = replace(log.context, data=data, types={}, model_schema=None)
    table = ArrowTable(Path("data.outcome"), context, pa.table({"outcome": plain(values)}), lambda row: "a case")
    return from_cells(table.columns["outcome"], np.arange(len(values)), len(values), context)
