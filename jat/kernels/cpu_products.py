"""Matrix products, a head at a time, in which one side has a row for each node and the other fits in a core's cache.

On AMD's cores with AVX-512, torch's BLAS leaves up to a third of the speed unused for such shapes, so these kernels
take its place there. Elsewhere it serves.
"""

from typing import Any

import numpy as np
import torch
from llvmlite import binding
from torch import Tensor

from jat.kernels.buffers import floats
from jat.runtime.compiled import helper
from jat.runtime.simd import HAS_AVX512, LANES, add_product, factor_at, load, prefetch, store, zeros
from jat.runtime.threads import parallel_kernel, share_of, take_part

BEATS_BLAS = HAS_AVX512 and binding.get_host_cpu_name().startswith("znver")
ROWS, COLUMNS = 6, 4 * LANES  # A tile of the result: 24 sums, in AVX-512's 32 registers.
DEPTH = 96  # Nodes that a tile of a weight's gradient takes in at once.
_LARGEST_WEIGHT = 2**18  # Floats.
_NODES_A_SUM, _MOST_SUMS = 1024, 32  # A weight's gradient is summed in fixed groups, whatever the number of threads.


def _suits(nodes: int, columns: int, weight: int) -> bool:
    fills_tiles = 4 * columns >= 3 * -(-columns // COLUMNS) * COLUMNS
    return BEATS_BLAS and nodes >= DEPTH and fills_tiles and 0 < weight <= _LARGEST_WEIGHT


def count_sums(nodes: int) -> int:
    """Counts the groups in which a weight's gradient is summed. The number is even, so that two cores share them."""
    return min(2 * -(-nodes // (2 * _NODES_A_SUM)), _MOST_SUMS)


def times(x: Tensor, weight: Tensor) -> Tensor:
    """[T, H * O] from `x` [T, H, I] and `weight` [H, I, O]."""
    (heads, _, width), nodes = weight.shape, len(x)
    out = floats(nodes, heads * width)
    by_head = out.view(nodes, heads, width)
    if _suits(nodes, width, weight.numel()):
        _times(nodes * weight.numel() // 8, x.contiguous(), weight.contiguous(), by_head)
        return out
    for head in range(heads):  # `bmm` would need a transposed copy each way.
        torch.mm(x[:, head], weight[head], out=by_head[:, head])
    return out


def summed_over_nodes(left: Tensor, right: Tensor) -> Tensor:
    """[H, O, I] from `left` [T, H, O] and `right` [T, H, I]."""
    nodes, size = len(left), left.shape[1] * left.shape[2] * right.shape[2]
    if _suits(nodes, left.shape[2], size) and -left.shape[2] % COLUMNS < -right.shape[2] % COLUMNS:
        return summed_over_nodes(right, left).mT.contiguous()
    if _suits(nodes, right.shape[2], size):
        sums = floats(count_sums(nodes), *left.shape[1:], right.shape[2])
        _sums(nodes * size // 8, left.contiguous(), right.contiguous(), sums)
        return sums.sum(0)
    return torch.stack([left[:, head].T @ right[:, head] for head in range(left.shape[1])])


@helper
def _add_row(sums: Any, factor: Any, b: Any) -> Any:
    return (
        add_product(sums[0], factor, b[0]),
        add_product(sums[1], factor, b[1]),
        add_product(sums[2], factor, b[2]),
        add_product(sums[3], factor, b[3]),
    )


@helper
def _load_row(x: np.ndarray, at: int, left: int) -> Any:
    return load(x, at, left), load(x, at + 16, left - 16), load(x, at + 32, left - 32), load(x, at + 48, left - 48)


@helper
def _store_row(x: np.ndarray, at: int, left: int, sums: Any) -> None:
    store(x, at, left, sums[0])
    store(x, at + 16, left - 16, sums[1])
    store(x, at + 32, left - 32, sums[2])
    store(x, at + 48, left - 48, sums[3])


@helper
def tile(a: np.ndarray, of_a: Any, b: np.ndarray, of_b: Any, out: np.ndarray, of_out: Any, sizes: Any) -> None:
    """out += a b, or with `fresh`, out = a b. Each side is (start, step between rows, ...); `a` may be transposed.

    Along a row of `a`, the factors are `a_next` apart, and none is further on than `a_last`.
    """
    a_at, a_step, a_next, a_last, coming = of_a
    b_at, b_step = of_b
    at, step, fresh = of_out
    rows, depth, columns = sizes
    a1, a2, a3 = a_step * (rows > 1), 2 * a_step * (rows > 2), 3 * a_step * (rows > 3)
    a4, a5 = 4 * a_step * (rows > 4), 5 * a_step * (rows > 5)
    n1, n2, n3 = columns * (rows > 1), columns * (rows > 2), columns * (rows > 3)
    n4, n5 = columns * (rows > 4), columns * (rows > 5)
    s0 = s1 = s2 = s3 = s4 = s5 = (zeros(), zeros(), zeros(), zeros())
    if not fresh:
        s0, s1, s2 = _load_row(out, at, columns), _load_row(out, at + step, n1), _load_row(out, at + 2 * step, n2)
        s3, s4 = _load_row(out, at + 3 * step, n3), _load_row(out, at + 4 * step, n4)
        s5 = _load_row(out, at + 5 * step, n5)
    for k in range(depth):
        row, place = _load_row(b, b_at + k * b_step, columns), a_at + min(k * a_next, a_last)
        prefetch(a, coming + k * ROWS * (4 // a.itemsize))
        s0, s1 = _add_row(s0, factor_at(a, place), row), _add_row(s1, factor_at(a, place + a1), row)
        s2, s3 = _add_row(s2, factor_at(a, place + a2), row), _add_row(s3, factor_at(a, place + a3), row)
        s4, s5 = _add_row(s4, factor_at(a, place + a4), row), _add_row(s5, factor_at(a, place + a5), row)
    _store_row(out, at, columns, s0)
    _store_row(out, at + step, n1, s1)
    _store_row(out, at + 2 * step, n2, s2)
    _store_row(out, at + 3 * step, n3, s3)
    _store_row(out, at + 4 * step, n4, s4)
    _store_row(out, at + 5 * step, n5, s5)


@parallel_kernel
def _times(team: np.ndarray, x: np.ndarray, weight: np.ndarray, out: np.ndarray) -> None:
    (nodes, heads, depth), width = x.shape, out.shape[2]
    begin, end = share_of(take_part(team), (nodes + ROWS - 1) // ROWS)
    for row in range(begin * ROWS, end * ROWS, ROWS):
        for head in range(heads):
            of_x = (row * heads + head) * depth, heads * depth, 1, depth, ((row + ROWS) * heads + head * ROWS) * depth
            for column in range(0, width, COLUMNS):
                of_weight, of_out = (
                    (head * depth * width + column, width),
                    ((row * heads + head) * width + column, heads * width, 1),
                )
                tile(x, of_x, weight, of_weight, out, of_out, (nodes - row, depth, width - column))


@parallel_kernel
def _sums(team: np.ndarray, left: np.ndarray, right: np.ndarray, sums: np.ndarray) -> None:
    """While it works on `DEPTH` nodes, it asks for the next ones' rows, a slice with each tile."""
    nodes, (groups, heads, height, width) = len(left), sums.shape
    begin, end = share_of(take_part(team), groups)
    for group in range(begin, end):
        low, high = nodes * group // groups, nodes * (group + 1) // groups
        for node in range(low, high, DEPTH):
            depth, next_right = DEPTH if node + DEPTH < high else high - node, (node + DEPTH) * heads * width
            for head in range(heads):
                for column in range(0, width, COLUMNS):
                    of_right = (node * heads + head) * width + column, heads * width
                    for row in range(0, height, ROWS):
                        for _ in range(DEPTH * COLUMNS * ROWS // (LANES * height)):
                            prefetch(right, next_right)
                            next_right += LANES
                        coming = (node + DEPTH) * heads * height + (head * height + row) * DEPTH
                        of_left = (node * heads + head) * height + row, 1, heads * height, left.size, coming
                        of_sums = ((group * heads + head) * height + row) * width + column, width, np.int64(node == low)
                        tile(left, of_left, right, of_right, sums, of_sums, (height - row, depth, width - column))
