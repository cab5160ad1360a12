"""The set of nodes, and what happens when another file names one that is not in it."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat_pipeline.errors import InputError, listed
from jat_pipeline.runtime.arrow import places_in
from jat_pipeline.sources.joining.ids import IdIndex, as_stored, comparable
from jat_pipeline.tables.reading import Reading
from jat_pipeline.tables.spreadsheet import unguarded
from jat_pipeline.tables.unicode_forms import in_one_form, note_merged


class Nodes:
    """`listed_in` is the file that lists all nodes. Without one, any file may add to them."""

    def __init__(self, ids: pa.Array, listed_in: Path | None, reading: Reading, can_grow: bool = True) -> None:
        self.listed_in, self.reading, self.can_grow = listed_in, reading, can_grow
        self.index = IdIndex(ids if listed_in else pc.unique(in_one_form(ids)))

    def __len__(self) -> int:
        return len(self.index.text)

    def stored_ids(self, keep_text: bool) -> pa.Array:
        return as_stored(self.index.text, keep_text or self.reading.learned.ids_are_text)

    def _respelled(self, ids: pa.Array, places: np.ndarray, path: Path) -> pa.Array:
        """As the nodes spell them, and each new id in one way. `places` are those of the exact matches."""
        places = np.where(places >= 0, places, places_in(comparable(ids), comparable(self.index.text)))
        known = self.index.text.take(pa.array(places, mask=places < 0))
        spelled = pc.coalesce(known, in_one_form(ids))
        changed = spelled.filter(pc.and_not(pc.not_equal(spelled, ids), pc.string_is_ascii(ids)))
        note_merged(changed, f"id(s) of {path.name}", self.reading)
        return spelled

    def join(self, ids: pa.Array, path: Path, where: Callable[[np.ndarray], tuple[str, int]]) -> np.ndarray:
        """Each id's node, or -1 for one that is dropped. `where(unknown)` gives the first one's place and number."""
        places = places_in(ids, self.index.text)
        if (places < 0).any():
            ids = unguarded(self._respelled(ids, places, path), self.index.text)
            places = places_in(ids, self.index.text)
        unknown, policy = places < 0, self.reading.data.unknown_nodes
        count = len(ids.filter(unknown).unique())
        if not count:
            return places
        few_match = 2 * np.count_nonzero(unknown) > len(ids)
        if self.listed_in is None and not (few_match and len(self) and policy == "error"):
            return self.index.add(ids)
        owner = self.listed_in or "the edge list"
        if policy == "add" and self.can_grow:
            self.reading.note(f"Added {count:,} node(s) that {path.name} names and {Path(owner).name} does not.")
            return self.index.add(ids)
        if policy == "drop":
            self.reading.note(f"Dropped {count:,} unknown node(s) of {path.name}, with their rows.")
            return places
        place, number = where(unknown)
        fix = f"Add them there, or set data.unknown_nodes to drop{' or add' * self.can_grow}."
        if few_match:
            fix = (
                f"Most ids do not match: that file has {listed(self.index.text[:3].to_pylist())}. Export both with "
                "the same ids, leading zeros and case included, or set data.id_column."
            )
        raise InputError(f"{place}: node {ids[number].as_py()!r} is not in {owner} ({count:,} unknown in all). {fix}")
