"""The CPU's kernels that read a matrix's rows where they lie: products with thin matrices, and aggregation.

Row s is `x[rows[s]]`, or `x[s]` if `rows` is empty. `lanes` [S, V] holds, for each of its vectors, the lanes that
dropout kept. Without dropout it has one row for all, which only marks where a row ends.
"""

from functools import cache
from typing import Any

import numpy as np

from jat.runtime.compiled import helper
from jat.runtime.draws import draw
from jat.runtime.simd import LANES, add_product, drawn_from, item, load, load_lanes, prefetch, store, total, zeros
from jat.runtime.threads import parallel_kernel, rows_of, share_of, take_part

ROWS_A_SUM = 512  # A thin matrix's gradient is summed in fixed groups, whatever the number of threads.
_AHEAD = 6  # Rows between a prefetch and its use.


@cache
def all_lanes(width: int) -> np.ndarray:
    """[1, V], where V is a multiple of four."""
    counts = np.clip(width - LANES * np.arange(-(-width // (4 * LANES)) * 4), 0, LANES)
    return ((1 << counts) - 1).astype(np.uint16)[None]


@helper
def _start(x: np.ndarray, rows: np.ndarray, row: int) -> int:
    return (item(rows, row) if len(rows) else row) * x.shape[1]


@helper
def _request(x: np.ndarray, start: int) -> None:
    for column in range(0, x.shape[1], LANES):
        prefetch(x, start + column)


@helper
def _two_products(
    x: Any, start: int, lanes: Any, kept: int, other: Any, first: int, second: int, coming: int
) -> tuple[Any, Any]:
    """Of the row at `start`, with the rows of `other` that start at `first` and `second`."""
    one = two = zeros()
    for column in range(0, x.shape[1], LANES):
        prefetch(x, coming + column)
        these = item(lanes, kept + column // LANES)
        vector = load_lanes(x, start + column, these)
        one = add_product(one, vector, load_lanes(other, first + column, these))
        two = add_product(two, vector, load_lanes(other, second + column, these))
    return total(one), total(two)


@parallel_kernel
def thin_product(
    team: np.ndarray,
    x: np.ndarray,
    rows: np.ndarray,
    whole: np.ndarray,
    lanes: np.ndarray,
    weight: np.ndarray,
    out: np.ndarray,
    node_ids: np.ndarray,
    key: int,
    cutoff: np.uint32,
    rescale: np.float32,
) -> None:
    """out = dropout(rows) weight^T. With dropout, it first draws `lanes` within `whole`."""
    begin, end = share_of(take_part(team), len(out))
    width, count, step = x.shape[1], len(weight), lanes.shape[1] * (cutoff > 0)
    for row in range(begin, end):
        coming = _start(x, rows, row + _AHEAD if row + _AHEAD < end else row)
        if cutoff:
            row_key = draw(key, item(node_ids, row))
            for vector in range(step):
                lanes[row, vector] = item(whole, vector) & drawn_from(row_key, vector * LANES, cutoff)
        for k in range(0, count, 2):
            pair = k + (k + 1 < count)
            one, two = _two_products(
                x, _start(x, rows, row), lanes, row * step, weight, k * width, pair * width, coming
            )
            out[np.uint64(row), np.uint64(k)], out[np.uint64(row), np.uint64(pair)] = one * rescale, two * rescale


@parallel_kernel
def thin_gradients(
    team: np.ndarray,
    x: np.ndarray,
    rows: np.ndarray,
    lanes: np.ndarray,
    weight: np.ndarray,
    grad: np.ndarray,
    d_weight: np.ndarray,
    d_x: np.ndarray,
) -> None:
    """Adds grad^T rows to `d_weight` [groups, K, F], and grad weight to `d_x` unless that is empty."""
    begin, end = share_of(take_part(team), len(d_weight))
    width, count, step = x.shape[1], len(weight), lanes.shape[1] * (len(lanes) > 1)
    stop = end * ROWS_A_SUM if end * ROWS_A_SUM < len(grad) else len(grad)
    for row in range(begin * ROWS_A_SUM, stop, 2):
        if len(rows) and row + _AHEAD + 1 < stop:
            _request(x, _start(x, rows, row + _AHEAD))
            _request(x, _start(x, rows, row + _AHEAD + 1))
        has_pair = np.int64(row + 1 < stop)
        pair, group = row + has_pair, row // ROWS_A_SUM * count * width
        start, other = _start(x, rows, row), _start(x, rows, pair)
        for column in range(0, width, LANES):
            left, one = width - column, load_lanes(x, start + column, item(lanes, row * step + column // LANES))
            two = load_lanes(x, other + column, item(lanes, pair * step + column // LANES) * has_pair)
            d_one = d_two = zeros()
            for k in range(count):
                first, second, place = item(grad, row * count + k), item(grad, pair * count + k), k * width + column
                sums = add_product(add_product(load(d_weight, group + place, left), first, one), second, two)
                store(d_weight, group + place, left, sums)
                vector = load(weight, place, left)
                d_one, d_two = add_product(d_one, first, vector), add_product(d_two, second, vector)
            if len(d_x):
                store(d_x, start + column, left, load(d_x, start + column, left) + d_one)
                store(d_x, other + column, left * has_pair, load(d_x, other + column, left) + d_two)


@parallel_kernel
def sum_rows(
    team: np.ndarray,
    indptr: np.ndarray,
    sources: np.ndarray,
    x: np.ndarray,
    rows: np.ndarray,
    lanes: np.ndarray,
    rescale: np.float32,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """out[t, h] = the sum over row t of weights[e, h] * dropout(rows)[sources[e]]"""
    begin, end = rows_of(take_part(team), indptr)
    width, heads, step, last = x.shape[1], weights.shape[1], lanes.shape[1] * (len(lanes) > 1), len(sources) - 1
    for row in range(begin, end):
        low, high = item(indptr, row), item(indptr, row + 1)
        for column in range(0, width, 4 * LANES):
            for head in range(heads):
                s0 = s1 = s2 = s3 = zeros()
                for entry in range(low, high):
                    if head == 0:
                        coming = _start(x, rows, item(sources, entry + 8 if entry + 8 < last else last)) + column
                        for vector in range(4):
                            prefetch(x, coming + vector * LANES)
                    source, factor = item(sources, entry), item(weights, entry * heads + head)
                    start, kept = _start(x, rows, source) + column, source * step + column // LANES
                    s0 = add_product(s0, factor, load_lanes(x, start, item(lanes, kept)))
                    s1 = add_product(s1, factor, load_lanes(x, start + LANES, item(lanes, kept + 1)))
                    s2 = add_product(s2, factor, load_lanes(x, start + 2 * LANES, item(lanes, kept + 2)))
                    s3 = add_product(s3, factor, load_lanes(x, start + 3 * LANES, item(lanes, kept + 3)))
                place, left = (row * heads + head) * width + column, width - column
                store(out, place, left, s0 * rescale)
                store(out, place + LANES, left - LANES, s1 * rescale)
                store(out, place + 2 * LANES, left - 2 * LANES, s2 * rescale)
                store(out, place + 3 * LANES, left - 3 * LANES, s3 * rescale)


@parallel_kernel
def entry_products(
    team: np.ndarray,
    indptr: np.ndarray,
    sources: np.ndarray,
    x: np.ndarray,
    rows: np.ndarray,
    lanes: np.ndarray,
    rescale: np.float32,
    grad: np.ndarray,
    out: np.ndarray,
) -> None:
    """out[e, h] = <grad[e's row, h], dropout(rows)[sources[e]]>"""
    begin, end = rows_of(take_part(team), indptr)
    width, heads, step, last = x.shape[1], out.shape[1], lanes.shape[1] * (len(lanes) > 1), len(sources) - 1
    for row in range(begin, end):
        for entry in range(item(indptr, row), item(indptr, row + 1)):
            coming = _start(x, rows, item(sources, entry + _AHEAD if entry + _AHEAD < last else last))
            source = item(sources, entry)
            for head in range(0, heads, 2):
                pair = head + (head + 1 < heads)
                first, second = (row * heads + head) * width, (row * heads + pair) * width
                one, two = _two_products(x, _start(x, rows, source), lanes, source * step, grad, first, second, coming)
                out[np.uint64(entry), np.uint64(head)] = one * rescale
                out[np.uint64(entry), np.uint64(pair)] = two * rescale
