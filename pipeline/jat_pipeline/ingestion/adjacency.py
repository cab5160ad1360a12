"""The compressed rows of the symmetric graph. The engine sorts the entries, and they stream into a file."""

from collections.abc import Iterator, Sequence

import numpy as np

from jat.graph.csr import Graph
from jat.tasks.splits import TEST
from jat_pipeline.ingestion.edge_table import EdgeTable
from jat_pipeline.tables.engine import Engine


def pair_sql(row: str = "source", column: str = "target") -> str:
    """One number for an ordered pair of nodes, which sorts by its row and then by its column."""
    return f"({row}::BIGINT << 32 | {column})"


def adjacency(engine: Engine, tables: Sequence[EdgeTable], num_nodes: int, last_period: int = TEST) -> Graph:
    """The graph of all the tables' edges up to a period, without loops or repeats."""
    entries = [
        f"SELECT {pair} FROM {table.name} WHERE source <> target AND period <= {last_period}"
        for table in tables
        for pair in (pair_sql(), pair_sql("target", "source"))
    ]
    indptr = np.zeros(num_nodes + 1, np.int64)

    def columns() -> Iterator[np.ndarray]:
        # Repeats lie side by side once they are sorted, where DISTINCT would first hash them all.
        previous = -1
        for (pairs,) in engine.batches(f"{' UNION ALL '.join(entries)} ORDER BY 1") if entries else ():
            distinct = pairs[np.diff(pairs, prepend=previous) > 0]
            previous = pairs[-1]
            first_row = pairs[0] >> 32
            degrees = np.bincount((distinct >> 32) - first_row)
            indptr[1 + first_row :][: len(degrees)] += degrees
            yield distinct & 0xFFFFFFFF

    indices = engine.mapped(columns(), np.int32)
    return Graph(indptr.cumsum(), indices)
