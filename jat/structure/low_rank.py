"""The factor V [N, K] of conjoint attention's C = V V^T. Both objectives have eigenvectors as optimum."""

import numpy as np

from jat.graph.csr import Graph
from jat.graph.eigen import leading_eigenpairs

FACTORIZATION = "low-rank-factorization"
SELF_EXPRESSION = "low-rank-self-expression"
METHODS = (FACTORIZATION, SELF_EXPRESSION)


def factor(graph: Graph, method: str, rank: int) -> np.ndarray:
    """Minimise |A - V V^T|^2 (factorisation) or |A - V V^T A|^2 (self-expression).

    The first takes A's largest eigenvalues and scales each vector by the root of its own. The
    second projects onto the eigenvectors whose eigenvalues are largest in size.
    """
    values, vectors = leading_eigenpairs(graph.matrix(np.float64), rank, by_size=method == SELF_EXPRESSION)
    scale = np.sqrt(np.maximum(values, 0)) if method == FACTORIZATION else np.abs(values) > 1e-9
    return (vectors * scale).astype(np.float32)
