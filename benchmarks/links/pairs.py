"""Sets of pairs, and the recall of lists on them. It shares no code with the product."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

LENGTH = 20
_ROWS_AT_ONCE = 1000


def split(pairs: pd.DataFrame, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Returns nine tenths of the pairs, and the other tenth."""
    is_held_out = np.random.default_rng(seed).permutation(len(pairs)) < len(pairs) // 10
    return pairs[~is_held_out], pairs[is_held_out]


def both_ways(pairs: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([pairs, pairs.iloc[:, ::-1].set_axis(pairs.columns, axis=1)])


def as_matrix(pairs: pd.DataFrame, shape: tuple[int, int]) -> csr_array:
    rows, columns = pairs.iloc[:, :2].to_numpy(np.int32).T
    return csr_array((np.ones(len(pairs), np.float32), (rows, columns)), shape)


def as_pairs(lists: np.ndarray) -> pd.DataFrame:
    """`lists` has a row of candidates for each source."""
    return pd.DataFrame({"id": np.repeat(np.arange(len(lists)), lists.shape[1]), "candidate": lists.ravel()})


def best_unknown(scores_of: Callable[[slice], np.ndarray], known: csr_array) -> pd.DataFrame:
    """Ranks all candidates that are not `known`, from dense blocks of scores."""
    lists = []
    for start in range(0, known.shape[0], _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        scores = scores_of(rows)
        scores[known[rows].nonzero()] = -np.inf
        lists.append(np.argpartition(-scores, LENGTH, axis=1)[:, :LENGTH].copy())
    return as_pairs(np.concatenate(lists))


def recall(lists: pd.DataFrame, held_out: pd.DataFrame) -> float:
    """Returns the mean, over the sources with held-out pairs, of the share that their lists find, in per cent."""
    listed = pd.MultiIndex.from_frame(lists[["id", "candidate"]].astype(int))
    is_found = pd.MultiIndex.from_frame(held_out.iloc[:, :2]).isin(listed)
    return 100 * float(pd.Series(is_found).groupby(held_out.iloc[:, 0].to_numpy()).mean().mean())
