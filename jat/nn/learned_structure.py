"""C as parameters that train with the network, starting from the solved C."""

import numpy as np
import torch
from torch import Tensor, nn

from jat.graph.block import Block, Pattern, as_tensor
from jat.graph.csr import Graph
from jat.kernels.backends import select
from jat.runtime.compiled import kernel, read_only
from jat.structure.low_rank import FACTORIZATION
from jat.structure.similarity import pair_products


class LearnedStructure(nn.Module):
    """Calling it on a block gives that block's c."""

    def loss(self, rows: np.ndarray, steps: int, workers: int) -> Tensor:
        """One worker's part of an estimate of the whole loss, from its `rows` in one of `steps` steps."""
        raise NotImplementedError

    def overlay(self, graph: Graph, solved: np.ndarray) -> np.ndarray:
        """`solved` with learned values wherever there are some. The graph has the same nodes, once or in copies."""
        raise NotImplementedError


class LearnedEdges(LearnedStructure):
    """One value for each edge, with Eq. 2 as its loss: |C|_1 + beta |A - C A|^2."""

    def __init__(self, graph: Graph, solved: np.ndarray, beta: float, self_loops: bool) -> None:
        super().__init__()
        self.graph, self.beta = graph, beta
        self.matrix = graph.with_diagonal() if self_loops else graph
        self.values = nn.Parameter(torch.tensor(solved[: len(graph.indices)]))

    def forward(self, block: Block) -> Tensor:
        padded = torch.cat([self.values, self.values.new_zeros(1)])
        return padded.index_select(0, block.edge_ids.clamp(max=len(self.values)))

    def loss(self, rows: np.ndarray, steps: int, workers: int) -> Tensor:
        graphs = self.graph.indptr, self.graph.indices, self.matrix.indptr, self.matrix.indices
        value, slopes = _row_losses(*graphs, read_only(rows), self.values.detach().cpu().numpy(), self.beta)
        # Zero in value, and with the gradient that the kernel worked out.
        tangent = (self.values - self.values.detach()) @ torch.from_numpy(slopes).to(self.values.device)
        return steps * (value + tangent)

    def overlay(self, graph: Graph, solved: np.ndarray) -> np.ndarray:
        values = self.values.detach().cpu().numpy()
        if graph is self.graph:
            return np.concatenate([values, solved[len(values) :]])
        return overlay_pairs(graph, solved, self.graph.rows(), self.graph.indices, values, self.graph.num_nodes)


class LearnedFactors(LearnedStructure):
    """C = V V^T. With G = V^T V, neither loss needs an N x N matrix:

    |A - V V^T|^2   = |A|^2 - 2 <V, A V> + |G|^2
    |A - V V^T A|^2 = |A|^2 - 2 |A V|^2 + <G, (A V)^T (A V)>
    """

    def __init__(self, graph: Graph, factors: np.ndarray, method: str, visible: np.ndarray) -> None:
        super().__init__()
        self.method = method
        self.known = np.isin(np.arange(graph.num_nodes), visible)
        self.pattern = Pattern(as_tensor(graph.indptr).clone(), as_tensor(graph.indices).long(), graph.num_nodes)
        self.factors = nn.Parameter(torch.tensor(factors))

    def forward(self, block: Block) -> Tensor:
        vectors = self.factors.index_select(0, block.node_ids)
        return (vectors.index_select(0, block.sources) * vectors.index_select(0, block.targets)).sum(1)

    def loss(self, rows: np.ndarray, steps: int, workers: int) -> Tensor:
        v = self.factors
        self.pattern = self.pattern.to(v.device)
        entries = len(self.pattern.sources)
        av = select("auto", v).aggregate(self.pattern, v.new_ones(entries, 1), v[:, None]).flatten(1)
        gram = v.T @ v
        if self.method == FACTORIZATION:
            return (entries - 2 * (v * av).sum() + gram.square().sum()) / workers
        spread = av.T @ av
        return (entries - 2 * spread.trace() + (gram * spread).sum()) / workers

    def overlay(self, graph: Graph, solved: np.ndarray) -> np.ndarray:
        return overlay_factors(graph, solved, self.factors.detach().cpu().numpy(), self.known)


def overlay_pairs(
    graph: Graph, solved: np.ndarray, row: np.ndarray, col: np.ndarray, values: np.ndarray, num_nodes: int
) -> np.ndarray:
    """The pairs are among `num_nodes` nodes, of which the graph holds one copy or several. -1 is no node."""
    result = np.array(solved)
    for start in range(0, graph.num_nodes, num_nodes):
        positions = graph.positions(np.where(np.minimum(row, col) < 0, -1, start + row), start + col)
        result[positions[positions >= 0]] = values[positions >= 0]
    return result


def overlay_factors(graph: Graph, solved: np.ndarray, factors: np.ndarray, known: np.ndarray) -> np.ndarray:
    """<V_i, V_j> where both ends are `known`. A fresh V lies in another basis, so the two never mix."""
    nodes = np.arange(graph.num_nodes, dtype=np.int32)
    row, col = (np.concatenate([ends, nodes]) % len(factors) for ends in (graph.rows(), graph.indices))
    return np.where(known[row] & known[col], pair_products(factors, row, col), solved)


@kernel
def _row_losses(
    indptr: np.ndarray,
    indices: np.ndarray,
    matrix_indptr: np.ndarray,
    matrix_indices: np.ndarray,
    rows: np.ndarray,
    c: np.ndarray,
    beta: float,
) -> tuple[float, np.ndarray]:
    """The rows' summed loss, and its (sub)gradient for each entry of `c`."""
    residual: np.ndarray = np.zeros(len(indptr) - 1)
    slopes = np.zeros_like(c)
    loss = 0.0
    for row in rows:
        for k in matrix_indices[matrix_indptr[row] : matrix_indptr[row + 1]]:
            residual[k] = 1.0
        for entry in range(indptr[row], indptr[row + 1]):
            for k in matrix_indices[matrix_indptr[indices[entry]] : matrix_indptr[indices[entry] + 1]]:
                residual[k] -= c[entry]
        for entry in range(indptr[row], indptr[row + 1]):
            pull = 0.0
            for k in matrix_indices[matrix_indptr[indices[entry]] : matrix_indptr[indices[entry] + 1]]:
                pull += residual[k]
            slopes[entry] = np.sign(c[entry]) - 2 * beta * pull
            loss += abs(c[entry])
        for entry in range(indptr[row] - 1, indptr[row + 1]):
            j = row if entry < indptr[row] else indices[entry]
            for k in matrix_indices[matrix_indptr[j] : matrix_indptr[j + 1]]:
                loss += beta * residual[k] ** 2
                residual[k] = 0.0
    return loss, slopes
