"""Edge tables, with optional node tables and side files."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from jat_pipeline.errors import InputError, listed, nearest
from jat_pipeline.settings.tables import EdgeSettings, edge_settings
from jat_pipeline.sources.joining.edge_rows import HeldRows, RowReader
from jat_pipeline.sources.joining.edges import Edges, read_edges
from jat_pipeline.sources.joining.ids import IdIndex
from jat_pipeline.sources.joining.kind_names import check_one_kind, kind_of_file
from jat_pipeline.sources.joining.one_kind import Use, read_nodes
from jat_pipeline.sources.kinds import combined
from jat_pipeline.sources.shapes import check_shape
from jat_pipeline.sources.source import Source
from jat_pipeline.tables.cells import fold, matches
from jat_pipeline.tables.opening import open_table
from jat_pipeline.tables.reading import Reading
from jat_pipeline.tables.table import Table

_CLAIMS = ("label_column", "split_column", "time_column")
_SIDE_FILES = ("labels", "nodes", "features")


def edges_part(number: int) -> str:
    """The key of an edge table among the files."""
    return f"edges {number + 1}" if number else "edges"


def nodes_part(kind: str) -> str:
    return f"nodes of {kind}" if kind else "nodes"


def read(files: dict[str, Path], reading: Reading, read_rows: RowReader = HeldRows) -> Source:
    settings = edge_settings(reading.data)
    kinds = sorted({kind for each in settings for kind in each.kinds})
    _check_kinds(kinds, reading)
    tables = {kind: _open_nodes(files[nodes_part(kind)], reading) for kind in kinds if nodes_part(kind) in files}
    opened = [_open_edges(files[edges_part(n)], each, tables, reading) for n, each in enumerate(settings)]
    for kind, table in tables.items():
        table.settle_header("nodes_header", next(t for t, s in zip(opened, settings, strict=True) if kind in s.kinds))
    time = reading.data.time_column
    if time and not time.isdecimal() and any(table.lookup(time) for table in opened):
        reading = replace(reading, optional=reading.optional | {"time_column"})
    if "" in tables:
        _check_named_columns(tables[""], reading, only_table=not {"features", "labels"} & set(files))

    edges = [read_edges(table, tables.get(""), read_rows) for table in opened]
    reading.ends[:] = edges[0].ends or ()
    uses = {kind: list[Use]() for kind in kinds}
    for each, found in zip(settings, edges, strict=True):
        for kind in set(each.kinds):
            uses[kind].append(Use(found, [side for side in (0, 1) if each.kinds[side] == kind]))
    side = {part: files[part] for part in _SIDE_FILES if part in files}
    parts = _each_kind(uses, tables, side, reading) if all(kinds) else _no_kinds(uses[""], tables, side, reading)
    if not any(len(part.ids) for part in parts.values()):
        raise InputError(f"{files['edges']} has no edges, and no other file names a node. Set data.nodes.")

    joined = []
    for each, found in zip(settings, edges, strict=True):
        places = [next(use.places for use in uses[kind] if use.edges is found) for kind in each.kinds]
        joined.append(found.joined(each, *places))
    if not any(rows.rows.stop for rows, _, _ in joined):
        reading.note(f"{files['edges'].name} has no edges, so each node is classified alone.")
    return combined(parts, joined)


def _check_kinds(kinds: list[str], reading: Reading) -> None:
    data = reading.data
    for setting, named in (("node_tables", data.node_tables or ()), ("label_kind", filter(None, [data.label_kind]))):
        for kind in (kind for kind in named if kind not in kinds):
            raise InputError(
                f"data.{setting} names the kind {kind!r}, and the edges join {listed(kinds)}.{nearest(kind, kinds)}"
            )


def _open_nodes(path: Path, reading: Reading) -> Table:
    data = reading.data
    named = [data.id_column, *(getattr(data, claim) for claim in _CLAIMS), *data.ignore_columns]
    return open_table(path, reading, [*named, *(data.feature_columns or ()), *(data.text_columns or ())])


def _open_edges(path: Path, settings: EdgeSettings, nodes: dict[str, Table], reading: Reading) -> Table:
    data = settings.data
    own = replace(reading, data=data, optional=frozenset() if settings.path else reading.optional)
    table = open_table(path, own, [data.source_column, data.target_column, *settings.kinds, *(data.edge_columns or ())])
    check_shape(table)
    table.settle_header("edges_header", nodes.get(settings.kinds[0]) or nodes.get(settings.kinds[1]))
    return table


def _check_named_columns(table: Table, reading: Reading, only_table: bool) -> None:
    """Before the edges are read, which may take minutes."""
    for setting in ("id_column", *_CLAIMS) if only_table else ("id_column",):
        if (wanted := getattr(reading.data, setting)) and setting not in reading.optional:
            table.find(wanted, setting)


def _no_kinds(uses: list[Use], tables: dict[str, Table], files: dict[str, Path], reading: Reading) -> dict[str, Source]:
    for use in uses:
        check_one_kind(use.edges, reading)
        if not tables and reading.data.unknown_nodes != "add" and not use.edges.table.typed:
            _check_for_strays(use.edges)
    return {"": read_nodes(uses, _known_ids(uses), tables.get(""), files, reading)}


def _each_kind(
    uses: dict[str, list[Use]], tables: dict[str, Table], files: dict[str, Path], reading: Reading
) -> dict[str, Source]:
    """The side `files` describe one kind. A column that a setting names may be in any kind's table."""
    ids, owner = {kind: _known_ids(each) for kind, each in uses.items()}, reading.data.label_kind
    if files and owner is None:
        headings = {k: {fold(u.edges.ends[s]) for u in uses[k] if u.edges.ends for s in u.sides} for k in uses}
        owner = next(iter(uses)) if len(uses) == 1 else kind_of_file(next(iter(files.values())), ids, headings, reading)
    if owner and "nodes" in files:
        if owner in tables:
            raise InputError(f"data.nodes and data.node_tables both describe {owner!r}. Keep one of them.")
        tables[owner] = _open_nodes(files["nodes"], reading)
        tables[owner].settle_header("nodes_header", ids[owner])
    parts, only_owner = {}, reading.data.label_kind is not None or "labels" in files
    for kind in uses:
        own = replace(reading, optional=reading.optional | set(_CLAIMS), used_columns={})
        side, labelled = files if kind == owner else {}, kind == owner or not only_owner
        parts[kind] = read_nodes(uses[kind], ids[kind], tables.get(kind), side, own, labelled)
        reading.used_columns |= {claim: own.used_columns[claim] for claim in _CLAIMS if claim in own.used_columns}
    for claim in (claim for claim in _CLAIMS if claim not in reading.used_columns and claim not in reading.optional):
        if wanted := getattr(reading.data, claim):
            names = [name for table in tables.values() for name in table.names]
            raise InputError(
                f"No node table has a column {wanted!r} (data.{claim}).{nearest(wanted, names)} "
                f"Their columns are: {listed(names, 20) or 'none, without data.node_tables'}."
            )
    labelled_kinds = [kind for kind, part in parts.items() if part.labels]
    if len(labelled_kinds) == 1 and owner in (None, labelled_kinds[0]):
        reading.used_columns["label_kind"] = labelled_kinds[0]
    return parts


def _known_ids(uses: list[Use]) -> pa.Array:
    index = IdIndex(uses[0].ids)
    for use in uses[1:]:
        index.add(use.ids)
    return index.text


def _check_for_strays(edges: Edges) -> None:
    """With no node table to check against, `NaN` or a row of units among numbers would become a node."""
    strays = ~matches(edges.ids, r"^-?[0-9]+$")
    if 0 < np.count_nonzero(strays) <= 0.1 * len(strays):
        place, number = edges.first_use(strays)
        raise InputError(
            f"{place}: {edges.ids[number].as_py()!r} is not a whole number like nearly all the other ids. Correct "
            "it or, if it is a node, set data.unknown_nodes to add."
        )
