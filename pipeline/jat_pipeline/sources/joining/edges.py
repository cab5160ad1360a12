"""The edge list, read in batches: each end is kept as four bytes, and each id once."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat_pipeline.errors import InputError, listed
from jat_pipeline.runtime.arrow import places_in
from jat_pipeline.runtime.limits import check_limit
from jat_pipeline.sources.joining.ids import IdIndex, id_text, is_row_counter
from jat_pipeline.tables.cells import all_match, as_text, flags, fold, is_list, is_text, plain, words_of
from jat_pipeline.tables.header import END_WORDS
from jat_pipeline.tables.numbers import holds_dates, periods
from jat_pipeline.tables.reading import Reading
from jat_pipeline.tables.table import Column, Table

_NEVER_ENDS = {"weight", "time", "timestamp", "date", "year", "type", "edge", "score", "amount", "count", "rating"}
_NEVER_ENDS |= {"relation", "label", "value", "index"}


@dataclass
class Edges:
    table: Table
    ids: pa.Array  # Text. `first` and `second` are places in it.
    first: np.ndarray
    second: np.ndarray
    ids_are_text: bool  # By the file's own type.
    periods: np.ndarray | None = None

    def first_use(self, marked: np.ndarray) -> tuple[str, int]:
        """Where the file first names one of the `marked` ids, and which."""
        row = int((marked[self.first] | marked[self.second]).argmax())
        return self.table.where(row), self.first[row] if marked[self.first[row]] else self.second[row]


def read_edges(table: Table, nodes: Table | None, reading: Reading) -> Edges:
    if not table.names:
        return Edges(table, IdIndex().text, np.empty(0, np.int32), np.empty(0, np.int32), False)
    ends, data = choose_ends(table, nodes, reading), reading.data
    time = table.find(data.edge_time_column, "edge_time_column") if data.edge_time_column else None
    if time is None and data.time_column and not data.time_column.isdecimal():
        time = table.lookup(data.time_column)
    if ignored := [name for name in table.names if name not in (*ends, time) and not is_row_counter(name)]:
        reading.note(f"Edge columns ignored: {listed(ignored)}.")

    index, done = IdIndex(), 0
    places: tuple[list[np.ndarray], ...] = ([np.empty(0, np.int32)], [np.empty(0, np.int32)])
    times = [np.empty(0, np.int8)]
    for batch in table.batches([*ends, *filter(None, [time])]):
        rows = pa.array(np.arange(done, done + len(batch)))
        for name, found in zip(ends, places, strict=True):
            found.append(_number(Column(name, plain(batch[name]), table, rows), index))
        if time and data.valid_from and data.test_from:
            column = Column(time, plain(batch[time]), table, rows)
            times.append(periods(column, (data.valid_from, data.test_from), data.decimal))
        done += len(batch)
        check_limit("edges", done, table.path)
        check_limit("nodes", len(index.text), table.path)

    # Whether "1.0" means 1 is a question about all the ids, so it waits until now.
    merged = IdIndex()
    renumbered = merged.add(as_text(index.text))
    first, second = (renumbered[np.concatenate(found)] for found in places)
    are_text = table.typed and is_text(table.sample[ends[0]])
    return Edges(table, merged.text, first, second, are_text, np.concatenate(times) if len(times) > 1 else None)


def _number(column: Column, index: IdIndex) -> np.ndarray:
    if is_list(column.values):
        raise InputError(f"{column.at(0)} holds lists. Give one row for each edge.")
    encoded = pc.dictionary_encode(column.values, null_encoding="encode")
    codes = encoded.indices.to_numpy()

    def where(place: int) -> str:
        return column.at(int((codes == place).argmax()))

    text = id_text(encoded.dictionary, where)
    if text.null_count:
        raise InputError(f"{where(int(flags(text.is_null()).argmax()))} has no id. Fill it in, or remove the edge.")
    if not column.table.typed and not pc.any(pc.match_substring(encoded.dictionary, "e+")).as_py():
        text = encoded.dictionary
    return index.add(text)[codes]


def choose_ends(table: Table, nodes: Table | None, reading: Reading) -> tuple[str, str]:
    data = reading.data
    given = [
        table.lookup(name) if setting in reading.optional else table.find(name, setting)
        for setting in ("source_column", "target_column")
        if (name := getattr(data, setting)) is not None
    ]
    chosen = [name for name in given if name is not None]
    if len(chosen) == 2 and chosen[0] == chosen[1]:
        raise InputError(f"data.source_column and data.target_column are both {chosen[0]!r}. Name the two ends.")
    if len(table.names) < 2:
        raise InputError(
            f"{table.path} has one column, and an edge list needs two. Separate the ends by a comma or tab."
        )
    if len(chosen) < 2:
        chosen = _guess_ends(table, nodes, chosen)
    if len(table.names) > 2:
        reading.note(f"Edges join columns {chosen[0]!r} and {chosen[1]!r}.")
    return chosen[0], chosen[1]


def _guess_ends(table: Table, nodes: Table | None, chosen: list[str]) -> list[str]:
    if len(table.names) == 2:
        return table.names
    words = {name: set(words_of(name)) | {fold(name)} for name in table.names}
    possible = [name for name in table.names if name in chosen or _may_be_end(name, words[name], table.sample[name])]
    for pair in END_WORDS:
        found = [[name for name in possible if word in words[name]] for word in pair]
        found = [[name for name in names if "id" in words[name]] or names for names in found]
        if all(len(names) == 1 for names in found) and found[0] != found[1] and set(chosen) <= {*found[0], *found[1]}:
            return [*found[0], *found[1]]
    if len(possible) > 2 and table.has_header:
        possible = [name for name in possible if name in chosen or fold(name) != "id"]
    if len(possible) > 2 and nodes is not None:
        cells = [as_text(c) for batch in nodes.batches(nodes.names) for c in map(plain, batch.columns) if _is_scalar(c)]
        known = pa.concat_arrays([IdIndex().text, *cells])
        matching = [name for name in possible if np.mean(places_in(as_text(table.sample[name]), known) >= 0) > 0.6]
        possible = matching if len(matching) >= 2 else possible
    if len(possible) > 2 and not table.has_header and not chosen and not _starts_with_counter(table):
        possible = possible[:2]
    if len(possible) != 2 or not set(chosen) <= set(possible):
        raise InputError(
            f"{table.path}: cannot tell which two of {listed(table.names)} are an edge's ends. "
            "Set data.source_column and data.target_column."
        )
    return possible


def _is_scalar(values: pa.Array) -> bool:
    return is_text(values) or pa.types.is_integer(values.type)


def _may_be_end(name: str, words: set[str], sample: pa.Array) -> bool:
    if is_row_counter(name) or words & _NEVER_ENDS or holds_dates(sample):
        return False
    if pa.types.is_floating(sample.type):
        return not np.any(np.nan_to_num(sample.to_numpy(zero_copy_only=False)) % 1)
    is_empty = sample.null_count == len(sample) > 0
    return _is_scalar(sample) and not is_empty and not all_match(as_text(sample), r"^-?\d?[.,]\d+$")


def _starts_with_counter(table: Table) -> bool:
    """Whether the first column may only number the rows, with the ends in the next two."""
    first, third = (table.sample[name].to_pylist() for name in (table.names[0], table.names[2]))
    counts = any(first == [str(n) for n in range(start, start + len(first))] for start in (0, 1))
    return counts and len(set(third)) > 2
