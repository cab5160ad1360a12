"""Opening linked tables and giving each its key, links and time: as they are inferred, or as a model stored them."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from jat_pipeline.artifacts.schema import Schema
from jat_pipeline.errors import InputError, listed, nearest
from jat_pipeline.ingestion.given_splits import looks_like_split
from jat_pipeline.ingestion.linked.keys import Keys
from jat_pipeline.ingestion.linked.labelled import Labelled, find_labelled
from jat_pipeline.ingestion.linked.links import find_links
from jat_pipeline.ingestion.linked.table import Link, LinkedTable, links_into
from jat_pipeline.ingestion.linked.times import Calendar
from jat_pipeline.runtime.spelling import fold
from jat_pipeline.settings.tables import is_none
from jat_pipeline.tables.cells import is_text
from jat_pipeline.tables.context import Context
from jat_pipeline.tables.inference import holds_times, type_of
from jat_pipeline.tables.names import letters_of, names_a_code
from jat_pipeline.tables.opening import Input

_FOR_EDGE_TABLES = ["nodes", "node_tables", "edge_tables", "source_column", "target_column", "source_kind"]
_FOR_EDGE_TABLES += ["target_kind", "edge_time_column", "directed", "edges_header"]
_MOST_COLUMNS_OF_CASES = 5


class LinkedFiles(NamedTuple):
    tables: Mapping[str, Input]
    side_files: Mapping[str, Input]


@dataclass(frozen=True)
class Reading:
    tables: list[LinkedTable]  # In the order of their names.
    labelled: Labelled | None
    calendar: Calendar
    left_out: dict[str, str]  # The other tables, with the reason.


def read_linked(files: LinkedFiles, context: Context) -> Reading:
    for setting in _FOR_EDGE_TABLES:
        if getattr(context.data, setting) is not None:
            raise InputError(
                f"data.{setting} is for a source that is one table of edges, and this one is several tables. Remove "
                "it and use data.tables, or give one table as the source."
            )
    return _as_stored(files, context, context.model_schema) if context.model_schema else _inferred(files, context)


def _inferred(files: LinkedFiles, context: Context) -> Reading:
    settings: Mapping[str, Any] = context.data.tables or {}
    tables = []
    left_out = {}
    for name, file in sorted(files.tables.items()):
        try:
            table = LinkedTable(name, file, context, dict(settings.get(name, {})))
        except InputError as error:
            raise InputError(f"{error} To do without this table, give it `ignore: true` in data.tables.") from None
        if not table.height:
            left_out[name] = "it has no rows"
        elif _holds_cases(table) and not table.given:
            left_out[name] = "its moments and its split make it a table of labels, which data.labels takes"
        else:
            tables.append(table)
    if not tables:
        raise InputError(f"None of the tables {listed(files.tables)} has rows to read. Check the source.")
    _check_edge_columns(tables, context)
    keys = Keys(tables)
    find_links(tables, keys)
    has_doubts = any(table.questions for table in tables)
    try:
        labelled = None if has_doubts else find_labelled(tables, files.side_files, keys, context)
    except InputError as error:
        unread = "".join(f" {name!r} is left out, since {reason}." for name, reason in left_out.items())
        raise InputError(f"{error}{unread}") from None
    if labelled:  # The label may itself be a link, as a product's category is.
        _drop_link_of_label(labelled.table, context)
    if labelled and (time := context.data.time_column) and not is_none(time, labelled.table.table.names):
        labelled.table.given["time"] = labelled.table.table.find(time, "time_column")
    for table in tables:
        table.is_kind = bool(links_into(table, tables)) or (labelled is not None and table is labelled.table)
        table.is_kind |= bool(table.key and table.links) and _has_text(table)
        if not (table.is_kind or table.links or has_doubts):
            left_out[table.name] = "no link joins it to another table"
    tables = [table for table in tables if table.name not in left_out]
    calendar = Calendar(tables)
    calendar.infer()
    return Reading(tables, labelled, calendar, left_out)


def _check_edge_columns(tables: list[LinkedTable], context: Context) -> None:
    for wanted in context.data.edge_columns or ():
        is_known = any(table.table.lookup(wanted.removeprefix(f"{table.name}.")) for table in tables)
        if not is_known and wanted.lower() != "none":
            columns = [name for table in tables for name in table.table.names]
            raise InputError(f"No table has a column {wanted!r} (data.edge_columns).{nearest(wanted, columns)}")


def _drop_link_of_label(table: LinkedTable, context: Context) -> None:
    wanted = (context.data.label_column or "label").removeprefix(f"{table.name}.")
    table.links.pop(table.table.lookup(wanted) or "", None)


def _has_text(table: LinkedTable) -> bool:
    """Only a node can hold text. Other rows that nothing points at lose nothing as events, and take far less room."""
    for name, column in table.samples.items():
        with suppress(InputError):  # Reading it as an input says why it cannot be read.
            is_free = name not in table.links and not names_a_code(name)
            if is_free and is_text(column.values) and type_of(column).type == "text":
                return True
    return False


def _holds_cases(table: LinkedTable) -> bool:
    """Such a table's labels are about what came after their dates, so as events they would show the future."""
    data = table.context.data
    if data.label_column and table.table.lookup(data.label_column) and not data.labels:
        return False
    columns = table.samples.values()
    has_split = any(fold(column.name) == "split" or looks_like_split(column) for column in columns)
    return len(columns) <= _MOST_COLUMNS_OF_CASES and has_split and any(map(holds_times, columns))


def _as_stored(files: LinkedFiles, context: Context, schema: Schema) -> Reading:
    renamed = [name for name in files.tables if name not in schema.tables]
    found = {name: name if name in files.tables else _new_name(name, renamed) for name in schema.tables}
    for own, count in Counter(found.values()).most_common(1):
        if count > 1:
            wanted = listed(name for name in found if found[name] == own)
            raise InputError(
                f"The model reads the tables {wanted}, and {own!r} cannot be them all. Give each its name."
            )
    tables = {name: LinkedTable(name, files.tables[own], context) for name, own in sorted(found.items())}
    for name, table in tables.items():
        stored = schema.tables[name]
        table.key = stored.key
        table.time = stored.time and table.find(stored.time)
        table.lasts = stored.lasts
        table.is_kind = stored.is_kind
        for column, target in stored.links.items():
            link = Link.resolve(table.column(column), tables[target], stored.link_targets[column], "as in training")
            if link.share < stored.link_shares[column] / 2:
                raise InputError(
                    f"{table.table.path}: only {link.share:.0%} of the cells of {column!r} name a row of {target!r}, "
                    f"and {stored.link_shares[column]:.0%} did in training. Export both whole, with the same ids."
                )
            table.links[column] = link
    left_out = {name: "the model does not read it" for name in files.tables if name not in found.values()}
    read = list(tables.values())
    return Reading(read, find_labelled(read, files.side_files, None, context), Calendar(read), left_out)


def _new_name(wanted: str, names: list[str]) -> str:
    """An export's files may be spelled another way, or carry their date."""
    for spelling in (fold, letters_of):
        if len(found := [name for name in names if spelling(name) == spelling(wanted)]) == 1:
            return found[0]
    raise InputError(
        f"The model reads the table {wanted!r}, which this source lacks.{nearest(wanted, names)} Add it, or give its "
        "path in data.tables."
    )
