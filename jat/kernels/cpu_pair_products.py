"""Matrix products of bfloat16 rows by AVX-512 BF16, which multiplies and adds two neighbouring terms at once.

They are `cpu_products`' tiles, with a pair of bfloat16 in the place of each float. On AMD's cores they take a third
less time than oneDNN's, most of all for a weight's gradient.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from jat.kernels.buffers import floats
from jat.kernels.cpu_products import COLUMNS, DEPTH, ROWS, count_sums, tile
from jat.runtime.compiled import helper
from jat.runtime.simd import LANES, load, paired, prefetch, store
from jat.runtime.threads import parallel_kernel, share_of, take_part


def times(x: Tensor, weight: Tensor, out: Tensor, adds: bool) -> None:
    """Writes or `adds` `x` [T, I] times `weight` [I, O] to `out`. I must be at least two."""
    if len(weight) % 2:  # The last pair of a row of x then overlaps with the one before it.
        weight = torch.cat([weight[:-1], pad(weight[-1:], (0, 0, 1, 0))])
    pairs = weight.unflatten(0, (-1, 2)).mT.contiguous().flatten(1).view(torch.float32)
    _times(len(x) * weight.numel() // 8, x, pairs, out, int(not adds))


def summed_over_nodes(left: Tensor, right: Tensor) -> Tensor:
    """Returns float32 [O, I] from `left` [T, O] and `right` [T, I]. T must be positive."""
    if _padding_share(left.shape[1]) < _padding_share(right.shape[1]):
        return summed_over_nodes(right, left).T.contiguous()
    sums = floats(min(count_sums(len(left) // 2 + 1), len(left)), left.shape[1], right.shape[1])
    _sums(len(left) * sums[0].numel() // 8, left, right, sums)
    return sums.sum(0)


def _padding_share(columns: int) -> float:
    return -columns % COLUMNS / columns


@parallel_kernel
def _times(team: np.ndarray, x: np.ndarray, pairs: np.ndarray, out: np.ndarray, fresh: int) -> None:
    nodes, depth = x.shape
    width = out.shape[1]
    begin, end = share_of(take_part(team), (nodes + ROWS - 1) // ROWS)
    for row in range(begin * ROWS, end * ROWS, ROWS):
        of_x = row * depth, depth, 2, depth - 2, (row + ROWS) * depth
        for place in range(0, 0 if fresh else ROWS * width, 2 * LANES):
            prefetch(out, (row + 2 * ROWS) * width + place)
        for column in range(0, width, COLUMNS):
            sizes = nodes - row, len(pairs), width - column
            tile(x, of_x, pairs, (column, width), out, (row * width + column, width, fresh), sizes)


@helper
def _pair_rows(x: np.ndarray, first: int, stop: int, out: np.ndarray) -> None:
    """Interleaves each two of these rows into one row of `out`. An odd last row is paired with zeros."""
    width = x.shape[1]
    for row in range(first, stop, 2):
        has_partner = np.int64(row + 1 < stop)
        for column in range(0, width, LANES):
            at = row * width + column
            left = width - column
            pairs = paired(load(x, at, left), load(x, at + width, left * has_partner))
            store(out, (row - first) // 2 * width + column, left, pairs)


@parallel_kernel
def _sums(team: np.ndarray, left: np.ndarray, right: np.ndarray, sums: np.ndarray) -> None:
    """While it works on `DEPTH` pairs of nodes, it asks for the next ones' rows, a slice with each tile."""
    groups, height, width = sums.shape
    begin, end = share_of(take_part(team), groups)
    left_pairs = np.empty(DEPTH * height, np.float32)
    right_pairs = np.empty(DEPTH * width, np.float32)
    left_halves = left_pairs.view(np.uint16)
    tiles = -(-height // ROWS) * -(-width // COLUMNS)
    for group in range(begin, end):
        low = len(left) * group // groups
        high = len(left) * (group + 1) // groups
        for node in range(low, high, 2 * DEPTH):
            stop = min(node + 2 * DEPTH, high)
            _pair_rows(left, node, stop, left_pairs)
            _pair_rows(right, node, stop, right_pairs)
            next_left = stop * height
            next_right = stop * width
            for column in range(0, width, COLUMNS):
                for row in range(0, height, ROWS):
                    for _ in range(DEPTH * height // (LANES * tiles) + 1):
                        prefetch(left, next_left)
                        next_left += 2 * LANES
                    for _ in range(DEPTH * width // (LANES * tiles) + 1):
                        prefetch(right, next_right)
                        next_right += 2 * LANES
                    of_left = 2 * row, 2, 2 * height, len(left_halves), 0
                    of_sums = (group * height + row) * width + column, width, np.int64(node == low)
                    sizes = height - row, (stop - node + 1) // 2, width - column
                    tile(left_halves, of_left, right_pairs, (column, width), sums, of_sums, sizes)
