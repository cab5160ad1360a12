"""The edges as the user gave them. `graph/` keeps these when they say more than the adjacency does."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jat.structure.attributes import ATTRIBUTES, Attribute, EdgeTable, Time
from jat_pipeline.storage.records import Record


class EdgeColumn(Record):
    column: str
    kind: str  # One of `ATTRIBUTES`.
    width: int = 1
    levels: tuple[str, ...] = ()
    marks_empty: bool = False
    dated: bool = False

    @property
    def size(self) -> int:
        """How many of an edge's values it counts as."""
        return max(self.width, len(self.levels))

    def attributes(self, as_of: float | None = None) -> list[Attribute]:
        names = [self.column] if self.width == 1 else [f"{self.column}[{n}]" for n in range(self.width)]
        return [ATTRIBUTES[self.kind](name, self.levels, self.marks_empty, as_of) for name in names]


class EdgeTransform(Record):
    """How one edge table is read."""

    name: str
    kinds: tuple[str, str]
    ends: tuple[str, str] | None
    directed: bool
    parallel: bool
    columns: list[EdgeColumn]
    ends_in_order: bool = False  # Directed, though each edge ran from the lower id to the higher, or the reverse.
    joins_nodes: bool = True
    describes_nodes: bool = True

    def table(self, ends: np.ndarray, values: np.ndarray, as_of: dict[str, float] | None = None) -> EdgeTable:
        """A column's ages count from its entry in `as_of`, or else from its latest time."""
        presents = as_of or {}
        attributes = [each for column in self.columns for each in column.attributes(presents.get(column.column))]
        return EdgeTable(
            self.name, self.directed, self.parallel, attributes, ends, values, self.joins_nodes, self.describes_nodes
        )

    def stacked_table(self, parts: Sequence[EdgeTable], starts: Sequence[int]) -> EdgeTable:
        """Joins the tables of snapshots that begin at these rows. Ages count from each snapshot's own present."""
        ends = np.hstack([part.ends + start for part, start in zip(parts, starts, strict=True)])
        values = np.hstack([part.values for part in parts])
        for index, attribute in enumerate(parts[0].attributes):
            if isinstance(attribute, Time):
                values[index] = -np.concatenate(
                    [part.attributes[index].at_present(part.values[index]) for part in parts]
                )
        return self.table(ends, values, {column.column: 0.0 for column in self.columns})


class EdgeTableFacts(Record):
    name: str
    rows: int
    directed: bool
    direction: str  # In words, with the reason.
    parallel: bool
    columns: dict[str, str]  # What was done with each, in words.


@dataclass(frozen=True)
class EdgeArrays:
    ends: np.ndarray  # int32 [2, E]
    values: np.ndarray  # float64 [attributes, E]
    periods: np.ndarray | None  # Set when training is inductive.


def edge_array_name(number: int, part: str) -> str:
    return f"edges{number}_{part}"
