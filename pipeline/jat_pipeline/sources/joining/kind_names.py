"""What columns' names and ids say about kinds of node."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat_pipeline.errors import InputError, listed
from jat_pipeline.runtime.arrow import TEXT, places_in
from jat_pipeline.sources.joining.edges import Edges
from jat_pipeline.sources.joining.ids import is_named_like_id, is_row_counter, noun_of
from jat_pipeline.sources.joining.keyed import open_keyed, read_array
from jat_pipeline.tables.cells import as_text, fold
from jat_pipeline.tables.header import END_WORDS
from jat_pipeline.tables.reading import Reading

# Two words of one line may well be the same things, such as a user and a customer. Two of different lines are not.
_THINGS = (
    "user customer client member person people author student patient reviewer viewer visitor player employee actor "
    "reader listener account card cardholder buyer seller merchant vendor shop store business company friend",
    "movie film item product book song track article paper document doc post page video game course ad listing job "
    "recipe restaurant hotel app repo project question anime album asin isbn sku",
    "word term token tag keyword genre",
    "device ip phone email",
    "drug compound",
    "disease diagnosis",
    "gene protein",
)
_LINE_OF = {word: number for number, line in enumerate(_THINGS) for word in line.split()}
_ROLES = {word for pair in END_WORDS for word in pair} | {"parent", "child", "friend", "left", "right", "node", "other"}


def check_one_kind(edges: Edges, reading: Reading) -> None:
    """For a table whose kinds were not given."""
    if not (reading.guesses and edges.ends):
        return
    first, second = map(noun_of, edges.ends)
    if len(first) != 1 or len(second) != 1 or first == second or _ROLES & {*first, *second}:
        return
    lines = {_LINE_OF.get(first[0]), _LINE_OF.get(second[0])}
    surely_differ = None not in lines and len(lines) == 2
    shared = np.flatnonzero(edges.uses(0) & edges.uses(1))
    looks = f"{edges.ends[0]!r} and {edges.ends[1]!r} look like different kinds of node"
    fix = f"Set --data.source_kind {first[0]} --data.target_kind {second[0]}, or give both one kind if they are one."
    if surely_differ and len(shared):
        raise InputError(
            f"{edges.table.path}: {looks}, and {len(shared):,} ids, such as {edges.ids[shared[0]].as_py()!r}, stand "
            f"in both. Each would become one node. {fix}"
        )
    if surely_differ or all(map(is_named_like_id, edges.ends)) or None not in lines:
        merged = f"{len(shared):,} ids that stand in both were each taken for one node"
        reading.note(f"{looks}; {merged if len(shared) else 'they were read as one'}. {fix}")


def kind_of_file(path: Path, ids: dict[str, pa.Array], headings: dict[str, set[str]], reading: Reading) -> str:
    """Which kind a file of nodes describes. `headings` are each kind's columns in the edge tables."""
    if (array := read_array(path)) is not None:
        found = [kind for kind in ids if array.ndim and len(ids[kind]) == array.shape[0]]
    else:
        table = open_keyed(path, reading, [reading.data.label_column, *ids], "label")
        table.settle_header("labels_header", pa.concat_arrays(list(ids.values())))
        columns = {name: column for name, column in table.columns.items() if not pa.types.is_nested(column.values.type)}
        stated: list[str] = next(
            (pc.unique(as_text(c.values)).to_pylist() for n, c in columns.items() if fold(n) == "kind"), []
        )
        if len(stated) > 1 and set(stated) <= set(ids):
            raise InputError(f"{path} mixes the kinds {listed(stated)}. Give a table for each in data.node_tables.")
        found = [kind for kind in ids if stated == [kind]] or [
            kind
            for kind in ids
            if any(noun_of(name) == noun_of(kind) or fold(name) in headings[kind] for name in columns)
        ]
        if len(found) != 1:
            names = sorted(columns, key=lambda name: (not is_named_like_id(name), is_row_counter(name)))
            found = _by_ids(pc.unique(as_text(columns[names[0]].values).cast(TEXT)), ids)
    if len(found) != 1:
        raise InputError(f"Cannot tell which of the kinds {listed(ids)} {path} describes. Set data.label_kind.")
    reading.note(f"{path.name} describes the kind {found[0]!r}; data.label_kind chooses another.")
    return found[0]


def _by_ids(listed_ids: pa.Array, ids: dict[str, pa.Array]) -> list[str]:
    """The kinds that have nearly all of these ids or, of several such, those that have few others."""
    shared = {kind: np.count_nonzero(places_in(listed_ids, known) >= 0) for kind, known in ids.items()}
    found = [kind for kind in ids if shared[kind] > 0.9 * max(shared.values())]
    return found if len(found) < 2 else [kind for kind in found if shared[kind] >= 0.9 * len(ids[kind])]
