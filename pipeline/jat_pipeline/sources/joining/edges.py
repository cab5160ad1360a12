"""The edge list, read in batches: each end is kept as four bytes, and each id once."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat_pipeline.errors import InputError, listed
from jat_pipeline.runtime.arrow import places_in
from jat_pipeline.runtime.limits import check_limit
from jat_pipeline.settings.tables import EdgeSettings
from jat_pipeline.sources.joining.ids import IdIndex, id_text, is_named_like_id, is_row_counter, noun_of
from jat_pipeline.sources.source import EdgeRows
from jat_pipeline.tables.cells import all_match, as_text, flags, fold, is_list, is_text, plain, words_of
from jat_pipeline.tables.header import END_WORDS, NUMBERED_NAMES
from jat_pipeline.tables.reading import Reading
from jat_pipeline.tables.table import Column, Table
from jat_pipeline.tables.times import holds_dates

_NEVER_ENDS = {"weight", "time", "timestamp", "date", "year", "type", "edge", "score", "amount", "count", "rating"}
_NEVER_ENDS |= {"relation", "label", "value", "index"}


@dataclass
class Edges:
    table: Table
    ids: pa.Array  # Text. `first` and `second` are places in it.
    first: np.ndarray
    second: np.ndarray
    ids_are_text: tuple[bool, bool] = (False, False)  # At each end, by the file's own type.
    ends: tuple[str, str] | None = None  # Their columns, if those have names.
    columns: list[Column] = field(default_factory=list)

    def uses(self, side: int) -> np.ndarray:
        """Marks the ids that stand at the source (0) or the target (1)."""
        used = np.zeros(len(self.ids), bool)
        used[(self.first, self.second)[side]] = True
        return used

    def first_use(self, marked: np.ndarray, sides: Sequence[int] = (0, 1)) -> tuple[str, int]:
        """Where the file first names one of the `marked` ids, and which."""
        ends = [(self.first, self.second)[side] for side in sides]
        row = int(np.logical_or.reduce([marked[end] for end in ends]).argmax())
        return self.table.where(row), next(end[row] for end in ends if marked[end[row]])

    def joined(
        self, settings: EdgeSettings, sources: np.ndarray, targets: np.ndarray
    ) -> tuple[EdgeRows, np.ndarray, np.ndarray]:
        """The table and its ends as nodes, from each id's node as a source and as a target. -1 drops the edge."""
        first, second, columns = sources[self.first], targets[self.second], self.columns
        if not (kept := (first >= 0) & (second >= 0)).all():
            self.table.reading.note(f"Dropped {np.count_nonzero(~kept):,} edge(s) to unknown nodes.")
            first, second, rows = first[kept], second[kept], pa.array(np.flatnonzero(kept))
            columns = [column.reordered(rows) for column in columns]
        unread = [name for name in self.table.names if all(name != column.name for column in columns)]
        return EdgeRows(settings, slice(0, len(first)), columns, self.ends, unread), first, second


def read_edges(table: Table, nodes: Table | None, reading: Reading) -> Edges:
    if not table.names:
        return Edges(table, IdIndex().text, np.empty(0, np.int32), np.empty(0, np.int32))
    ends = choose_ends(table, nodes, reading)
    others = {name: list[pa.Array]() for name in _other_columns(table, ends, reading)}
    index, done = IdIndex(), 0
    places: tuple[list[np.ndarray], ...] = ([np.empty(0, np.int32)], [np.empty(0, np.int32)])
    for batch in table.batches([*ends, *others]):
        rows = pa.array(np.arange(done, done + len(batch)))
        for name, found in zip(ends, places, strict=True):
            found.append(_number(Column(name, plain(batch[name]), table, rows), index))
        for name, parts in others.items():
            parts.append(plain(batch[name]))
        done += len(batch)
        check_limit("edges", done, table.path)
        check_limit("nodes", len(index.text), table.path)

    # Whether "1.0" means 1 is a question about all the ids, so it waits until now.
    merged = IdIndex()
    renumbered = merged.add(as_text(index.text))
    first, second = (renumbered[np.concatenate(found)] for found in places)
    are_text = table.typed and is_text(table.sample[ends[0]]), table.typed and is_text(table.sample[ends[1]])
    columns = [Column(name, pa.concat_arrays(others.pop(name) or [table.sample[name]]), table) for name in list(others)]
    return Edges(table, merged.text, first, second, are_text, ends if table.has_header else None, columns)


def _other_columns(table: Table, ends: tuple[str, str], reading: Reading) -> list[str]:
    """Those worth holding in memory."""
    data = reading.data
    names = [name for name in table.names if name not in ends and not is_row_counter(name)]
    time = [] if is_none([data.edge_time_column], table) else [data.edge_time_column]
    wanted = [table.find(name, "edge_time_column") for name in time if name]
    if data.edge_columns is not None and not is_none(data.edge_columns, table):
        wanted += [table.find(name, "edge_columns") for name in data.edge_columns]
    if clash := [name for name in wanted if name in ends]:
        raise InputError(
            f"Column {clash[0]!r} of {table.path} holds an end of the edges, and cannot describe them too."
        )
    if data.edge_columns is None or data.valid_from is not None:
        return names
    if ignored := [name for name in names if name not in wanted]:
        reading.note(f"Edge columns ignored: {listed(ignored)}.")
    return list(dict.fromkeys(wanted))


def is_none(names: Sequence[str | None], table: Table) -> bool:
    """Whether a setting that names columns says `none`."""
    return len(names) == 1 and (names[0] or "").lower() == "none" and table.lookup("none") is None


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
        known, chosen = (
            chosen,
            list(table.ends or ()) or _named_as_kinds(table, reading) or _guess_ends(table, nodes, chosen),
        )
        if known and known[0] not in chosen:
            chosen = _guess_ends(table, nodes, known)
        if known and (chosen[0] == known[0]) != (given[0] is not None and data.source_column is not None):
            chosen.reverse()
    if len(table.names) > 2 and not table.ends:
        reading.note(f"Edges join columns {chosen[0]!r} and {chosen[1]!r}.")
    return chosen[0], chosen[1]


def _named_as_kinds(table: Table, reading: Reading) -> list[str]:
    """`userId` and `movieId`, wherever they stand, for the kinds user and movie."""
    kinds = [noun_of(kind or "") for kind in (reading.data.source_kind, reading.data.target_kind)]
    found = [[name for name in table.names if noun_of(name) == kind] for kind in kinds]
    found = [[name for name in names if is_named_like_id(name)] or names for names in found]
    if not all(kinds) or kinds[0] == kinds[1] or max(map(len, found)) > 1:
        return []
    if len(table.names) == 2 and any(found):
        found = [names or [name for name in table.names if [name] not in found] for names in found]
    return [*found[0], *found[1]] if all(found) else []


def _guess_ends(table: Table, nodes: Table | None, chosen: list[str]) -> list[str]:
    words = {name: set(words_of(name)) | {fold(name)} for name in table.names}
    if len(table.names) == 2:
        first, second = table.names
        is_reversed = any(source in words[second] and target in words[first] for source, target in END_WORDS)
        return [second, first] if is_reversed else [first, second]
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
        are_known = {name: places_in(as_text(table.sample[name]), known) >= 0 for name in possible}
        matching = [name for name, cells in are_known.items() if cells.sum() > 0.6 * len(cells)]
        possible = matching if len(matching) >= 2 else possible
    if len(possible) > 2 and len(ids := [name for name in possible if is_named_like_id(name)]) == 2:
        possible = ids if nodes is None and all(_repeats(table.sample[name]) for name in ids) else possible
    if len(possible) > 2 and not table.has_header and not chosen and not _starts_with_counter(table):
        possible = possible[:2]
    if len(possible) > 2 and len(numbered := [name for name in possible if fold(name) in NUMBERED_NAMES]) == 2:
        possible = numbered
    if len(possible) != 2 or not set(chosen) <= set(possible):
        raise InputError(
            f"{table.path}: cannot tell which two of {listed(table.names)} are an edge's ends. "
            "Set data.source_column and data.target_column."
        )
    return possible


def _repeats(values: pa.Array) -> bool:
    """An edge's own id does not."""
    return len(pc.unique(values)) < len(values)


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
