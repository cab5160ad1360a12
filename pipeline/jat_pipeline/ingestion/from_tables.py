"""Reading a source of edge tables, with any node tables and side files."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat_pipeline.artifacts.schema import node_table
from jat_pipeline.errors import InputError, listed, nearest
from jat_pipeline.ingestion.edge_ends import attribute_columns, choose_ends
from jat_pipeline.ingestion.edge_labels import (
    edge_label_column,
    give_settings_to_edges,
    read_labelled_edges,
)
from jat_pipeline.ingestion.edge_rows import EdgeRows, End, ids_of, join_ends
from jat_pipeline.ingestion.edge_table import EdgeTable
from jat_pipeline.ingestion.ids import drop_total_row, find_id_column, require_ids
from jat_pipeline.ingestion.inputs import HISTORY, SIDE_FILES, edges_part
from jat_pipeline.ingestion.keyed import Keyed
from jat_pipeline.ingestion.kind_names import check_one_kind, kind_of_file
from jat_pipeline.ingestion.node_files import CLAIMS, NodeFiles, open_node_table
from jat_pipeline.ingestion.node_list import NodeList
from jat_pipeline.ingestion.source import NodeSet, Source
from jat_pipeline.runtime.arrow import TEXT
from jat_pipeline.runtime.spelling import fold
from jat_pipeline.settings.links import LINKS
from jat_pipeline.settings.tables import EdgeSettings, edge_settings
from jat_pipeline.tables.cells import as_integers, is_text, matches
from jat_pipeline.tables.context import Context
from jat_pipeline.tables.opening import Input, open_table
from jat_pipeline.tables.shapes import check_shape
from jat_pipeline.tables.stacked import StackedTable
from jat_pipeline.tables.table import Table

EndsByTable = list[list[End]]  # For each edge table, the ends at which one kind of node stands.


def read_tables(files: Mapping[str, Input], context: Context) -> Source:
    settings = edge_settings(context.data)
    kinds = sorted({kind for each in settings for kind in each.kinds})
    _check_kinds(kinds, context)
    contexts = {kind: context.for_nodes(kind) for kind in kinds}
    tables = {
        kind: open_node_table(files[part], contexts[kind]) for kind in kinds if (part := node_table(kind)) in files
    }
    opened = [_open_edges(files[edges_part(number)], each, tables, context) for number, each in enumerate(settings)]
    for kind, table in tables.items():
        table.settle_header("nodes_header", next(t for t, s in zip(opened, settings, strict=True) if kind in s.kinds))
    label = edge_label_column(opened, tables, files, context)
    if label:
        context = give_settings_to_edges(opened[0], label, tables, files, context)
        contexts = {kind: replace(each, data=context.data) for kind, each in contexts.items()}
        if HISTORY in files:
            earlier = _open_edges(files[HISTORY], settings[0], tables, context)
            opened[0] = StackedTable(earlier, opened[0])
    time = context.data.time_column
    optional = ["time_column"] if time and not time.isdecimal() and any(table.lookup(time) for table in opened) else []
    if "" in tables:  # Before the edges are read, which may take minutes.
        for setting in ("id_column",) if {"features", "labels"} & set(files) else ("id_column", *CLAIMS):
            if (wanted := getattr(context.data, setting)) and setting not in (*context.optional, *optional):
                tables[""].find(wanted, setting)

    edges = [_load_edges(opened[0], settings[0], tables.get(""), label)]
    edges += [_load_edges(table, each, tables.get("")) for table, each in zip(opened[1:], settings[1:], strict=True)]
    ends = {
        kind: [[end for end, its in zip(pair, table.kinds, strict=True) if its == kind] for table, pair in edges]
        for kind in kinds
    }
    labelled = not label and context.data.task != LINKS
    side_files = {part: files[part] for part in SIDE_FILES if part in files}
    if kinds == [""]:
        for _, pair in edges:
            check_one_kind(*pair)
            if not tables:
                _check_for_strays(pair)
        own = contexts[""].may_lack(*optional)
        source = Source({"": _read_kind(ends[""], tables.get(""), side_files, own, labelled)}, [])
    else:
        source = _read_kinds(ends, tables, side_files, contexts, labelled)
        _check_claims(source, tables, context.may_lack(*optional))
    if not len(source.ids):
        raise InputError(f"{files['edges']} has no edges, and no other file names a node. Set data.nodes.")
    for loaded, (sources, targets) in edges:
        loaded.join(sources.nodes, targets.nodes, source.rows)
        source.edges.append(loaded)
    if label:
        source.labelled_edges = read_labelled_edges(source.edges[0], label)
    return source


def _check_kinds(kinds: list[str], context: Context) -> None:
    data = context.data
    for setting, named in (("node_tables", data.node_tables or ()), ("label_kind", filter(None, [data.label_kind]))):
        for kind in named:
            if kind not in kinds:
                raise InputError(
                    f"data.{setting} names the kind {kind!r}, and the edges join {listed(kinds)}.{nearest(kind, kinds)}"
                )


def _open_edges(file: Input, settings: EdgeSettings, nodes: dict[str, Table], context: Context) -> Table:
    data = settings.data
    own = context.for_edges(settings.name, data)
    if settings.path:  # What a model passes on is about the first table.
        own = replace(own, optional=frozenset())
    table = open_table(file, own, [data.source_column, data.target_column, *settings.kinds, *(data.edge_columns or ())])
    check_shape(table)
    table.settle_header("edges_header", nodes.get(settings.kinds[0]) or nodes.get(settings.kinds[1]))
    return table


def _load_edges(
    table: Table, settings: EdgeSettings, nodes: Table | None, label: str | None = None
) -> tuple[EdgeTable, tuple[End, End]]:
    ends = choose_ends(table, nodes, label and table.lookup(label)) if table.names else ("source", "target")
    attributes = attribute_columns(table, ends)
    rows = EdgeRows(table, [*ends, *attributes])
    named = ends if table.has_header and table.names else None
    return EdgeTable(rows, settings.kinds, named, attributes), (End(rows, ends[0]), End(rows, ends[1]))


def _check_for_strays(ends: tuple[End, End]) -> None:
    """With no node table to check against, `NaN` or a row of units among numbers would become a node."""
    table = ends[0].rows.table
    if table.typed or table.context.data.unknown_nodes == "add":
        return
    ids = ids_of([end.all_ids for end in ends])
    strays = ids.filter(~matches(ids, r"^-?[0-9]+$"))
    for column in (end.all_ids for end in ends) if 0 < len(strays) <= 0.1 * len(ids) else ():
        column.refuse_value(
            pc.is_in(column.values, strays).to_numpy(zero_copy_only=False),
            "is not a whole number like nearly all the other ids. Correct it or, if it is a node, set "
            "data.unknown_nodes to add.",
        )


def _read_kinds(
    ends: dict[str, EndsByTable],
    tables: dict[str, Table],
    files: dict[str, Input],
    contexts: dict[str, Context],
    labelled: bool,
) -> Source:
    """The side `files` describe one kind. A column that a setting names may be in any kind's table."""
    context = next(iter(contexts.values()))
    owner = context.data.label_kind
    if files and owner is None and len(ends) == 1:
        owner = next(iter(ends))
    elif files and owner is None:
        headings = {kind: {fold(end.name) for pair in own for end in pair} for kind, own in ends.items()}
        ids = {kind: _known_ids(own, all_of_them=True) for kind, own in ends.items()}
        owner = kind_of_file(next(iter(files.values())), ids, headings, context)
    if owner and "nodes" in files:
        if owner in tables:
            raise InputError(f"data.nodes and data.node_tables both describe {owner!r}. Keep one of them.")
        tables[owner] = open_node_table(files["nodes"], contexts[owner])
        tables[owner].settle_header("nodes_header", _known_ids(ends[owner], all_of_them=True))
    only_owner_has_labels = context.data.label_kind is not None or "labels" in files
    nodes = {
        kind: _read_kind(
            own,
            tables.get(kind),
            files if kind == owner else {},
            contexts[kind].may_lack(*CLAIMS),
            labelled=labelled and (kind == owner or not only_owner_has_labels),
        )
        for kind, own in ends.items()
    }
    found = [kind for kind, each in nodes.items() if each.labels or each.cases]
    return Source(nodes, [], found[0] if len(found) == 1 and owner in (None, found[0]) else None)


def _check_claims(source: Source, tables: dict[str, Table], context: Context) -> None:
    for setting in CLAIMS:
        if (wanted := getattr(context.data, setting)) and setting not in (*source.claimed, *context.optional):
            names = [name for table in tables.values() for name in table.names]
            raise InputError(
                f"No node table has a column {wanted!r} (data.{setting}).{nearest(wanted, names)} "
                f"Their columns are: {listed(names, 20) or 'none, without data.node_tables'}."
            )


def _known_ids(ends: EndsByTable, all_of_them: bool) -> pa.Array:
    return ids_of([end.all_ids if all_of_them else end.sampled_ids for pair in ends for end in pair])


def _read_kind(
    ends: EndsByTable, table: Table | None, files: dict[str, Input], context: Context, labelled: bool = True
) -> NodeSet:
    """Read one kind's nodes, and join the `ends` to them. Without a table, they are those that any file names."""
    node_files = NodeFiles(context)
    known = _known_ids(ends, all_of_them=table is None)
    if table is None:
        nodes = NodeList(known, None, context)
        id_column = next(end.sampled_ids for pair in ends for end in pair)
    else:
        data = context.data
        taken = set() if "labels" in files else {table.lookup(getattr(data, setting) or "") for setting in CLAIMS}
        id_column = find_id_column(table, known, taken, table.lookup(data.id_column) if data.id_column else None)
        drop_total_row(table, id_column.name, known)
        nodes = NodeList(require_ids(id_column, unique=True), table.path, context)
        node_files.node_table = Keyed(table, id_column.name, np.arange(len(nodes)))
        for pair in filter(None, ends):
            join_ends(pair, nodes)
    node_files.join(files, nodes)
    if table is None:
        _sort_by_id(nodes, node_files)
        for pair in filter(None, ends):
            join_ends(pair, nodes)
    found = NodeSet(nodes.stored_ids(keep_text=id_column.table.typed and is_text(id_column.values)), context)
    if table:
        found.dialect = table.dialect
        found.claimed["id_column"] = id_column.name
    node_files.fill(found, has_own_order=table is not None, labelled=labelled)
    pa.default_memory_pool().release_unused()  # The hash tables of the ids are large.
    return found


def _sort_by_id(nodes: NodeList, node_files: NodeFiles) -> None:
    heights = [array.shape[0] for _, array in node_files.arrays.values() if array.ndim]
    numbers = as_integers(nodes.ids)
    if heights and numbers is not None and len(numbers) and pc.min(numbers).as_py() >= 0:
        # Rows past the last id are isolated nodes only if a second array agrees. Otherwise the height is wrong.
        last = pc.max(numbers).as_py()
        if last + 1 == heights[0] or (len(heights) == 2 and heights[0] == heights[1] > last):
            nodes.add(pa.array(np.arange(heights[0])).cast(TEXT))
            numbers = as_integers(nodes.ids)
    order = pc.sort_indices(nodes.ids if numbers is None else numbers)
    nodes.ids = nodes.ids.take(order)
    renumbered = np.append(np.argsort(order.to_numpy()), -1)
    for keyed in filter(None, (node_files.label_table, node_files.feature_table)):
        keyed.nodes = renumbered[keyed.nodes]
