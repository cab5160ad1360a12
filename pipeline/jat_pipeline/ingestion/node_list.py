"""The list of one kind's nodes, and what happens when a file names one that is not in it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat_pipeline.errors import InputError, listed
from jat_pipeline.ingestion.ids import as_stored, comparable, id_text
from jat_pipeline.runtime.arrow import indices_in
from jat_pipeline.runtime.limits import check_limit
from jat_pipeline.tables.cells import flags
from jat_pipeline.tables.context import Context
from jat_pipeline.tables.spreadsheet import unguarded
from jat_pipeline.tables.table import Column
from jat_pipeline.tables.unicode_forms import in_one_form, note_merged


class NodeList:
    """`listed_in` is the file that lists all the nodes. Without one, any file may add to them."""

    def __init__(self, ids: pa.Array, listed_in: Path | None, context: Context, can_grow: bool = True) -> None:
        self.ids = ids if listed_in else pc.unique(in_one_form(ids))  # As text.
        self.listed_in = listed_in
        self.context = context
        self.can_grow = can_grow
        check_limit("nodes", len(self.ids), listed_in or "The edge list")

    def __len__(self) -> int:
        return len(self.ids)

    def stored_ids(self, keep_text: bool) -> pa.Array:
        schema = self.context.model_schema
        return as_stored(self.ids, keep_text or bool(schema and schema.ids_are_text))

    def add(self, ids: pa.Array) -> None:
        """Append those that are not nodes yet, in the order in which they come."""
        self.ids = pc.unique(pa.concat_arrays([self.ids, ids.drop_null()]))

    def join(self, columns: Sequence[Column]) -> list[np.ndarray]:
        """For some columns of one table, give each cell's node, or -1 for a cell whose row is dropped."""
        path = columns[0].table.path
        engine = self.context.engine
        ids = pa.concat_arrays([id_text(column.values, column.at) for column in columns])
        nodes = engine.indices_in(ids, self.ids)
        if (nodes < 0).any():
            ids = unguarded(self._respelled(ids, nodes, path), self.ids)
            nodes = engine.indices_in(ids, self.ids)
        unknown = (nodes < 0) & flags(ids.is_valid())
        if unknown.any() and self._admits(ids, unknown, columns):
            self.add(ids.filter(unknown))
            nodes = engine.indices_in(ids, self.ids)
        return _by_column(nodes, columns)

    def _respelled(self, ids: pa.Array, exact: np.ndarray, path: Path) -> pa.Array:
        """The ids as the nodes spell them, and each new one in one way. `exact` are the plain matches."""
        nodes = np.where(exact >= 0, exact, indices_in(comparable(ids), comparable(self.ids)))
        spelled = pc.coalesce(self.ids.take(pa.array(nodes, mask=nodes < 0)), in_one_form(ids))
        changed = spelled.filter(pc.and_not(pc.not_equal(spelled, ids), pc.string_is_ascii(ids)))
        note_merged(changed, f"id(s) of {path.name}", self.context)
        return spelled

    def _admits(self, ids: pa.Array, unknown: np.ndarray, columns: Sequence[Column]) -> bool:
        """Whether the unknown ids become nodes. Otherwise their rows are dropped, or the input is refused."""
        table = columns[0].table
        policy = self.context.data.unknown_nodes
        count = len(ids.filter(unknown).unique())
        few_match = 2 * np.count_nonzero(unknown) > len(ids)
        if self.listed_in is None and not (few_match and len(self) and policy == "error"):
            return True
        owner = self.listed_in or "the edge list"
        if policy == "add" and self.can_grow:
            self.context.note(f"Added {count:,} node(s) that {table.path.name} names and {Path(owner).name} does not.")
            return True
        if policy == "drop":
            self.context.note(f"Dropped {count:,} unknown node(s) of {table.path.name}, with their rows.")
            return False
        fix = f"Add them there, or set data.unknown_nodes to {'drop or add' if self.can_grow else 'drop'}."
        if few_match:
            fix = (
                f"Most ids do not match: that file has {listed(self.ids[:3].to_pylist())}. Export both with "
                "the same ids, leading zeros and case included, or set data.id_column."
            )
        row, first = min(
            (column.row_of(int(marked.argmax())), str(column.values[marked.argmax()]))
            for column, marked in zip(columns, _by_column(unknown, columns), strict=True)
            if marked.any()
        )
        raise InputError(
            f"{table.path}, {table.place(row)}: node {first!r} is not in {owner} ({count:,} unknown in all). {fix}"
        )


def _by_column(array: np.ndarray, columns: Sequence[Column]) -> list[np.ndarray]:
    return np.split(array, np.cumsum([len(column.values) for column in columns[:-1]], dtype=int))
