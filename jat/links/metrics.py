"""Scoring lists against held-out links. A link that is on no list is a miss, wherever it would have ranked."""

import numpy as np
from scipy.sparse import csr_array

from jat.links.sparse_rows import lengths, values_at


def recalls(candidates: np.ndarray, links: csr_array) -> np.ndarray:
    """Returns the share of each source's links that are on its list."""
    return (values_at(links, candidates) > 0).sum(1) / lengths(links)


def ndcgs(candidates: np.ndarray, links: csr_array) -> np.ndarray:
    """Returns each list's discounted gain, as a share of the best that its length allows."""
    hits = values_at(links, candidates) > 0
    discounts = 1 / np.log2(np.arange(hits.shape[1]) + 2)
    return hits @ discounts / np.cumsum(discounts)[np.minimum(lengths(links), hits.shape[1]) - 1]


def standard_error(values: np.ndarray) -> float:
    """That of their mean. It is infinite where they are too few to tell."""
    return float(values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else np.inf
