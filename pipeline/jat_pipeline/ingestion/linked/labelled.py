"""Which of the linked tables has the rows that are to be predicted."""

from collections.abc import Mapping
from typing import NamedTuple

from jat_pipeline.errors import InputError, listed, nearest
from jat_pipeline.ingestion.keyed import JsonTable, array_in, open_keyed
from jat_pipeline.ingestion.linked.evidence import Fit, candidates_of
from jat_pipeline.ingestion.linked.keys import Keys
from jat_pipeline.ingestion.linked.table import LinkedTable, lookup_table
from jat_pipeline.ingestion.linked.verdicts import judge
from jat_pipeline.runtime.spelling import fold
from jat_pipeline.tables.context import Context
from jat_pipeline.tables.opening import Input


class Labelled(NamedTuple):
    table: LinkedTable
    id_column: str | None = None  # Of the table of labels, if its name told.


def find_labelled(
    tables: list[LinkedTable], side_files: Mapping[str, Input], keys: Keys | None, context: Context
) -> Labelled | None:
    """Returns None if nothing is to be predicted. There are no `keys` if a model has said which table it is."""
    data = context.data
    if data.label_kind:
        found = Labelled(table_named(data.label_kind, tables, "label_kind"))
    elif data.outcome:
        found = Labelled(_of_outcome(tables, context))
    elif side_files and keys:
        found = _of_file(next(iter(side_files.values())), tables, keys, context)
    elif table := _with_label_column(tables, context):
        found = Labelled(table)
    else:
        return None
    if found.table.key is None:
        raise InputError(
            f"The table {found.table.name!r} has no key, so its rows cannot be predicted. Name its key in data.tables "
            "or, if it is a table of labels, give it as data.labels."
        )
    return found


def table_named(wanted: str, tables: list[LinkedTable], setting: str) -> LinkedTable:
    if (found := lookup_table(wanted, tables)) is None:
        known = [table.name for table in tables]
        raise InputError(
            f"There is no table {wanted!r} (data.{setting}).{nearest(wanted, known)} There are {listed(known, 20)}."
        )
    return found


def outcome_table(tables: list[LinkedTable], context: Context) -> LinkedTable:
    if wanted := context.data.outcome_table:
        return table_named(wanted, tables, "outcome_table")
    found = [table for table in tables if table.links]
    if len(found) != 1:
        known = listed(table.name for table in found or tables)
        raise InputError(f"data.outcome could be about the rows of {known}. Name one as data.outcome_table.")
    return found[0]


def _of_outcome(tables: list[LinkedTable], context: Context) -> LinkedTable:
    events = outcome_table(tables, context)
    named = [link for name, link in events.links.items() if fold(name) == fold(context.data.outcome_of)]
    links = named or list(events.links.values())
    if len(links) != 1:
        raise InputError(
            f"The links of {events.name!r} are {listed(events.links) or 'none'}. Name the one that data.outcome is "
            "about as data.outcome_of, or the table to predict for as data.label_kind."
        )
    return links[0].target


def _of_file(file: Input, tables: list[LinkedTable], keys: Keys, context: Context) -> Labelled:
    """A table of labels has one link, which is found as any other is."""
    keyed = [table for table in tables if table.key]
    if len(keyed) == 1:
        return Labelled(keyed[0])
    possible = []
    if array_in(file) is None and not isinstance(open_keyed(file, context), JsonTable):
        judged = judge(list(candidates_of(LinkedTable("(labels)", file, context))), keys)
        verdicts = {column.name: verdict for column, verdict in judged.items() if _may_hold_ids(column.name, context)}
        sure = {name: fit.target for name, fit in verdicts.items() if isinstance(fit, Fit)}
        if len(sure) == 1:
            ((name, target),) = sure.items()
            if target.name != target.table.key:
                raise InputError(
                    f"{file} names the rows of {target.table.name!r} by {target.name!r}, and that table's key is "
                    f"{target.table.key!r}. Make {target.name!r} its key in data.tables."
                )
            return Labelled(target.table, name)
        possible = [target.table for target in sure.values()]
    raise InputError(
        f"Cannot tell which of the tables {listed(table.name for table in possible or keyed)} {file} describes. "
        "Set data.label_kind. To predict a column of one of the linked tables, give data.label_column alone."
    )


def _may_hold_ids(name: str, context: Context) -> bool:
    """Whether the settings leave it open that this column of a table of labels names the labelled rows."""
    data = context.data
    is_label = fold(name) == fold(data.label_column or "")
    return not is_label and fold(name) == fold(data.id_column or name)


def _with_label_column(tables: list[LinkedTable], context: Context) -> LinkedTable | None:
    wanted = context.data.label_column
    if wanted is None:
        found = [table for table in tables if table.key and table.table.lookup("label")]
    else:
        found = [table for table in tables if table.table.lookup(wanted.removeprefix(f"{table.name}."))]
    if len(found) > 1:
        raise InputError(
            f"The tables {listed(table.name for table in found)} each have a column {wanted or 'label'!r}. "
            "Set data.label_kind to the one to predict."
        )
    if wanted and not found:
        columns = [name for table in tables for name in table.table.names]
        raise InputError(f"No table has a column {wanted!r} (data.label_column).{nearest(wanted, columns)}")
    return next(iter(found), None)
