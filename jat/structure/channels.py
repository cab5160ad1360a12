"""Several numbers for each edge, of which attention learns a mix."""

import numpy as np

from jat.graph.csr import Graph
from jat.structure.similarity import common_neighbors

# The target's degree is not among them: it is the same along a row, so a softmax would cancel it.
CHANNELS = ("C", "C reversed", "Jaccard", "common neighbours", "source's degree", "self-loop")


def edge_channels(graph: Graph, c: np.ndarray) -> np.ndarray:
    """float16 [2 * edges + N, len(CHANNELS)], standardised, and laid out like `c`, which `rows.align` made.

    C enters by its signed square root, and counts by log(1 + count). A self-loop overlaps with nothing.
    """
    entries, nodes, degrees = len(graph.indices), graph.num_nodes, graph.degrees().astype(np.float32)
    rows, none = graph.rows(), np.zeros(nodes, np.float32)
    root, reverse = np.sign(c) * np.sqrt(np.abs(c)), graph.positions(graph.indices, rows)
    common = common_neighbors(graph.indptr, graph.indices, rows, graph.indices)
    of_edges_and_loops = (
        (root[:entries], root[entries:]),
        (root[reverse], root[entries:]),
        (common / (degrees[rows] + degrees[graph.indices] - common), none),
        (np.log1p(common), none),
        (np.log1p(degrees)[graph.indices], np.log1p(degrees)),
        (np.zeros(entries, np.float32), none + 1),
    )
    table = np.empty((entries + nodes, len(CHANNELS)), np.float16)
    for number, column in enumerate(map(np.concatenate, of_edges_and_loops)):
        table[:, number] = (column - column.mean(dtype=np.float64)) / (column.std(dtype=np.float64) or 1)
    return table
