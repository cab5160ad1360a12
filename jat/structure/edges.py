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
    if edge_index.ndim != 2 or len(edge_index) != 2 or edge_index.is_floating_point():
        raise ValueError(f"edge_index must be integers [2, E], not {edge_index.dtype} {list(edge_index.shape)}")
    source, target = edge_index.cpu().numpy()
    graph, _ = Graph.from_edges(source, target, int(num_nodes))
    solver = SelfExpression(graph, beta, tolerance, self_loops, support)
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        shards = cut_by_cost(row_costs(graph), _COST_OF_A_TASK)
        parts = list(threads.map(lambda shard: solver.solve(*shard), shards))
    if unsolved := sum(int(np.sum(np.asarray(part.violations) > tolerance)) for part in parts):
        warn(f"{unsolved} rows did not reach tolerance {tolerance}; raise it, or lower beta", stacklevel=2)
    positions = graph.positions(target, source)
    values = np.where(positions >= 0, align(graph, parts)[positions], np.float32(0))
    return torch.from_numpy(values).to(edge_index.device)
