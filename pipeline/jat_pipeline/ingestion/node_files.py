"""Giving each column and side file its part: label, split, time or possible feature."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

from jat.graph.indicators import indicators
from jat.tasks.splits import SPLITS
from jat_pipeline.artifacts.schema import ColumnType
from jat_pipeline.errors import InputError, listed
from jat_pipeline.importers.arrays import checked_features
from jat_pipeline.ingestion import given_splits, label_times, labels
from jat_pipeline.ingestion.keyed import JsonTable, Keyed, array_in, join_table, open_keyed
from jat_pipeline.ingestion.node_list import NodeList
from jat_pipeline.ingestion.source import CaseTable, NodeSet
from jat_pipeline.ingestion.typed_columns import Times
from jat_pipeline.runtime.matrices import Matrix, as_dense
from jat_pipeline.runtime.spelling import fold
from jat_pipeline.tables.casting import cast_numbers
from jat_pipeline.tables.cells import as_integers, flags, is_text
from jat_pipeline.tables.context import Context
from jat_pipeline.tables.header import LABEL_NAMES
from jat_pipeline.tables.inference import declared_type
from jat_pipeline.tables.names import is_row_counter
from jat_pipeline.tables.opening import Input, open_table
from jat_pipeline.tables.table import Column, Table

CLAIMS = ("label_column", "split_column", "time_column")  # The settings that give a column a part of its own.
_MASK_NAMES = {
    form.format(word): split
    for split, words in zip(SPLITS, given_splits.SPLIT_WORDS, strict=True)
    for word in words
    for form in ("{}mask", "is{}", "in{}")
}


def open_node_table(file: Input, context: Context) -> Table:
    data = context.data
    named = [data.id_column, *(getattr(data, setting) for setting in CLAIMS), *data.ignore_columns]
    return open_table(file, context, [*named, *(data.feature_columns or ()), *(data.text_columns or ())])


def _holds_captions(column: Column) -> bool:
    """Whether nearly every node has a name of its own here. Graph editors call a node's caption its label."""
    filled = column.values.drop_null()
    return is_text(filled) and len(filled.unique()) > max(2, 0.9 * len(filled))


def _one_case_a_node(nodes: NodeSet, own: Keyed, times: list[Column]) -> CaseTable:
    """Its nodes are those whose rows have a label or a time."""
    rows = np.flatnonzero(own.nodes >= 0)
    matters = np.any([flags(column.values.is_valid())[rows] for column in times], axis=0)
    if nodes.labels:
        matters |= nodes.labels.present[own.nodes[rows]]
    found, firsts = np.unique(own.nodes[rows[matters]], return_index=True)
    split = None if nodes.split is None else nodes.split[found]
    cells = [column.take(rows[matters][firsts]) for column in times]
    return CaseTable(found, cells, nodes.labels and nodes.labels.of(found), split, repeats=False)


@dataclass
class NodeFiles:
    """The node table and the side files, joined to the nodes."""

    context: Context
    attributes: Keyed | None = None  # Of the nodes of a file that holds a whole graph.
    node_table: Keyed | None = None
    label_table: Keyed | None = None
    feature_table: Keyed | None = None
    arrays: dict[str, tuple[Input, Matrix]] = field(default_factory=dict)
    _roles: dict[tuple[Path, str], str] = field(default_factory=dict)
    _claimed: dict[str, str] = field(default_factory=dict)

    def join(self, files: Mapping[str, Input], nodes: NodeList) -> None:
        data = self.context.data
        claimed = [getattr(data, setting) for setting in CLAIMS]
        for part, header in (("features", "nodes_header"), ("labels", "labels_header")):
            if part not in files:
                continue
            if (array := array_in(files[part])) is not None:
                self.arrays[part] = files[part], array
                continue
            table = open_keyed(files[part], self.context, [data.id_column, *claimed])
            keyed = join_table(table, nodes, header, claimed if part == "labels" else [], unique=part == "features")
            if part == "labels":
                self.label_table = keyed
            else:
                self.feature_table = keyed

    def fill(self, nodes: NodeSet, has_own_order: bool, labelled: bool = True) -> None:
        """`has_own_order` says that an array's rows may follow the order of the nodes."""
        for keyed in self._tables():
            self._roles[keyed.table.path, keyed.id_column] = "id"
        times = self._claim_label_times()
        own = self.label_table
        if own and any(label_times.has_repeats(own, column) for column in times):
            self._fill_cases(nodes, own, times)
        else:
            if found := self._claim("time_column", "time", lambda keyed, column: False):
                nodes.times = Times.read(found[0].by_node(found[1].name, len(nodes.ids)))
            self._fill_split(nodes)
            if labelled:
                self._fill_labels(nodes, has_own_order)
            if own and times and not nodes.times:
                nodes.cases = _one_case_a_node(nodes, own, times)
        self._fill_features(nodes, has_own_order)
        nodes.roles = {name: role for (_, name), role in self._roles.items()}
        nodes.claimed |= self._claimed

    def _claim_label_times(self) -> list[Column]:
        """The columns of the table of labels that could hold each label's moment."""
        if (own := self.label_table) is None:
            return []
        data = self.context.data
        named = {setting: own.table.lookup(name) for setting in CLAIMS if (name := getattr(data, setting))}
        times = label_times.time_columns(own, set(named.values()))
        if (name := named.get("time_column")) and not data.label_time_column:
            if not label_times.has_repeats(own, own.table.columns[name]):
                return []
            times = [own.table.columns[name]]
            self._claimed["time_column"] = name
        self._roles |= {(own.table.path, column.name): "label's time" for column in times}
        return times

    def _fill_cases(self, nodes: NodeSet, own: Keyed, times: list[Column]) -> None:
        """Reads the labels and the split for each node at each of its moments, as if those cases were the nodes."""
        of_rows, firsts = label_times.cases_of_rows(own, label_times.read_moments(times).values)
        cases = NodeSet(nodes.ids.take(own.nodes[firsts]), self.context)
        by_case = Keyed(own.table, own.id_column, of_rows)
        alone = NodeFiles(self.context, label_table=by_case, _roles=self._roles, _claimed=self._claimed)
        alone._fill_split(cases)
        alone._fill_labels(cases, has_own_order=False)
        nodes.cases = CaseTable(own.nodes[firsts], [times[0].take(firsts)], cases.labels, cases.split, repeats=True)
        roles = {fold(self._claimed.get(f"{role}_column", "")): role for role in ("label", "split")}
        for keyed, column in self._free():  # The same column in another file must not become a feature.
            if fold(column.name) in roles:
                self._roles[keyed.table.path, column.name] = roles[fold(column.name)]

    def _tables(self) -> list[Keyed]:
        return list(filter(None, (self.label_table, self.node_table, self.attributes, self.feature_table)))

    def _free(self) -> list[tuple[Keyed, Column]]:
        """The columns that have no part yet, and are not to be ignored."""
        return [
            (keyed, column)
            for keyed in self._tables()
            for name, column in keyed.table.columns.items()
            if (keyed.table.path, name) not in self._roles and declared_type(column) != "ignore"
        ]

    def _claim(self, setting: str, role: str, guess: Callable[[Keyed, Column], bool]) -> tuple[Keyed, Column] | None:
        """The column that a setting names or, if it names none, the only one that `guess` accepts."""
        wanted = getattr(self.context.data, setting)
        tables = [keyed for keyed in self._tables() if not isinstance(keyed.table, JsonTable)]
        if wanted is None:
            found = [(keyed, column) for keyed, column in self._free() if guess(keyed, column)]
            found = [pair for pair in found if pair[0] is found[0][0]]
            if len(found) > 1:
                raise InputError(
                    f"Columns {listed(c.name for _, c in found)} could each be the {role}. Set data.{setting}."
                )
        else:
            found = [(k, k.table.columns[name]) for k in tables if (name := k.table.lookup(wanted)) is not None]
            if not found and setting not in self.context.optional:
                if not tables:
                    raise InputError(f"data.{setting} needs a table to look in. Set data.nodes or data.labels.")
                tables[0].table.find(wanted, setting)
        if not found:
            return None
        keyed, column = found[0]
        if taken := self._roles.get((keyed.table.path, column.name)):
            raise InputError(f"Column {column.name!r} of {keyed.table.path} cannot be both the {taken} and the {role}.")
        self._roles[keyed.table.path, column.name] = role
        for other, twin in self._free():  # The same column in another file must not become a feature.
            if other.table.has_header and keyed.table.has_header and fold(twin.name) == fold(column.name):
                self._roles[other.table.path, twin.name] = role
        self._claimed[setting] = column.name
        return keyed, column

    def _fill_split(self, nodes: NodeSet) -> None:
        data = self.context.data
        count = len(nodes.ids)

        def is_split(keyed: Keyed, column: Column) -> bool:
            is_label = data.label_column is not None and keyed.table.lookup(data.label_column) == column.name
            return not is_label and (fold(column.name) == "split" or given_splits.looks_like_split(column))

        if found := self._claim("split_column", "split", is_split):
            nodes.split = given_splits.from_cells(found[1], found[0].nodes, nodes.ids, self.context)
        masks = {}
        for keyed, column in self._free():
            if split := _MASK_NAMES.get(fold(column.name)):
                marks = cast_numbers(keyed.by_node(column.name, count), ColumnType(type="boolean"))[0]
                masks[split] = keyed, column, marks == 1
        if "train" in masks:
            self._roles |= {(keyed.table.path, column.name): "split" for keyed, column, _ in masks.values()}
            if not found:
                chosen = {split: mask for split, (_, _, mask) in masks.items()}
                where = masks["train"][0].table.path
                nodes.split = given_splits.from_masks(chosen, where, lambda n: repr(nodes.ids[n].as_py()), self.context)

    def _fill_labels(self, nodes: NodeSet, has_own_order: bool) -> None:
        count = len(nodes.ids)
        own = self.label_table
        if own is not None and isinstance(own.table, JsonTable):
            nodes.labels = labels.from_cells(own.table.load_labels(), own.nodes, count, self.context)
        elif "labels" in self.arrays:
            path, array = self.arrays["labels"]
            array = self._by_node(as_dense(array), path, nodes, has_own_order)
            nodes.labels = labels.from_array(np.array(array), count, path, self.context)
        else:
            free = [column.name for keyed, column in self._free() if keyed is own and not is_row_counter(column.name)]

            def is_label(keyed: Keyed, column: Column) -> bool:
                named = fold(column.name) in LABEL_NAMES
                if fold(column.name) == "y" and keyed.table.lookup("x"):
                    named = False  # A coordinate.
                if named and keyed is self.attributes and _holds_captions(column):
                    named = False
                return (keyed is own and (named or free == [column.name])) if own else named

            if found := self._claim("label_column", "label", is_label):
                nodes.labels = labels.from_cells(found[1], found[0].nodes, count, self.context)
            elif own is not None:
                raise InputError(
                    f"Cannot tell which column of {own.table.path} holds the labels. Set data.label_column."
                )
            return
        if self.node_table or self.attributes:
            self._claim("label_column", "ignored (the label file replaces it)", lambda keyed, column: False)

    def _fill_features(self, nodes: NodeSet, has_own_order: bool) -> None:
        count = len(nodes.ids)
        own = self.feature_table
        if "features" in self.arrays:
            path, array = self.arrays["features"]
            nodes.matrix = checked_features(self._by_node(array, path, nodes, has_own_order), count, path)
        elif own is not None:
            rows = np.flatnonzero(own.nodes >= 0)
            if len(rows) < count:
                self.context.note(f"{count - len(rows):,} node(s) have no entry in {own.table.path.name}.")
            nodes.matrix = None
            if isinstance(own.table, JsonTable):
                matrix, nodes.matrix_is_indices = own.table.as_matrix()
                scatter = indicators(own.nodes[rows], rows, (count, len(own.nodes)))
                nodes.matrix = checked_features(scatter @ matrix, count, own.table.path)
        names = set[str]()
        for keyed in self._tables():
            for name in keyed.table.columns:
                if (keyed.table.path, name) in self._roles:
                    continue
                if keyed is self.label_table:
                    self._roles[keyed.table.path, name] = "ignored (in the label file)"
                elif name in names:
                    raise InputError(f"The node table and {keyed.table.path} both have a column {name!r}. Rename one.")
                else:
                    names.add(name)
                    nodes.columns.append(keyed.by_node(name, count))

    def _by_node(self, array: Matrix, path: Input, nodes: NodeSet, has_own_order: bool) -> Matrix:
        """An array's rows in the order of the nodes."""
        count = len(nodes.ids)
        order = self.context.data.feature_order
        if not array.ndim or array.shape[0] != count:
            if self.node_table is not None and len(self.node_table.nodes) < count:
                raise InputError(f"{path} has no rows for the nodes that were added. Set data.unknown_nodes to drop.")
            return array  # The caller reports its height.
        ids = nodes.ids if pa.types.is_integer(nodes.ids.type) else as_integers(nodes.ids)
        numbers = np.empty(0, int) if ids is None else ids.to_numpy()
        are_row_numbers = len(numbers) == count and numbers.min() == 0 and numbers.max() == count - 1
        if are_row_numbers and np.array_equal(numbers, np.arange(count)):
            return array
        if are_row_numbers and order is None:
            raise InputError(
                f"The rows of {path} could follow the node table, or row i could be node i. "
                "Set data.feature_order to table or id."
            )
        if not are_row_numbers and (order == "id" or not has_own_order):
            raise InputError(
                f"{path} has no ids, and the nodes are not numbered 0 to {count - 1:,}. "
                "Give a node table (data.nodes) in the order of its rows."
            )
        return array[numbers] if order == "id" else array
