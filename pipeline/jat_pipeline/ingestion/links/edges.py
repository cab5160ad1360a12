"""One table's edges as arrays, with what has been decided about them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jat_pipeline.artifacts.edges import EdgeArrays, EdgeColumn, EdgeTableFacts, EdgeTransform
from jat_pipeline.ingestion.edge_table import EdgeTable
from jat_pipeline.ingestion.edge_transforms import PreparedTable


class Direction(NamedTuple):
    directed: bool
    reason: str  # In words.


@dataclass
class Edges:
    table: EdgeTable
    direction: Direction
    ends: np.ndarray  # [2, edges]
    times: np.ndarray | None
    periods: np.ndarray  # All are 0 until some edges are held out.

    @classmethod
    def read(cls, table: EdgeTable, direction: Direction) -> "Edges":
        """Loops are left out. The times are read only if a `Log` has been made of the table."""
        names = ["source", "target", *(["time"] if table.is_log and table.time_column else [])]
        rows = table.engine.query(f"SELECT {', '.join(names)} FROM {table.name} WHERE {table.kept}")
        sources, targets, *times = (column.to_numpy() for column in rows.columns)
        periods = np.zeros(len(sources), np.int8)
        return cls(table, direction, np.stack([sources, targets]), times[0] if times else None, periods)

    @property
    def directed(self) -> bool:
        return self.direction.directed

    @property
    def can_be_returned(self) -> bool:
        """Whether an edge's reverse would be another edge of the table."""
        return self.directed and self.table.kinds[0] == self.table.kinds[1]

    def prepared(self) -> PreparedTable:
        """Returns the table as it is stored. Its only column is any time."""
        table = self.table
        time = [] if self.times is None else [str(table.time_column)]
        shared = {"name": table.title, "directed": self.directed, "parallel": False}
        columns = [EdgeColumn(column=name, kind="time") for name in time]
        transform = EdgeTransform.model_validate(
            shared | {"kinds": table.kinds, "ends": table.ends, "columns": columns}
        )
        treatments = dict.fromkeys(table.samples, "left out: every edge counts as a link, whatever its columns say")
        treatments |= dict.fromkeys(time, "the time of each event")
        facts = EdgeTableFacts.model_validate(
            shared | {"rows": table.count(), "direction": self.direction.reason, "columns": treatments}
        )
        values = np.empty((0, self.ends.shape[1])) if self.times is None else self.times[None].astype(np.float64)
        return PreparedTable(transform, facts, EdgeArrays(self.ends, values, self.periods), {})
