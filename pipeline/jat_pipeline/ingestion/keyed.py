"""Files of features or labels that go with a graph: tables and JSON keyed by id, and arrays by position."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from jat.graph.indicators import indicators
from jat_pipeline.errors import InputError, refusing
from jat_pipeline.importers.arrays import read_array
from jat_pipeline.ingestion.ids import drop_total_row, find_id_column, find_repeating_id_column, require_ids
from jat_pipeline.ingestion.node_list import NodeList
from jat_pipeline.runtime.arrow import TEXT
from jat_pipeline.runtime.limits import check_limit
from jat_pipeline.runtime.matrices import Matrix
from jat_pipeline.tables.cells import plain
from jat_pipeline.tables.containers.container import Section
from jat_pipeline.tables.context import Context
from jat_pipeline.tables.opening import Input, open_table
from jat_pipeline.tables.table import ArrowTable, Column, InMemory, Table
from jat_pipeline.tables.text_file import TextFile


@dataclass
class Keyed:
    """A table whose row r belongs to node `nodes[r]`, or to none if that is -1."""

    table: Table
    id_column: str
    nodes: np.ndarray

    def by_node(self, name: str, num_nodes: int) -> Column:
        column = self.table.columns[name]
        if len(self.nodes) == num_nodes and np.array_equal(self.nodes, np.arange(num_nodes)):
            return column
        rows = np.full(num_nodes, -1)
        rows[self.nodes[self.nodes >= 0]] = np.flatnonzero(self.nodes >= 0)
        return column.take(pa.array(rows, mask=rows < 0))


class JsonTable(ArrowTable):
    """A mapping from ids to values, as a table whose second column is filled by `load_labels` or `as_matrix`."""

    def __init__(self, path: Path, context: Context, pairs: Sequence[tuple[str, Any]]) -> None:
        keys = [key for key, _ in pairs]
        super().__init__(path, context, pa.table({"id": pa.array(keys, TEXT)}), lambda row: f"key {keys[row]!r}")
        self.cells = [value for _, value in pairs]

    def load_labels(self) -> Column:
        cells = self.cells
        if any(isinstance(cell, list) for cell in cells):
            cells = [cell if cell is None or isinstance(cell, list) else [cell] for cell in cells]
        try:
            return Column("label", plain(pa.array(cells, from_pandas=True)), self)
        except (pa.ArrowException, OverflowError):
            raise InputError(f"{self.path} mixes kinds of label. Use all names or all numbers.") from None

    def as_matrix(self) -> tuple[Matrix, bool]:
        """Return a row for each key, and whether the lists were indices."""
        for row, cell in enumerate(self.cells):
            if not isinstance(cell, list) or not all(type(item) in (int, float) for item in cell):
                raise InputError(
                    f"{self.path}, {self.place(row)} must hold a list of feature indices, not {str(cell)[:40]}."
                )
        lengths = np.array([len(cell) for cell in self.cells])
        items = np.array(list(chain(*self.cells)))
        same_length = lengths.min() == lengths.max() > 0
        if same_length and (items.dtype.kind == "f" or items.min() < 0 or (lengths[0] > 2 and items.max() <= 1)):
            return items.reshape(len(lengths), -1), False
        if len(items) and (items.dtype.kind != "i" or items.min() < 0):
            raise InputError(f"{self.path}: lists of different lengths must hold feature indices, from 0 up.")
        width = int(items.max(initial=0)) + 1
        check_limit("feature columns", width, self.path, "Renumber the features from 0.")
        rows = np.repeat(np.arange(len(lengths)), lengths)
        return indicators(rows, items.astype(np.int64), (len(lengths), width)), True


def array_in(file: Input) -> Matrix | None:
    """The array that a file or an object is, or None if it is none."""
    if isinstance(file, Path):
        return read_array(file)
    return None if isinstance(file, Section) or isinstance(file.content, pa.Table | dict) else file.content


def open_keyed(file: Input, context: Context, named: Sequence[str | None] = ()) -> Table:
    if isinstance(file, InMemory) and isinstance(file.content, dict):
        return JsonTable(Path(file.name), context, list(file.content.items()))
    if not isinstance(file, Path) or ".json" not in file.suffixes[-2:]:
        return open_table(file, context, named)
    faulty = refusing(f"{file} is truncated or not valid JSON", "Save it again.", ValueError, RecursionError)
    with faulty, TextFile(file, context).lines() as stream:
        pairs = json.load(stream, object_pairs_hook=tuple)
    if not isinstance(pairs, tuple) or not pairs:
        raise InputError(f'{file} must be one JSON object keyed by node id, such as {{"7": ...}}.')
    return JsonTable(file, context, pairs)


def join_table(table: Table, nodes: NodeList, header_setting: str, taken: Sequence[str | None], unique: bool) -> Keyed:
    """`taken` are columns that settings claim, which therefore hold no ids."""
    if isinstance(table, JsonTable):
        column = table.columns["id"]
    else:
        table.settle_header(header_setting, nodes.ids)
        given = nodes.context.data.id_column
        named = table.lookup(given) if given and not given.isdecimal() else None
        find = find_id_column if unique else find_repeating_id_column
        column = find(table, nodes.ids, {table.lookup(name) for name in taken if name}, named)
        drop_total_row(table, column.name, nodes.ids)
    require_ids(column, unique or isinstance(table, JsonTable))
    return Keyed(table, column.name, nodes.join([column])[0])
