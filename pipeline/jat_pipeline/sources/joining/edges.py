"""An edge table: which columns are its ends, and which ids stand there."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat_pipeline.errors import InputError, listed
from jat_pipeline.runtime.arrow import places_in
from jat_pipeline.settings.tables import EdgeSettings
from jat_pipeline.sources.joining.edge_rows import NEVER, HeldRows, NumberedRows, RowReader
from jat_pipeline.sources.joining.ids import IdIndex, is_named_like_id, is_row_counter, noun_of
from jat_pipeline.sources.source import EdgeRows
from jat_pipeline.tables.cells import all_match, as_text, fold, is_text, plain, words_of
from jat_pipeline.tables.header import END_WORDS, NUMBERED_NAMES
from jat_pipeline.tables.reading import Reading
from jat_pipeline.tables.table import Table
from jat_pipeline.tables.times import holds_dates

_NEVER_ENDS = {"weight", "time", "timestamp", "date", "year", "type", "edge", "score", "amount", "count", "rating"}
_NEVER_ENDS |= {"relation", "label", "value", "index"}


@dataclass
class Edges:
    table: Table
    rows: NumberedRows
    ids_are_text: tuple[bool, bool] = (False, False)  # At each end, by the file's own type.
    ends: tuple[str, str] | None = None  # Their columns, if those have names.

    def __post_init__(self) -> None:
        """The ids are in the order of the sources and then the targets, however the rows were cut into batches."""
        as_source, as_target = self.rows.first_rows
        order = np.argsort(np.where(as_source < NEVER, as_source, self.rows.count + as_target))
        spellings = self.rows.spellings.take(order)
        # Whether "1.0" means 1 is a question about all the ids, so it waits until now.
        self.ids = as_text(spellings)
        self._places = np.empty(len(order), np.int32)  # Of each spelling, in `ids`.
        if self.ids.equals(spellings):
            self._places[order] = np.arange(len(order))
        else:
            merged = pc.dictionary_encode(self.ids)
            self.ids, self._places[order] = merged.dictionary, merged.indices.to_numpy()

    def uses(self, side: int) -> np.ndarray:
        """Marks the ids that stand at the source (0) or the target (1)."""
        used = np.zeros(len(self.ids), bool)
        used[self._places[self.rows.first_rows[side] < NEVER]] = True
        return used

    def first_use(self, marked: np.ndarray, sides: Sequence[int] = (0, 1)) -> tuple[str, int]:
        """Where the file first names one of the `marked` ids, and which."""
        rows = np.where(marked[self._places], self.rows.first_rows[list(sides)], NEVER)
        return self.table.where(int(rows.min())), int(self._places[rows.argmin() % rows.shape[1]])

    def joined(
        self, settings: EdgeSettings, sources: np.ndarray, targets: np.ndarray
    ) -> tuple[EdgeRows, np.ndarray, np.ndarray]:
        """The table and its ends as nodes, from each id's node as a source and as a target. -1 drops the edge."""
        kept, first, second, columns = self.rows.joined(sources[self._places], targets[self._places])
        if kept < self.rows.count:
            self.table.reading.note(f"Dropped {self.rows.count - kept:,} edge(s) to unknown nodes.")
        unread = [name for name in self.table.names if all(name != column.name for column in columns)]
        return EdgeRows(settings, slice(0, kept), columns, self.ends, unread), first, second


def read_edges(table: Table, nodes: Table | None, read_rows: RowReader = HeldRows) -> Edges:
    if not table.names:
        return Edges(table, read_rows(table, ("", ""), []))
    ends = choose_ends(table, nodes, table.reading)
    rows = read_rows(table, ends, _other_columns(table, ends, table.reading))
    are_text = table.typed and is_text(table.sample[ends[0]]), table.typed and is_text(table.sample[ends[1]])
    return Edges(table, rows, are_text, ends if table.has_header else None)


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
