"""Files of features or labels that go with a graph: tables and JSON keyed by id, and arrays by position."""

import json
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from jat.graph.indicators import indicators
from jat_pipeline.errors import InputError, refusing
from jat_pipeline.runtime.arrow import TEXT
from jat_pipeline.runtime.limits import check_limit
from jat_pipeline.runtime.matrices import Matrix
from jat_pipeline.sources.arrays import Npz, read_npy, read_scipy_npz
from jat_pipeline.sources.joining.ids import drop_total_row, find_id_column, require_ids
from jat_pipeline.sources.joining.nodes import Nodes
from jat_pipeline.tables.cells import plain
from jat_pipeline.tables.opening import open_table
from jat_pipeline.tables.reading import Reading
from jat_pipeline.tables.table import Column, Table, starts_with
from jat_pipeline.tables.text_file import TextFile

_MOST_ARRAY_ROWS = 200_000_000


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
        return column.reordered(pa.array(rows, mask=rows < 0))


class JsonTable(Table):
    """`{id: value}` as two columns."""

    def __init__(self, path: Path, reading: Reading, name: str) -> None:
        super().__init__(path, reading)
        self.names = ["id", name]
        faulty = refusing(f"{path} is truncated or not valid JSON", "Save it again.", ValueError, RecursionError)
        with faulty, TextFile(path, reading).lines() as stream:
            pairs = json.load(stream, object_pairs_hook=tuple)
        if not isinstance(pairs, tuple) or not pairs:
            raise InputError(f'{path} must be one JSON object keyed by node id, such as {{"7": ...}}.')
        self.keys, self.cells = [key for key, _ in pairs], [value for _, value in pairs]
        self.columns = {"id": Column("id", pa.array(self.keys, TEXT), self)}

    def where(self, row: int) -> str:
        return f"{self.path}, key {self.keys[row]!r}"

    def load_labels(self) -> None:
        cells: list[Any] = self.cells
        if any(isinstance(cell, list) for cell in cells):
            cells = [cell if cell is None or isinstance(cell, list) else [cell] for cell in cells]
        try:
            values = plain(pa.array(cells, from_pandas=True))
        except (pa.ArrowException, OverflowError):
            raise InputError(f"{self.path} mixes kinds of label. Use all names or all numbers.") from None
        self.columns[self.names[1]] = Column(self.names[1], values, self)

    def as_matrix(self) -> tuple[Matrix, bool]:
        """(one row for each key, whether the lists were indices)."""
        for row, cell in enumerate(self.cells):
            if not isinstance(cell, list) or not all(type(item) in (int, float) for item in cell):
                raise InputError(f"{self.where(row)} must hold a list of feature indices, not {str(cell)[:40]}.")
        lengths, items = np.array([len(cell) for cell in self.cells]), np.array(list(chain(*self.cells)))
        same_length = lengths.min() == lengths.max() > 0
        if same_length and (items.dtype.kind == "f" or items.min() < 0 or (lengths[0] > 2 and items.max() <= 1)):
            return items.reshape(len(lengths), -1), False
        if len(items) and (items.dtype.kind != "i" or items.min() < 0):
            raise InputError(f"{self.path}: lists of different lengths must hold feature indices, from 0 up.")
        width = int(items.max(initial=0)) + 1
        check_limit("feature columns", width, self.path, "Renumber the features from 0.")
        rows = np.repeat(np.arange(len(lengths)), lengths)
        return indicators(rows, items.astype(np.int64), (len(lengths), width)), True


def read_array(path: Path) -> Matrix | None:
    """None for a file that is no array."""
    start = b"" if path.is_dir() else starts_with(path)
    if start.startswith(b"\x93NUMPY") or path.suffix == ".npy":
        return read_npy(path)
    if path.suffix != ".npz":
        return None
    file = Npz(path)
    if "format" in file.names:
        return read_scipy_npz(file, _MOST_ARRAY_ROWS)
    if len(file.names) != 1:
        raise InputError(f"{path} holds {len(file.names)} arrays. Save just one, with numpy.save or scipy's save_npz.")
    return file[file.names[0]]


def open_keyed(path: Path, reading: Reading, named: list[str | None], value_name: str) -> Table:
    if ".json" in path.suffixes[-2:]:
        return JsonTable(path, reading, value_name)
    return open_table(path, reading, named)


def join_table(table: Table, nodes: Nodes, header_setting: str, taken: list[str | None], unique: bool) -> Keyed:
    """`taken` are columns that settings claim, which therefore hold no ids."""
    reading = nodes.reading
    if isinstance(table, JsonTable):
        column = table.columns["id"]
    else:
        table.settle_header(header_setting, nodes.index.text)
        given = reading.data.id_column
        named = table.lookup(given) if given and not given.isdecimal() else None
        others = {found for name in taken if name and (found := table.lookup(name))}
        column = find_id_column(table, nodes.index.text, reading, others, named)
        drop_total_row(table, column.name, nodes.index.text, reading)
    ids = require_ids(column, unique or isinstance(table, JsonTable))
    places = nodes.join(ids, table.path, lambda unknown: (column.at(int(unknown.argmax())), int(unknown.argmax())))
    return Keyed(table, column.name, places)
