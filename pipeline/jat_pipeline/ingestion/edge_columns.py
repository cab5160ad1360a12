"""An edge column as the numbers that are stored. Scaling waits until they have been summed up by pair and by node."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat_pipeline.artifacts.edges import EdgeColumn
from jat_pipeline.artifacts.schema import ColumnType
from jat_pipeline.encoders import encoder_for
from jat_pipeline.encoders.encoder import Cells, common_objection
from jat_pipeline.encoders.levels import Category, lookalike_warning
from jat_pipeline.errors import InputError
from jat_pipeline.ingestion.edge_table import EdgeTable
from jat_pipeline.runtime.arrow import TEXT, indices_in
from jat_pipeline.runtime.spelling import in_one_spelling
from jat_pipeline.tables.casting import note_misfits
from jat_pipeline.tables.cells import as_text, plain
from jat_pipeline.tables.inference import declared_type
from jat_pipeline.tables.present import EARLIEST_DATE, latest_plausible, note_stragglers, read_present

MOST_VALUES = 64  # Each value is several channels on every edge.
_ROWS_TO_FIT = 200_000


class _FewLevels(Category):
    MOST_LEVELS = 16


@dataclass(frozen=True)
class ReadColumn:
    fitted: EdgeColumn
    values: list[str]  # The SQL of each number that is stored.
    treatment: str  # In words.
    as_of: float | None = None  # `data.as_of` on the scale of a column of times.


def clean_value(table: EdgeTable, name: str, kind: ColumnType) -> str:
    """The SQL of a column that has been cast, in which cells that do not fit and straggling times are empty."""
    cell = table.rows.cells[name]
    if kind.type not in ("number", "boolean", "time"):
        return cell
    if misfits := table.count(f"NOT isfinite({cell})"):
        note_misfits(table.first_cells(name, f"NOT isfinite({cell})"), misfits, kind)
    if kind.type != "time":
        return f"CASE WHEN isfinite({cell}) THEN {cell} END"
    is_plausible = plausible_time_sql(table, cell, kind, read_present(table.samples[name], kind))
    if stragglers := table.count(odd := f"isfinite({cell}) AND NOT {is_plausible}"):
        note_stragglers(table.first_cells(name, odd), stragglers)
    return f"CASE WHEN {is_plausible} THEN {cell} END"


def plausible_time_sql(table: EdgeTable, cell: str, kind: ColumnType, latest: float | None = None) -> str:
    """The condition that a time is no straggler. Without a `latest` time, the column's own values decide."""
    if latest is None:
        times = table.sample(cell, f"isfinite({cell})", _ROWS_TO_FIT).to_numpy()
        latest = latest_plausible(times, kind.unit != "plain")
    return f"{cell} BETWEEN {EARLIEST_DATE} AND {min(latest, np.finfo(float).max)}"


def fit_column(table: EdgeTable, name: str, kind: ColumnType, value: str, insisted: bool) -> EdgeColumn | str:
    """Fit a column on a sample of the edges that training may see, or say why it is left out."""
    sample = table.sample(value, table.seen, _ROWS_TO_FIT)
    if sample.null_count == len(sample):
        return "empty"
    cells = Cells(name, kind, as_text(sample) if kind.type == "category" else sample)
    everything = np.ones(len(sample), bool)
    if kind.type == "time":
        fitted = EdgeColumn(column=name, kind="time", marks_empty=sample.null_count > 0, dated=kind.unit != "plain")
        return common_objection("", sample.drop_null(), len(sample)) or fitted
    is_wanted = insisted or declared_type(table.samples[name]) or name in table.declared
    if not is_wanted and (reason := encoder_for(cells).objection(cells, everything)):
        return reason
    if kind.type == "category":
        levels = _FewLevels.fit(replace(cells, values=_folded(sample)), everything).levels
        return EdgeColumn(column=name, kind="category", levels=tuple(levels))
    if not insisted and (cells.numbers == cells.numbers[0]).all():
        return "constant"
    return EdgeColumn(
        column=name, kind="number", width=cells.numbers.shape[1], marks_empty=np.isnan(cells.numbers).any()
    )


def read_column(table: EdgeTable, name: str, kind: ColumnType, value: str, fitted: EdgeColumn) -> ReadColumn:
    """`value` is what `clean_value` gave for the column `name`."""
    if fitted.kind == "category":
        return _read_levels(table, value, fitted)
    values = [value]
    words = fitted.kind
    if kind.type == "vector":
        width = table.engine.value(f"SELECT max(len({value})) FILTER (isfinite({value}[1])) FROM {table.name}")
        if width not in (None, fitted.width):
            raise InputError(f"Edge column {name!r} has {width} number(s) a cell, and had {fitted.width} in training.")
        values = [f"nullif({value}[{index + 1}], 'nan')" for index in range(fitted.width)]
        words = f"vector of {fitted.width}" if fitted.width > 1 else words
    as_of = None
    if fitted.kind == "time":
        as_of = read_present(table.samples[name], kind)
        now = table.engine.value(f"SELECT max({value}) FROM {table.name}") if as_of is None else as_of
        if now is not None:
            words += f": age at {np.datetime64(int(now), 's') if fitted.dated else f'{now:g}'}"
    if empty := table.count(f"({values[0]}) IS NULL"):
        words += f"; {empty:,} empty"
    return ReadColumn(fitted, values, words, as_of)


def _read_levels(table: EdgeTable, cell: str, fitted: EdgeColumn) -> ReadColumn:
    """Each name becomes its index among the levels, or -1. Each different cell is looked up once."""
    query = f"SELECT {cell}, hash({cell}), count(*) FROM {table.name} GROUP BY ALL"
    names, hashes, counts = table.engine.query(query).columns
    text = _folded(plain(names))
    indices = indices_in(in_one_spelling(text, fitted.levels), pa.array(fitted.levels, TEXT))
    known = indices >= 0
    # The query knows the names by their hashes, so that it holds no text of the user's.
    position = f"list_position({hashes.filter(known).to_pylist()}::UBIGINT[], hash({cell}))"
    level = f"coalesce(list_extract({indices[known].tolist()}::DOUBLE[], {position}), -1)"
    words = f"category, {len(fitted.levels)} values"
    words += lookalike_warning(fitted.levels)
    is_filled = text.is_valid().to_numpy(zero_copy_only=False)
    if others := counts.to_numpy()[is_filled & ~known].sum():
        words += f"; {others:,} unseen or rare, left at zero"
    if empty := counts.to_numpy()[~is_filled].sum():
        words += f"; {empty:,} empty"
    return ReadColumn(fitted, [level], words)


def _folded(names: pa.Array) -> pa.Array:
    """An edge column's levels are stored in lower case."""
    return pc.utf8_lower(pc.utf8_normalize(as_text(names), "NFKC"))
