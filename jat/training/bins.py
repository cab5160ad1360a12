"""Piecewise-linear quantile bins (Gorishniy et al. 2022), which let a network cut a number as a tree would."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

BINS_A_COLUMN, _FEWEST_A_COLUMN = 16, 8


class Bins(NamedTuple):
    """Bin b reads x = features[columns[b]], and gives clip((x - lows[b]) / widths[b], 0, 1) - 1/2."""

    columns: np.ndarray
    lows: np.ndarray
    widths: np.ndarray

    def of(self, features: sparse.csr_array) -> np.ndarray:
        return np.clip((features[:, self.columns].toarray() - self.lows) / self.widths, 0, 1) - np.float32(0.5)


def fit_bins(rows: np.ndarray | sparse.csr_array, most: int) -> Bins:
    """For each column with more values than bins. None if `most` bins cannot go round, as for an embedding."""
    # A column that is mostly zero is a word's weight or a rare count, which its quantiles would miss.
    filled = np.flatnonzero((rows != 0).sum(0) > 0.15 * rows.shape[0])
    rows = rows if isinstance(rows, np.ndarray) else sparse.csc_array(rows)
    values = {}
    for column in filled:
        cells = rows[:, column] if isinstance(rows, np.ndarray) else rows[:, [column]].toarray()[:, 0]
        if len(np.unique(cells)) > BINS_A_COLUMN:
            values[column] = cells
        if len(values) * _FEWEST_A_COLUMN > most:
            break
    numeric = list(values)
    count, found = min(BINS_A_COLUMN, most // max(len(numeric), 1)), list[tuple[int, float, float]]()
    for column in numeric if count >= _FEWEST_A_COLUMN else ():
        edges = np.unique(np.quantile(values[column], np.linspace(0, 1, count + 1)).astype(np.float32))
        found += [(int(column), low, width) for low, width in zip(edges, np.diff(edges), strict=False)]
    table = np.array(found).reshape(-1, 3).T
    return Bins(table[0].astype(np.int64), table[1].astype(np.float32), table[2].astype(np.float32))
