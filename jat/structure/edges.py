"""Self-expression for graphs in PyG's form."""

from concurrent.futures import ThreadPoolExecutor
from warnings import warn

import numpy as np
import torch
from torch import Tensor

from jat.graph.csr import Graph, cut_by_cost
from jat.structure.rows import align
from jat.structure.self_expression import SelfExpression, row_costs

_COST_OF_A_TASK = 2e7


def self_expression(
    edge_index: Tensor,
    num_nodes: int,
    beta: float = 5.0,
    *,
    tolerance: float = 0.01,
    self_loops: bool = False,
    support: str = "neighbors",
) -> Tensor:
    """Solve Eq. 2 and return C[target, source] for each column (source, target) of `edge_index`.

    Row i of C minimises |c|_1 + beta |A_i - c A|^2, where A is the symmetric 0/1 matrix of
    `edge_index` [2, E] without its self-loops (or with one on every node, if `self_loops`).
    Returns float32 [E] on the device of `edge_index`; a self-loop gets 0.
    """
    graph = graph_of(edge_index, num_nodes)
    return along_edges(graph, solve(graph, beta, tolerance, self_loops, support), edge_index)


def graph_of(edge_index: Tensor, num_nodes: int) -> Graph:
    if edge_index.ndim != 2 or len(edge_index) != 2 or edge_index.is_floating_point():
        raise ValueError(f"edge_index must be integers [2, E], not {edge_index.dtype} {list(edge_index.shape)}")
    source, target = edge_index.cpu().numpy()
    return Graph.from_edges(source, target, int(num_nodes))[0]


def solve(graph: Graph, beta: float, tolerance: float, self_loops: bool, support: str) -> np.ndarray:
    """C as `align` lays it out, solved on torch's number of threads."""
    solver = SelfExpression(graph, beta, tolerance, self_loops, support)
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        shards = cut_by_cost(row_costs(graph), _COST_OF_A_TASK)
        parts = list(threads.map(lambda shard: solver.solve(*shard), shards))
    if unsolved := sum(int(np.sum(np.asarray(part.violations) > tolerance)) for part in parts):
        warn(f"{unsolved} rows did not reach tolerance {tolerance}; raise it, or lower beta", stacklevel=3)
    return align(graph, parts)


def along_edges(graph: Graph, aligned: np.ndarray, edge_index: Tensor) -> Tensor:
    """From values laid out by `align`, those of each column of the graph's `edge_index`."""
    source, target = edge_index.cpu().numpy()
    positions = np.where(
        source == target, len(graph.indices) + target.astype(np.int64), graph.positions(target, source)
    )
    return torch.from_numpy(aligned[positions]).to(edge_index.device)
