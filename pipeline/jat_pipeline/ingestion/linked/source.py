"""From linked tables to a `Source`: a kind of node for each table that is pointed at, and events for each link."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from jat_pipeline.artifacts.schema import ColumnType
from jat_pipeline.errors import InputError, listed
from jat_pipeline.ingestion.edge_ends import may_hold_ids
from jat_pipeline.ingestion.edge_table import EdgeTable
from jat_pipeline.ingestion.keyed import Keyed
from jat_pipeline.ingestion.linked import wording
from jat_pipeline.ingestion.linked.events import EventMaker, paths_from
from jat_pipeline.ingestion.linked.giveaways import leave_out_namesakes, link_traits
from jat_pipeline.ingestion.linked.labelled import outcome_table
from jat_pipeline.ingestion.linked.reading import LinkedFiles, Reading, read_linked
from jat_pipeline.ingestion.linked.table import LinkedTable, links_into
from jat_pipeline.ingestion.linked.times import FILLED_LATER, RowTimes
from jat_pipeline.ingestion.node_files import CLAIMS, NodeFiles
from jat_pipeline.ingestion.node_list import NodeList
from jat_pipeline.ingestion.source import Linkage, NodeSet, Source
from jat_pipeline.runtime.spelling import fold
from jat_pipeline.settings.tables import is_none
from jat_pipeline.tables.cells import as_integers, as_text, is_text, matches
from jat_pipeline.tables.context import Context
from jat_pipeline.tables.inference import declared_type
from jat_pipeline.tables.names import is_row_counter, names_a_code, names_a_quantity
from jat_pipeline.tables.opening import Input
from jat_pipeline.tables.table import Column


def read_linked_source(files: LinkedFiles, context: Context) -> Source:
    reading = read_linked(files, context)
    wording.refuse_doubts(reading)
    tables = reading.tables
    labelled = reading.labelled.table if reading.labelled else None
    times = {table: reading.calendar.times_of(table) for table in tables}
    inputs = {table: _input_columns(table, times[table], reading) for table in tables}

    source = Source({}, [], labelled.name if labelled else None)
    nodes_of_rows = {}
    for table in tables:
        if table.is_kind:
            own_files = files.side_files if table is labelled else {}
            source.nodes[table.name], nodes_of_rows[table.name] = _read_kind(table, inputs[table], own_files, reading)
        elif table.key:
            table.unique_ids(table.key)  # Rows that an export repeats would count twice.
    if labelled and context.model_schema is None:
        leave_out_namesakes(labelled, source.nodes[labelled.name], times)
    if labelled and (own := times[labelled]):
        _date_nodes(source.nodes[labelled.name], nodes_of_rows[labelled.name], own, labelled, context)

    # The columns of the labelled rows, and of the rows that those point at, are checked for leaks as nodes' columns.
    # In a history they would escape that check, and come back to the labelled row through its neighbours.
    near_labels = [labelled, *(path.target for path in paths_from(labelled))] if labelled else []
    for table in tables:
        maker = EventMaker(table, times, nodes_of_rows, source.rows)
        columns = [] if table in near_labels else inputs[table]
        source.edges += [*maker.histories(columns, labelled), *maker.pairs(columns)]
    # A column that copies the labels shows at the labelled nodes, and is then left out for all the other ends too.
    source.edges.sort(key=lambda edges: edges.joins_nodes or edges.kinds[0] != source.label_kind)

    source.linkage = Linkage(
        {table.name: table.schema for table in tables},
        wording.in_sentences(reading, times),
        _relatives(labelled, tables, nodes_of_rows) if labelled else {},
        list(link_traits(labelled, times, nodes_of_rows[labelled.name]))
        if labelled and not context.model_schema
        else [],
        _outcome_events(source, times, context) if context.data.outcome else None,
    )
    return source


def _relatives(labelled: LinkedTable, tables: list[LinkedTable], nodes: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """For each kind that links lead to or from the labelled one, gives each labelled node one node of it, or -1."""
    found = {}
    for path in sorted(paths_from(labelled), key=lambda path: -len(path.columns)):
        of_rows = path.follow(nodes[path.target.name], -1)
        found[path.target.name] = of_rows[np.argsort(nodes[labelled.name])]
    for table in (table for table in tables if table.is_kind and table.name not in found):
        for path in (path for path in paths_from(table) if path.target is labelled and table.name not in found):
            rows = np.flatnonzero(path.rows >= 0)
            found[table.name] = np.full(labelled.height, -1)
            np.maximum.at(found[table.name], nodes[labelled.name][path.rows[rows]], nodes[table.name][rows])
    return found


def _input_columns(table: LinkedTable, times: RowTimes | None, reading: Reading) -> list[str]:
    """Returns the columns that may become inputs. It settles that ids are no quantities, and what came too late."""
    context = table.context
    is_new = context.model_schema is None
    pointed_at = [link.target_column for _, link in links_into(table, reading.tables)]
    keys = {table.find(name) for name in (table.key, *pointed_at) if name}
    links = {table.find(name): link for name, link in table.links.items()}
    found = []
    for name, column in table.samples.items():
        if name in links and (not links[name].target.is_small if is_new else column.stored_type is None):
            continue
        if name in keys or is_row_counter(name):
            continue
        if is_new and (name in links or _holds_codes(column)) and not declared_type(column):
            context.types[name] = ColumnType(type="category")
        found.append(name)
    if times and is_new:
        context.left_out.update(dict.fromkeys(reading.calendar.later_columns(table, times), FILLED_LATER))
    return found


def _holds_codes(column: Column) -> bool:
    """`savings_account` may hold an amount, which its fractions show."""
    is_named_so = names_a_code(column.name) and not names_a_quantity(column.name)
    return is_named_so and may_hold_ids(column.values) and not matches(as_text(column.values), r"^-?\d+[.,]\d+$").any()


def _read_kind(
    table: LinkedTable, inputs: list[str], side_files: Mapping[str, Input], reading: Reading
) -> tuple[NodeSet, np.ndarray]:
    """Returns the nodes, and each row's node. They stand in the order of their keys, as any source can give them."""
    key = table.find(str(table.key))
    ids = table.unique_ids(key)
    numbers = as_integers(ids)
    order = pc.sort_indices(ids if numbers is None else numbers).to_numpy()
    nodes_of_rows = np.argsort(order)

    data = replace(table.context.data, time_column=None)
    is_labelled = reading.labelled is not None and table is reading.labelled.table
    if is_labelled and reading.labelled:
        label_column = data.label_column and data.label_column.removeprefix(f"{table.name}.")
        data = replace(data, id_column=reading.labelled.id_column or data.id_column, label_column=label_column)
    else:
        data = replace(data, id_column=None, label_column=None, split_column=None)
    context = replace(table.context, data=data)
    nodes = NodeList(ids.take(order), table.table.path, context, can_grow=False)
    node_files = NodeFiles(context)
    unread = table.table.columns[key].values[table.height :]  # A row of totals.
    node_files.node_table = Keyed(table.table, key, np.append(nodes_of_rows, np.full(len(unread), -1)))
    node_files.join(side_files, nodes)
    found = NodeSet(nodes.stored_ids(keep_text=table.table.typed and is_text(table.samples[key].values)), context)
    node_files.fill(found, has_own_order=False, labelled=is_labelled)
    found.columns = [column for column in found.columns if column.name in inputs or column.table is not table.table]
    if not is_labelled:
        found.split = None
        found.claimed = {name: column for name, column in found.claimed.items() if name not in CLAIMS}
    return found, nodes_of_rows


def _date_nodes(nodes: NodeSet, of_rows: np.ndarray, times: RowTimes, table: LinkedTable, context: Context) -> None:
    """Labelled rows that have a time are scored at that time, so that they do not see what followed them."""
    data = context.data
    is_asked_for = data.time_column is not None and not is_none(data.time_column, table.table.names)
    if data.outcome or nodes.cases or ((context.model_schema or data.time_column) and not is_asked_for):
        return
    column = times.origin.column
    if (table.lasts or times.is_start) and not (is_asked_for or data.wait):
        raise InputError(
            f"The rows of {table.name!r} begin at {column.name!r} and other rows follow them, so it matters when they "
            "are to be scored. Set data.wait to how long after that time, such as 0 or 30d. If the labels came after "
            "all the other rows, set data.time_column to none."
        )
    values = np.where(np.isnan(times.values), -np.inf, times.values)[np.argsort(of_rows)]
    nodes.times = times.origin._replace(values=values)
    nodes.claimed["time_column"] = table.time or column.name
    if table.time:
        nodes.columns = [each for each in nodes.columns if each.name != table.time]
        nodes.roles[table.time] = "time"


def _outcome_events(source: Source, times: Mapping[LinkedTable, RowTimes | None], context: Context) -> EdgeTable:
    table = outcome_table(list(times), context)
    name = table.name
    own = times[table]
    if own and own.is_start:
        raise InputError(f"The rows of {name!r} have no times, so no outcome can be read from them. Add their times.")
    if own and (undated := np.flatnonzero(np.isnan(own.values))).size:  # An input may lose a row, and a label may not.
        raise InputError(
            f"{table.table.path}, {table.table.place(int(undated[0]))} has no time, and data.outcome reads it. "
            "Fill it in, or remove the row."
        )
    found = [
        edges
        for edges in source.edges
        if edges.context.title == name and not edges.joins_nodes and edges.kinds[0] == source.label_kind
    ]
    found = [edges for edges in found if fold(edges.link) == fold(context.data.outcome_of)] or found
    if not found:
        raise InputError(f"No link leads from {name!r} to {source.label_kind!r}. Correct data.outcome_table.")
    if len(found) > 1:
        raise InputError(
            f"The rows of {name!r} lead to {source.label_kind!r} by {listed(edges.link for edges in found)}. "
            "Name the one that data.outcome is about as data.outcome_of."
        )
    return found[0]
