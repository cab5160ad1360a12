"""Which two columns of an edge table are its ends."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat_pipeline.errors import InputError, listed
from jat_pipeline.runtime.arrow import TEXT, indices_in
from jat_pipeline.runtime.spelling import fold, words_of
from jat_pipeline.tables.cells import all_match, as_text, is_text
from jat_pipeline.tables.header import END_WORDS, NUMBERED_NAMES
from jat_pipeline.tables.inference import holds_times
from jat_pipeline.tables.names import (
    has_word,
    is_named_like_id,
    is_named_like_serial,
    is_row_counter,
    may_name_a_time,
    noun_of,
)
from jat_pipeline.tables.table import Column, Table

# Fractions and dates.
_NO_IDS = (
    r"^-?\d?[.,]\d+$|^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ]\w{1,3}[-/. ]\d{2,4}|\pL+ \d\d?,? \d{4})([T ,].*:.*)?$"
)
_NEVER_ENDS = {"weight", "time", "timestamp", "date", "year", "type", "edge", "score", "amount", "count", "rating"}
_NEVER_ENDS |= {"relation", "label", "value", "index"}
_SHARED = 1.05  # Nodes of one end for each id of the other, as a mean.


def attribute_columns(table: Table, ends: tuple[str, str]) -> list[str]:
    """The columns beside the ends that are worth loading."""
    data = table.context.data
    wanted = [*named_columns(table, "edge_columns"), *named_columns(table, "edge_time_column")]
    if clash := [name for name in wanted if name in ends]:
        raise InputError(
            f"Column {clash[0]!r} of {table.path} holds an end of the edges, and cannot describe them too."
        )
    names = [name for name in table.names if name in wanted or not (name in ends or is_row_counter(name))]
    needs_times = data.valid_from or data.as_of or data.outcome or data.time_column or table.context.stored.time
    if data.edge_columns is None or needs_times:
        return names
    if ignored := [name for name in names if name not in wanted]:
        table.context.note(f"Edge columns ignored: {listed(ignored)}.")
    # Labels are checked against the edges' times, even where those are no input.
    return [
        name
        for name in names
        if name in wanted or may_name_a_time(name) or holds_times(Column(name, table.sample[name], table))
    ]


def named_columns(table: Table, setting: str) -> list[str]:
    """The columns that a setting names, which may say `none`."""
    given = getattr(table.context.data, setting) or ()
    names = [given] if isinstance(given, str) else given
    if [name.lower() for name in names] == ["none"] and table.lookup("none") is None:
        return []
    return [table.find(name, setting) for name in names]


def choose_ends(table: Table, nodes: Table | None, label: str | None = None) -> tuple[str, str]:
    """`label` is the column of the edges' labels, which is never taken for an end."""
    context = table.context
    data = table.context.data
    given = [
        table.lookup(name) if setting in context.optional else table.find(name, setting)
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
        known = chosen
        chosen = list(table.ends or ()) or _named_as_kinds(table) or _guess_ends(table, nodes, known, label)
        if known and known[0] not in chosen:
            chosen = _guess_ends(table, nodes, known, label)
        if known and (chosen[0] == known[0]) != (given[0] is not None and data.source_column is not None):
            chosen.reverse()
    if len(table.names) > 2 and not table.ends:
        context.note(f"Edges join columns {chosen[0]!r} and {chosen[1]!r}.")
    return chosen[0], chosen[1]


def _named_as_kinds(table: Table) -> list[str]:
    """`userId` and `movieId`, wherever they stand, for the kinds user and movie."""
    kinds = [noun_of(kind or "") for kind in (table.context.data.source_kind, table.context.data.target_kind)]
    found = [[name for name in table.names if noun_of(name) == kind] for kind in kinds]
    found = [[name for name in names if is_named_like_id(name)] or names for names in found]
    if not all(kinds) or kinds[0] == kinds[1] or max(map(len, found)) > 1:
        return []
    if len(table.names) == 2 and any(found):
        found = [names or [name for name in table.names if [name] not in found] for names in found]
    elif named := [*found[0], *found[1]]:
        items = [name for name in table.names if name != named[0] and fold(name) == "item"]  # That may be any kind.
        shared = _shared_ids(table, named[0]) or items
        found = [names or shared for names in found] if len(shared) == 1 else found
    return [*found[0], *found[1]] if all(found) else []


def _shared_ids(table: Table, end: str) -> list[str]:
    """The columns that could name the other end: those of ids that several of this end's nodes share.

    An invoice's number belongs to one customer, and a product's code does not.
    """
    found = []
    for name in table.names:
        cells = table.sample[name]
        looks_like_ids = is_named_like_id(name) or is_named_like_serial(name) or has_word(name, "code|sku")
        if name != end and looks_like_ids and _may_be_end(name, set(words_of(name)), cells):
            pairs = pa.table({"own": cells, "end": table.sample[end]}).group_by(["own", "end"]).aggregate([])
            if len(pairs) > _SHARED * len(pc.unique(cells)):
                found.append(name)
    return found


def _guess_ends(table: Table, nodes: Table | None, chosen: list[str], label: str | None) -> list[str]:
    words = {name: set(words_of(name)) | {fold(name)} for name in table.names}
    if len(table.names) == 2:
        first, second = table.names
        is_reversed = any(source in words[second] and target in words[first] for source, target in END_WORDS)
        return [second, first] if is_reversed else [first, second]
    possible = [name for name in table.names if name in chosen or _may_be_end(name, words[name], table.sample[name])]
    possible = [name for name in possible if name != label or name in chosen]
    for pair in END_WORDS:
        found = [[name for name in possible if word in words[name]] for word in pair]
        found = [[name for name in names if "id" in words[name]] or names for names in found]
        if all(len(names) == 1 for names in found) and found[0] != found[1] and set(chosen) <= {*found[0], *found[1]}:
            return [*found[0], *found[1]]
    if len(possible) > 2 and table.has_header:
        possible = [name for name in possible if name in chosen or fold(name) != "id"]
    if len(possible) > 2 and nodes is not None:
        known = pa.chunked_array([as_text(column) for batch in nodes.every_cell() for column in batch], TEXT)
        are_known = {name: indices_in(as_text(table.sample[name]), known) >= 0 for name in possible}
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
    """Whether any value occurs twice, as a node's id does and an edge's own does not."""
    return len(pc.unique(values)) < len(values)


def _is_scalar(values: pa.Array) -> bool:
    return is_text(values) or pa.types.is_integer(values.type)


def _may_be_end(name: str, words: set[str], sample: pa.Array) -> bool:
    return not (is_row_counter(name) or words & _NEVER_ENDS) and may_hold_ids(sample)


def may_hold_ids(sample: pa.Array) -> bool:
    if pa.types.is_floating(sample.type):
        return not np.any(np.nan_to_num(sample.to_numpy(zero_copy_only=False)) % 1)
    is_empty = sample.null_count == len(sample) > 0
    return _is_scalar(sample) and not is_empty and not all_match(as_text(sample), _NO_IDS)


def _starts_with_counter(table: Table) -> bool:
    """Whether the first column may only number the rows, with the ends in the next two."""
    first, third = (table.sample[name].to_pylist() for name in (table.names[0], table.names[2]))
    counts = any(first == [str(n) for n in range(start, start + len(first))] for start in (0, 1))
    return counts and len(set(third)) > 2
