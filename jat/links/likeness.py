"""For each row of a matrix, the rows that are most like it, and its self-expression by those.

Row i of C minimises |x_i - sum_j c_j x_j|^2 / 2 + ridge |c|^2 / 2 + lasso |c|_1, where j runs over the other rows with
the largest cosines to x_i. That is the paper's A = CA with an elastic net, and with likes in place of neighbours.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from jat.links.sparse_rows import Parts, choose_largest, heaviest, lengths, parts_of, scaled, with_values
from jat.runtime.compiled import helper, kernel
from jat.runtime.draws import draw_tensor
from jat.runtime.simd import LANES, add_product, load, store

# These bound the work of a row, however large the hubs are.
MOST_ENTRIES = 1000  # A longer row is represented by a sample of about so many entries.
_MOST_SEARCHED = 300  # The search for likes reads so many of a row's heaviest entries,
_MOST_SHARERS = 1000  # and so many of the rows that share each one.
_UNSEEN, _SEEN_ONCE = -1, -2
_MOST_SWEEPS = 200
_TOLERANCE = 1e-3  # Of the gradient, as a share of the row's largest overlap.


@dataclass(frozen=True)
class Likes:
    """Row `row[n]` is like row `col[n]`. The entries are sorted by row, and then by column."""

    row: np.ndarray
    col: np.ndarray
    value: np.ndarray  # The entry of C.
    cosine: np.ndarray


def discounted(matrix: csr_array) -> csr_array:
    """Divides each column by the fourth root of its number of entries, since to share a rare one says more."""
    return scaled(matrix, columns=np.maximum(np.bincount(matrix.indices, minlength=matrix.shape[1]), 1) ** -0.25)


def cosines_with(matrix: csr_array, row: int) -> np.ndarray | None:
    """Returns the exact cosine of every discounted row with one of them, or None if that one is empty."""
    matrix = discounted(matrix)
    norms = _norms(matrix)
    return matrix @ matrix[[row]].toarray()[0] / (np.maximum(norms, 1e-30) * norms[row]) if norms[row] else None


def _norms(matrix: csr_array) -> np.ndarray:
    return np.sqrt(with_values(matrix, matrix.data**2).sum(1))


class Likeness:
    def __init__(self, matrix: csr_array, likes: int, ridge: float | None, lasso: float = 0.0) -> None:
        """Without a `ridge`, only the cosines are found, and C is zero."""
        self.likes = likes
        self.ridge = ridge
        self.lasso = lasso
        self.matrix = _sample_long_rows(discounted(matrix))
        self._searched = heaviest(self.matrix, _MOST_SEARCHED)
        self._norms = _norms(self.matrix)
        unit_rows = scaled(self.matrix, rows=1 / np.maximum(self._norms, 1e-30))
        self._sharers = heaviest(unit_rows.T.tocsr(), _MOST_SHARERS)

    def solve(self, start: int, stop: int) -> Likes:
        """Solves rows [start, stop). A row's result does not depend on which others are solved with it."""
        shape = stop - start, self.likes
        columns = np.full(shape, -1, np.int32)
        values = np.zeros(shape, np.float32)
        overlaps = np.zeros(shape, np.float32)
        _find_likes(start, parts_of(self._searched), parts_of(self._sharers), columns)
        columns.sort(axis=1)
        ridge = np.float32(self.ridge or 0)
        places = np.full(self.matrix.shape[1], _UNSEEN, np.int32)
        _express(start, parts_of(self.matrix), columns, ridge, np.float32(self.lasso), places, values, overlaps)
        found = columns >= 0
        rows = start + np.nonzero(found)[0]
        # A kernel would divide differently in its vector loop and its scalar one, and chooses by where the arrays lie.
        cosines = overlaps[found] / (self._norms[rows] * self._norms[columns[found]])
        return Likes(rows, columns[found], values[found], cosines)


def _sample_long_rows(matrix: csr_array) -> csr_array:
    """All rows sample the same columns first, so that two hubs keep their overlap. The norms are kept too."""
    shares = np.minimum(MOST_ENTRIES / np.maximum(lengths(matrix), 1), 1.0)
    if shares.min(initial=1.0) == 1.0:
        return matrix
    draws = (draw_tensor(0, np.arange(matrix.shape[1])) / 2**32).astype(np.float32)
    sampled = scaled(matrix, rows=shares**-0.5).copy()
    sampled.data *= draws[matrix.indices] <= np.repeat(shares.astype(np.float32), lengths(matrix))
    sampled.eliminate_zeros()
    return sampled


@kernel
def _find_likes(start: int, searched: Parts, sharers: Parts, likes: np.ndarray) -> None:
    """Fills in, for each row from `start` on, the rows with the largest overlaps. The `sharers` have unit norms."""
    indptr, indices, data = searched
    sharer_indptr, sharer_rows, sharer_data = sharers
    position_of = np.full(len(indptr) - 1, -1, np.int32)
    met = np.empty(len(indptr) - 1, np.int32)
    overlaps = np.empty(len(indptr) - 1, np.float32)
    keys = np.empty(likes.shape[1], np.int64)
    for row in range(start, start + len(likes)):
        count = 0
        for entry in range(indptr[row], indptr[row + 1]):
            column = indices[entry]
            for shared in range(sharer_indptr[column], sharer_indptr[column + 1]):
                other = sharer_rows[shared]
                if other == row:
                    continue
                if position_of[other] < 0:
                    position_of[other] = count
                    met[count] = other
                    overlaps[count] = 0
                    count += 1
                overlaps[position_of[other]] += data[entry] * sharer_data[shared]
        chosen = np.empty(min(count, likes.shape[1]), np.int64)
        choose_largest(overlaps[:count], met[:count], chosen, keys)
        for slot, position in enumerate(chosen):
            likes[row - start, slot] = met[position]
        for other in met[:count]:
            position_of[other] = -1


@kernel
def _express(
    start: int,
    matrix: Parts,
    likes: np.ndarray,
    ridge: np.float32,
    lasso: np.float32,
    places: np.ndarray,
    values: np.ndarray,
    overlaps: np.ndarray,
) -> None:
    """Fills in the `values` and the `overlaps` of the `likes`, whose rows begin with any padding."""
    rows = np.empty(likes.shape[1] + 1, np.int32)
    for number in range(len(likes)):
        first = 0
        while first < likes.shape[1] and likes[number, first] < 0:
            first += 1
        count = likes.shape[1] - first
        for slot in range(count):
            rows[slot] = likes[number, first + slot]
        rows[count] = start + number
        gram = _gram(rows[: count + 1], matrix, places)
        for slot in range(count):
            overlaps[number, first + slot] = gram[count, slot]
        if ridge:
            _descend(gram, ridge, lasso, values[number, first:])


@helper
def _gram(rows: np.ndarray, matrix: Parts, places: np.ndarray) -> np.ndarray:
    """Returns the rows' inner products, from a dense copy of the columns that several of them share.

    `places` is scratch that holds each column's place in that copy. It is `_UNSEEN` before and after.
    """
    indptr, indices, data = matrix
    count = 0
    for row in rows:
        for column in indices[indptr[row] : indptr[row + 1]]:
            if places[column] == _SEEN_ONCE:
                places[column] = count
                count += 1
            elif places[column] == _UNSEEN:
                places[column] = _SEEN_ONCE
    width = -(-len(rows) // LANES) * LANES
    shared = np.zeros((count, width), np.float32)
    gram = np.zeros((len(rows), width), np.float32)
    for slot, row in enumerate(rows):
        products = gram[slot]
        square = np.float32(0)
        for entry in range(indptr[row], indptr[row + 1]):
            square += data[entry] ** 2
            place = places[indices[entry]]
            if place >= 0:
                for first in range(0, slot, LANES):
                    sums = add_product(
                        load(products, first, LANES), data[entry], load(shared, place * width + first, LANES)
                    )
                    store(products, first, LANES, sums)
                shared[place, slot] = data[entry]
        products[slot] = square
        for other in range(slot):
            gram[other, slot] = products[other]
    for row in rows:
        for column in indices[indptr[row] : indptr[row + 1]]:
            places[column] = _UNSEEN
    return gram


@helper
def _descend(gram: np.ndarray, ridge: np.float32, lasso: np.float32, values: np.ndarray) -> None:
    """Solves for the `values` by coordinate descent. The last row of `gram` is that of the row to be expressed."""
    count = len(values)
    residual = gram[count, :count].copy()
    largest = np.float32(0)
    for slot in range(count):
        largest = max(largest, residual[slot])
    for _ in range(_MOST_SWEEPS):
        worst = np.float32(0)
        for slot in range(count):
            curvature = gram[slot, slot] + ridge
            pull = residual[slot] + gram[slot, slot] * values[slot]
            best = (max(pull - lasso, np.float32(0)) + min(pull + lasso, np.float32(0))) / curvature
            step = best - values[slot]
            if step:
                values[slot] = best
                worst = max(worst, abs(step) * curvature)
                for other in range(count):
                    residual[other] -= step * gram[slot, other]
        if worst <= _TOLERANCE * largest:
            break
