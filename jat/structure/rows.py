"""What every way of making C gives: some rows' non-zero entries."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from jat.graph.csr import Graph


@dataclass(frozen=True)
class Rows:
    """Non-zero entries of C, sorted by (row, col). The lasso also gives two figures for each row."""

    row: np.ndarray
    col: np.ndarray
    value: np.ndarray
    violations: np.ndarray | None = None
    objectives: np.ndarray | None = None


class RowSolver(Protocol):
    def solve(self, start: int, stop: int) -> Rows:
        """Rows [start, stop). A row's result does not depend on which others are solved with it."""


def nonzero_rows(graph: Graph, start: int, stop: int, values: np.ndarray) -> tuple[np.ndarray, ...]:
    """(row, col, value) from one value for each entry of the graph's rows [start, stop)."""
    kept = values != 0
    columns = graph.indices[graph.indptr[start] : graph.indptr[stop]]
    return graph.rows(start, stop)[kept], columns[kept], values[kept]


def align(graph: Graph, parts: Iterable[Rows]) -> np.ndarray:
    """C as attention reads it, float32 [2 * edges + N]: one value for each of `indices`, then the diagonal.

    Entries off the graph's edges are dropped.
    """
    aligned = np.zeros(len(graph.indices) + graph.num_nodes, np.float32)
    for part in parts:
        diagonal = len(graph.indices) + part.row.astype(np.int64)
        positions = np.where(part.row == part.col, diagonal, graph.positions(part.row, part.col))
        aligned[positions[positions >= 0]] = part.value[positions >= 0]
    return aligned
