"""A linked table's rows as edge tables: one for the history of each node that they point at, and one for each pair."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from jat_pipeline.artifacts.schema import ColumnType
from jat_pipeline.ingestion.edge_table import EdgeTable
from jat_pipeline.ingestion.linked.table import LinkedTable
from jat_pipeline.ingestion.linked.times import RowTimes

_LINKS_ALL_PAIRED = 3  # Each further link is paired with the first alone, since pairs grow as the square.
_LONGEST_PATH = 3


class LinkPath(NamedTuple):
    """The links by which a table's row r leads to the row `rows[r]` of the `target`, or to none if that is -1."""

    columns: tuple[str, ...]
    target: LinkedTable
    rows: np.ndarray

    def follow(self, of_target: np.ndarray, missing: float) -> np.ndarray:
        """Gives each row the entry of the target's row that it leads to, or `missing` if it leads to none."""
        return np.append(of_target, missing)[self.rows]


def paths_from(table: LinkedTable, passed: tuple[LinkedTable, ...] = ()) -> Iterator[LinkPath]:
    """Yields each path of a few links that passes no table twice."""
    for name, link in table.links.items():
        if link.target is table or link.target in passed:
            continue
        yield LinkPath((name,), link.target, link.rows)
        for path in paths_from(link.target, (*passed, table)) if len(passed) + 1 < _LONGEST_PATH else ():
            yield LinkPath((name, *path.columns), path.target, link.follow(path.rows, -1))


class EventMaker:
    """`nodes` gives each row of each kind's table its node within the kind, and `kinds` where each kind stands."""

    def __init__(
        self,
        table: LinkedTable,
        times: Mapping[LinkedTable, RowTimes | None],
        nodes: dict[str, np.ndarray],
        kinds: dict[str, slice],
    ) -> None:
        self._table = table
        self._times = times[table]
        self._nodes = nodes
        self._kinds = kinds
        self._direct = [LinkPath((name,), link.target, link.rows) for name, link in table.links.items()]
        self._times_by_table = times
        self._own_time = (table.time or "(its time)") if self._times else None
        if (own := self._times) and table.links and not (table.time and own.values is own.origin.values):
            self._set_times(str(self._own_time), own.values, own.is_dated)

    def _joining_time(self, ends: tuple[LinkPath, LinkPath]) -> str | None:
        """A row joins two nodes only once both exist, so that a race's columns stay hidden during its qualifying."""
        if (own := self._times) is None:
            return None
        latest = own.values
        for path in ends:
            if (theirs := self._times_by_table[path.target]) and theirs.is_dated == own.is_dated:
                latest = np.fmax(latest, path.follow(theirs.values, np.nan))
        if not (latest > own.values).any():
            return self._own_time
        name = f"(the time of {ends[0].columns[0]} and {ends[1].columns[0]})"
        self._set_times(name, latest, own.is_dated)
        return name

    def _set_times(self, name: str, values: np.ndarray, is_dated: bool) -> None:
        self._table.context.types.setdefault(name, ColumnType(type="time", unit="date" if is_dated else "plain"))
        cells = np.round(np.nan_to_num(values) * 1e6).astype("datetime64[us]") if is_dated else values
        self._table.rows.set_column(name, pa.array(cells, mask=np.isnan(values)))

    def histories(self, columns: list[str], labelled: LinkedTable | None) -> Iterator[EdgeTable]:
        """The rows also count for a labelled table that they reach through others, as payments do for a customer."""
        table = self._table
        paths = list(self._direct)
        if not any(path.target is labelled for path in paths):
            reaching = [path for path in paths_from(table) if path.target is labelled]
            shortest = min((len(path.columns) for path in reaching), default=0)
            paths += [path for path in reaching if len(path.columns) == shortest]
        for path in paths:
            edges = self._edges(f"{table.name} by {'.'.join(path.columns)}", path, path, columns, self._own_time)
            edges.joins_nodes = False
            edges.link = path.columns[0]
            yield edges

    def pairs(self, columns: list[str]) -> Iterator[EdgeTable]:
        """A row that is a node is joined to each row that it points at. Any other row joins those to each other."""
        table = self._table
        paths = self._direct
        if table.is_kind:
            pairs = [(LinkPath((str(table.key),), table, np.arange(table.height)), path) for path in paths]
            columns = []  # They are the node's own.
        else:
            pairs = list(combinations(paths[:_LINKS_ALL_PAIRED], 2))
            pairs += [(paths[0], further) for further in paths[_LINKS_ALL_PAIRED:]]
        for first, second in pairs:
            title = f"{table.name} ({first.columns[0]} to {second.columns[0]})"
            edges = self._edges(title, first, second, columns, self._joining_time((first, second)))
            edges.describes_nodes = False
            edges.lasts = table.lasts or bool(self._times and self._times.is_start)
            yield edges

    def _edges(self, title: str, first: LinkPath, second: LinkPath, columns: list[str], time: str | None) -> EdgeTable:
        attributes = [*(name for name in columns if name != self._own_time), *filter(None, [time])]
        edges = EdgeTable(self._table.rows, (first.target.name, second.target.name), None, attributes)
        edges.title = title
        edges.directed = True
        edges.time_column = time
        sources, targets = (path.follow(self._nodes[path.target.name], -1) for path in (first, second))
        if self._times:
            sources[np.isnan(self._times.values)] = -1
        edges.join(sources, targets, self._kinds)
        return edges
