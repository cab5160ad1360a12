"""What a table's edges show about direction and repeats."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat_pipeline.artifacts.edges import EdgeArrays
from jat_pipeline.ingestion.adjacency import pair_sql
from jat_pipeline.ingestion.edge_table import EdgeTable
from jat_pipeline.runtime.arrow import TEXT
from jat_pipeline.tables.cells import as_integers

_FORWARD = pair_sql()
_BACKWARD = pair_sql("target", "source")
_UNORDERED = pair_sql("least(source, target)", "greatest(source, target)")


@dataclass(frozen=True)
class Listing:
    """A table's edges with the SQL `values` that will be stored. Questions are about those that training may see."""

    table: EdgeTable
    values: list[str]

    def _ask(self, aggregate: str, where: str | None = None) -> int:
        return self.table.engine.value(f"SELECT {aggregate} FROM {self.table.name} WHERE {where or self.table.seen}")

    def _digest(self, pair: str) -> str:
        return f"hash({', '.join([pair, 'period', *self.values])})"

    @cached_property
    def count(self) -> int:
        return self._ask("count(*)")

    def pairs(self) -> int:
        return self._ask(f"count(DISTINCT {_UNORDERED})")

    def repeats_an_edge(self, directed: bool, pairs: int) -> bool:
        """Whether any of the `pairs` has several edges: in one direction, if direction counts."""
        if self.count == pairs:
            return False
        if not directed:
            return (
                self.table.engine.value(f"SELECT count(*) FROM ({self._without_mirrors()}) WHERE {self.table.seen}")
                > pairs
            )
        # Where there are repeats at all, a hundredth of the nodes usually shows some.
        repeats = f"count(*) > count(DISTINCT {_FORWARD})"
        return bool(self._ask(repeats, f"{self.table.seen} AND source % 100 = 0") or self._ask(repeats))

    def is_its_own_mirror(self, where: str | None = None) -> bool:
        """Whether each edge is listed as often one way as the other, with the same values."""
        return bool(self._ask(f"sum({self._digest(_FORWARD)}) = sum({self._digest(_BACKWARD)})", where))

    def is_reciprocated(self) -> bool:
        """Whether each edge is also listed the other way, with the same values."""
        return not self.count or self.is_its_own_mirror() or self.returned_share() == 1

    def returned_share(self) -> float:
        """The share of the edges that are also listed the other way, with the same values."""
        mirrors = f"SELECT {self._digest(_BACKWARD)} FROM {self.table.name} WHERE {self.table.seen}"
        return self._ask("count(*)", f"{self.table.seen} AND {self._digest(_FORWARD)} IN ({mirrors})") / self.count

    def has_ends_in_order(self, ids: pa.Array) -> bool:
        """Whether the ids always rise from source to target, or always fall, as numbers or as text."""
        ends = f"SELECT source, target FROM {self.table.name} WHERE {self.table.seen}"
        numbers = ids if pa.types.is_integer(ids.type) else as_integers(ids)
        forms = [(ids, TEXT)] if numbers is None else [(numbers, numbers.type), (ids, TEXT)]
        orders = [(form, kind, compare) for form, kind in forms for compare in (pc.less, pc.greater)]
        for query in (f"{ends} LIMIT 1000", ends):  # The first few settle it for most tables.
            for sources, targets in self.table.engine.batches(query) if orders else ():
                orders = [
                    (form, kind, compare)
                    for form, kind, compare in orders
                    if pc.all(compare(form.take(sources).cast(kind), form.take(targets).cast(kind))).as_py()
                ]
        return bool(orders)

    def _without_mirrors(self) -> str:
        """A query for the edges that do not just repeat one of the same period the other way round."""
        rising = f"FROM {self.table.name} WHERE source < target"
        if self.is_its_own_mirror("source <> target"):
            return rising
        is_new = f"source > target AND {self._digest(_BACKWARD)} NOT IN (SELECT {self._digest(_FORWARD)} {rising})"
        return f"{rising} OR ({is_new}) ORDER BY row"

    def arrays(self, directed: bool, with_periods: bool, turned: bool = False) -> EdgeArrays:
        """The edges of all periods, without loops, as they are stored. `turned` makes the ends change places."""
        engine = self.table.engine
        kept = self.table.engine.new_name()
        if directed:
            engine.query(f"CREATE VIEW {kept} AS FROM {self.table.name} WHERE {self.table.kept}")
        else:
            engine.query(f"CREATE TABLE {kept} AS {self._without_mirrors()}")

        def stacked(values: list[str], dtype: type) -> np.ndarray:
            blocks = (block for value in values for (block,) in engine.batches(f"SELECT {value} FROM {kept}"))
            return engine.mapped(blocks, dtype)

        ends = stacked(["target", "source"] if turned else ["source", "target"], np.int32).reshape(2, -1)
        values = stacked(self.values, np.float64).reshape(len(self.values), ends.shape[1])
        return EdgeArrays(ends, values, stacked(["period"], np.int8) if with_periods else None)
