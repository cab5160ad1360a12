"""Whether an edge table's direction and repeats say anything."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat_pipeline.runtime.arrow import TEXT
from jat_pipeline.tables.cells import as_integers

_EDGES_AT_ONCE = 2**21

Order = Callable[[pa.Array, pa.Array], pa.Array]


class Listed(Protocol):
    """What is asked of a table's edges. `Listing` says what each means."""

    def __len__(self) -> int: ...

    def pairs(self) -> int: ...

    def ordered_pairs(self) -> int: ...

    def mirror_copy_count(self) -> int: ...

    def is_its_own_mirror(self) -> bool: ...

    def is_reciprocated(self) -> bool: ...

    def is_in_order(self, ids: pa.Array, order: Order) -> bool: ...


@dataclass(frozen=True)
class Listing:
    """Edges that are no self-loops. `values` is [attributes, E]."""

    first: np.ndarray
    second: np.ndarray
    values: np.ndarray

    def __len__(self) -> int:
        return len(self.first)

    def of(self, rows: np.ndarray | slice) -> "Listing":
        if isinstance(rows, np.ndarray) and rows.dtype == bool and rows.all():
            return self
        return Listing(self.first[rows], self.second[rows], self.values[:, rows])

    def reversed(self) -> "Listing":
        return Listing(self.second, self.first, self.values)

    def unordered(self) -> "Listing":
        """Each edge's pair alone."""
        return Listing(np.minimum(self.first, self.second), np.maximum(self.first, self.second), self.values[:0])

    def _blocks(self) -> Iterator["Listing"]:
        yield self.of(slice(0, 1000))  # Most questions are settled by the first few.
        yield from (self.of(slice(start, start + _EDGES_AT_ONCE)) for start in range(1000, len(self), _EDGES_AT_ONCE))

    def _hashes(self) -> Iterator[np.ndarray]:
        for block in self._blocks():
            mixed = _mix(block.first.astype(np.uint64) << np.uint64(32) | block.second.astype(np.uint64))
            for row in block.values:
                mixed = _mix(mixed ^ np.nan_to_num(row + 0.0, nan=np.pi).view(np.uint64))
            yield mixed

    def hashes(self) -> np.ndarray:
        """Of each edge's ends and values."""
        return np.concatenate(list(self._hashes()))

    def is_its_own_mirror(self) -> bool:
        """Whether each edge is listed as often one way as the other, with the same values."""
        ours, theirs = (sum(int(part.sum()) for part in each._hashes()) % 2**64 for each in (self, self.reversed()))
        return ours == theirs

    def pairs(self) -> int:
        return self.unordered().ordered_pairs()

    def ordered_pairs(self) -> int:
        return len(_distinct(Listing(self.first, self.second, self.values[:0]).hashes()))

    def is_reciprocated(self) -> bool:
        """Whether each edge is also listed the other way, with the same values."""
        return self.is_its_own_mirror() or np.array_equal(_distinct(self.hashes()), _distinct(self.reversed().hashes()))

    def is_in_order(self, ids: pa.Array, order: Order) -> bool:
        """Whether `order` holds between the ids of each edge's ends."""
        return all(pc.all(order(ids.take(b.first), ids.take(b.second)), min_count=0).as_py() for b in self._blocks())

    def mirror_copies(self) -> np.ndarray:
        """Marks the edges that only repeat another the other way round."""
        falling = self.first > self.second
        if not falling.any() or self.is_its_own_mirror():
            return falling
        return falling & np.isin(self.reversed().hashes(), self.hashes()[~falling], kind="sort")

    def mirror_copy_count(self) -> int:
        return int(np.count_nonzero(self.mirror_copies()))

    def mirror_copies_by_period(self, periods: np.ndarray | None) -> np.ndarray:
        """So that no later edge takes an earlier one away."""
        if periods is None:
            return self.mirror_copies()
        copies = np.zeros(len(self), bool)
        for period in np.unique(periods):
            copies[periods == period] = self.of(periods == period).mirror_copies()
        return copies


def has_ends_in_order(listed: Listed, ids: pa.Array) -> bool:
    """Rising or falling, as numbers or as text."""
    numbers = ids if pa.types.is_integer(ids.type) else as_integers(ids)
    forms = [ids.cast(TEXT)] if numbers is None else [numbers, ids.cast(TEXT)]
    return any(listed.is_in_order(form, order) for form in forms for order in (pc.less, pc.greater))


def _distinct(hashes: np.ndarray) -> np.ndarray:
    hashes.sort()
    return hashes[np.append(True, hashes[1:] != hashes[:-1])[: len(hashes)]]


def _mix(numbers: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        numbers = (numbers ^ (numbers >> np.uint64(shift))) * np.uint64(factor)
    return numbers
