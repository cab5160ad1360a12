"""Refusing labels that only say whether a node has an edge after some date, since the graph then shows the answer."""

import numpy as np
import pyarrow as pa

from jat.tasks.hindsight import Hindsight, find_hindsight
from jat.tasks.labels import Labels
from jat.tasks.splits import sample
from jat_pipeline.artifacts.snapshots import moment_in_words
from jat_pipeline.errors import InputError
from jat_pipeline.ingestion.edge_columns import plausible_time_sql
from jat_pipeline.ingestion.edge_ends import named_columns
from jat_pipeline.ingestion.edge_table import EdgeTable
from jat_pipeline.tables.inference import declared_type

_MOST_NODES = 20_000


class HindsightCheck:
    """Compares labels with one column of the edges' times, input or not, since the edges alone can give labels away."""

    def __init__(self, table: EdgeTable, column: str) -> None:
        self._table = table
        self._column = column
        kind = table.type_of(column)
        table.cast({column: kind})
        self._dated = kind.unit != "plain"
        self._time = time = table.rows.cells[column]
        self._is_plausible = plausible_time_sql(table, time, kind)
        self.latest = table.engine.value(f"SELECT max({time}) FROM {table.name} WHERE {self._is_plausible}")

    def in_words(self, moment: float) -> str:
        return moment_in_words(moment, self._dated)

    def find(self, labels: Labels, seen_until: np.ndarray | None = None) -> Hindsight | None:
        """Returns the stretch of time whose edges give the labels away, if there is one.

        `seen_until` hides each node's later edges. A column that the user names as an input is not checked.
        """
        if self._column in named_columns(self._table.rows.table, "edge_columns"):
            return None
        nodes = sample(np.flatnonzero(labels.present), _MOST_NODES)
        until = np.full(len(nodes), np.inf) if seen_until is None else seen_until[nodes]
        chosen = pa.table({"node": nodes, "owner": np.arange(len(nodes)), "seen_until": until})
        sides = [side for end in ("source", "target") if len(side := self._edges_at(end, chosen))]
        if len(sides) == 2:
            sides.append(pa.concat_tables(sides))
        for side in sides:
            owners, times = (column.to_numpy() for column in side.sort_by("time").columns)
            if found := find_hindsight(labels.of(nodes), owners, times):
                return found
        return None

    def _edges_at(self, end: str, chosen: pa.Table) -> pa.Table:
        """Returns the owner and the time of each edge that has a chosen node at this end."""
        return self._table.engine.query(
            f"SELECT owner, {self._time} AS time FROM {self._table.name} JOIN chosen ON node = {end} "
            f"WHERE {self._is_plausible} AND {self._time} <= seen_until",
            chosen=chosen,
        )

    def refusal(self, found: Hindsight, way_to_insist: str | None = None) -> InputError:
        date = self.in_words(found.start)
        until = "" if found.stop >= self.latest else f" and up to {self.in_words(found.stop)}"
        way_to_insist = way_to_insist or f"name {self._column!r} among data.edge_columns"
        return InputError(
            f"For {found.agreement:.0%} of the nodes, the label is {found.quiet} just where the node has no edge "
            f"after {date}{until} (column {self._column!r}). The graph shows the answer, so the score would not hold "
            f"in the future. Set data.as_of to {date}, or let jat make the labels with data.outcome, such as "
            f"'count(*) = 0', and data.horizon. If the labels do come later than all the edges, {way_to_insist}."
        )


def hindsight_checks(tables: list[EdgeTable]) -> list[HindsightCheck]:
    """Returns a check for each column of times. In a log, only the column that dates the events gets one."""
    checks = [HindsightCheck(table, name) for table in tables for name in table.samples if _is_checked(table, name)]
    return [check for check in checks if check.latest is not None]


def _is_checked(table: EdgeTable, name: str) -> bool:
    if table.is_log:
        return name == table.time_column
    try:
        return declared_type(table.samples[name]) not in ("id", "ignore") and table.type_of(name).type == "time"
    except InputError:  # Reading the column as an input has said why it cannot be read.
        return False
