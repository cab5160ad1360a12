"""Which columns a link could point at, and how well each column's values fit each of those."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat_pipeline.errors import InputError
from jat_pipeline.ingestion.edge_ends import may_hold_ids
from jat_pipeline.ingestion.ids import comparable, id_text
from jat_pipeline.ingestion.linked.table import NO_ROW, LinkedTable
from jat_pipeline.runtime.spelling import fold
from jat_pipeline.tables import names
from jat_pipeline.tables.cells import all_match, among, as_text
from jat_pipeline.tables.inference import declared_type

_NEARLY_UNIQUE = 0.9
_SPARSE = 0.01  # Numbers that fill less of their range do not match by chance.


@dataclass(eq=False)
class Candidate:
    """A column that may hold ids. Its sample has the different `values`, each as often as `counts` says."""

    table: LinkedTable
    name: str
    values: pa.Array
    counts: np.ndarray

    @property
    def repeats(self) -> bool:
        return len(self.values) < _NEARLY_UNIQUE * self.counts.sum()

    @cached_property
    def is_unique(self) -> bool:
        """Whether every row has a value of its own."""
        rows = self.table.rows
        if len(self.values) < len(self.table.samples[self.name].values):
            return False
        return rows.engine.value(f"SELECT count(DISTINCT {rows.cells[self.name]}) FROM {rows.name}") == rows.count

    @property
    def is_first(self) -> bool:
        return self.name == next((name for name in self.table.table.names if not names.is_row_counter(name)), None)


def candidates_of(table: LinkedTable) -> Iterator[Candidate]:
    for name, column in table.samples.items():
        if names.is_row_counter(name) or declared_type(column) not in (None, "id") or not may_hold_ids(column.values):
            continue
        try:
            text = id_text(column.values, column.at)
        except InputError:  # They have been rounded, which is refused if they turn out to be a key or a link.
            text = as_text(column.values)
        counted = pc.value_counts(comparable(text.drop_null()))
        if len(counted):
            yield Candidate(table, name, counted.field("values"), counted.field("counts").to_numpy())


@dataclass(frozen=True)
class Fit:
    """How a column's values lie among those of a `target`."""

    target: Candidate
    share: float  # Of its cells that are not empty, those that the target has.
    share_of_values: float  # The same, with each different value counted once.
    matches: int  # The different values that the target has.
    reach: float  # The share of the target's ids that are no larger than the largest match.
    is_distinctive: bool  # So many matches of such ids are no chance.

    @property
    def is_snug(self) -> bool:
        """Whether the values fit as a link's would. Small numbers lie among any ids, but reach the end of few."""
        if self.share < 0.99:
            return False
        return self.is_distinctive or self.reach >= 1 - min(max(3 / self.matches, 0.02), 0.5)


def fits_of(columns: list[Candidate], target: Candidate) -> list[Fit]:
    """The target may be large, so it is searched once for all the columns."""
    keys = comparable(pc.unique(as_text(target.table.column(target.name).values)).drop_null())
    numbers = keys.cast(pa.float64()).to_numpy() if all_match(keys, r"^-?\d+$") else None
    ascending = None if numbers is None else np.sort(numbers)
    found = target.table.rows.engine.indices_in(pa.concat_arrays([column.values for column in columns]), keys)
    fits = []
    stops = np.cumsum([len(column.values) for column in columns])
    for column, places in zip(columns, np.split(found, stops[:-1]), strict=True):
        is_match = places >= 0
        is_filled = is_match | ~among(pc.utf8_lower(column.values), NO_ROW)
        matches = int(is_match.sum())
        reach = 1.0
        is_distinctive = matches >= 3
        if numbers is not None and ascending is not None and matches:
            least, most = numbers[places[is_match]].min(), numbers[places[is_match]].max()
            first, stop = np.searchsorted(ascending, [least, most + 0.5])
            reach = stop / len(keys)
            is_distinctive = matches >= 5 and stop - first <= _SPARSE * (most - least)
        share = column.counts[is_match].sum() / max(column.counts[is_filled].sum(), 1)
        fits.append(Fit(target, share, matches / max(is_filled.sum(), 1), matches, reach, is_distinctive))
    return fits


def same_name(first: Candidate, second: Candidate) -> bool:
    """Any two tables may have an `id` or a `code`, which says nothing."""
    return fold(first.name) == fold(second.name) and bool(names.link_stems(first.name))
