"""The CPU's kernels for `aggregate` and its gradients."""

import numpy as np

from jat.runtime.compiled import helper
from jat.runtime.simd import LANES, add_product, item, load, prefetch, store, total, zeros
from jat.runtime.threads import parallel_kernel, rows_of, take_part

_AHEAD = 8  # Entries between a prefetch and its use.


@helper
def _slices(out_heads: int, value_heads: int, width: int) -> np.ndarray:
    """An output row in vectors: each one's (head, place in a value row, place in the output row, floats)."""
    a_head = -(-width // LANES)
    slices = np.empty((out_heads * a_head, 4), np.int64)
    for number in range(len(slices)):
        head, column = number // a_head, number % a_head * LANES
        slices[number, 0], slices[number, 1] = head, head % value_heads * width + column
        slices[number, 2], slices[number, 3] = head * width + column, width - column
    return slices


@parallel_kernel
def sum_rows(
    team: np.ndarray,
    indptr: np.ndarray,
    sources: np.ndarray,
    order: np.ndarray,
    weights: np.ndarray,
    values: np.ndarray,
    out: np.ndarray,
) -> None:
    """out[t, h] = the sum over row t of weights[e, h] * values[sources[e], h or 0].

    If `out` has one head, the heads are summed. With an `order`, entry e's weights are in row `order[e]`.
    """
    begin, end = rows_of(take_part(team), indptr)
    heads, width, last = weights.shape[1], out.shape[2], len(sources) - 1
    value_step, out_step, folded = values.shape[1] * width, out.shape[1] * width, heads // out.shape[1]
    slices = _slices(out.shape[1], values.shape[1], width)
    in_fours, ordered = len(slices) // 4 * 4, len(order) > 0
    for row in range(begin, end):
        low, high, start = item(indptr, row), item(indptr, row + 1), row * out_step
        # Four sums at once, since each addition waits for the one before it.
        for at in range(0, 4 * in_fours, 16):
            h0, v0, n0 = item(slices, at), item(slices, at + 1), item(slices, at + 3)
            h1, v1, n1 = item(slices, at + 4), item(slices, at + 5), item(slices, at + 7)
            h2, v2, n2 = item(slices, at + 8), item(slices, at + 9), item(slices, at + 11)
            h3, v3, n3 = item(slices, at + 12), item(slices, at + 13), item(slices, at + 15)
            s0 = s1 = s2 = s3 = zeros()
            for fold in range(folded):
                for entry in range(low, high):
                    coming = item(sources, min(entry + _AHEAD, last)) * value_step
                    prefetch(values, coming + v0)
                    prefetch(values, coming + v1)
                    prefetch(values, coming + v2)
                    prefetch(values, coming + v3)
                    w = (item(order, entry) if ordered else entry) * heads + fold
                    v = item(sources, entry) * value_step + fold * width
                    s0 = add_product(s0, item(weights, w + h0), load(values, v + v0, n0))
                    s1 = add_product(s1, item(weights, w + h1), load(values, v + v1, n1))
                    s2 = add_product(s2, item(weights, w + h2), load(values, v + v2, n2))
                    s3 = add_product(s3, item(weights, w + h3), load(values, v + v3, n3))
            store(out, start + item(slices, at + 2), n0, s0)
            store(out, start + item(slices, at + 6), n1, s1)
            store(out, start + item(slices, at + 10), n2, s2)
            store(out, start + item(slices, at + 14), n3, s3)
        for at in range(4 * in_fours, slices.size, 4):
            h0, v0, n0 = item(slices, at), item(slices, at + 1), item(slices, at + 3)
            s0 = zeros()
            for fold in range(folded):
                for entry in range(low, high):
                    prefetch(values, item(sources, min(entry + _AHEAD, last)) * value_step + v0)
                    w = (item(order, entry) if ordered else entry) * heads + fold
                    v = item(sources, entry) * value_step + fold * width
                    s0 = add_product(s0, item(weights, w + h0), load(values, v + v0, n0))
            store(out, start + item(slices, at + 2), n0, s0)


@parallel_kernel
def entry_products(
    team: np.ndarray, indptr: np.ndarray, sources: np.ndarray, values: np.ndarray, grad: np.ndarray, out: np.ndarray
) -> None:
    """out[e, h] = <grad[e's row, h], values[sources[e], h or 0]>"""
    begin, end = rows_of(take_part(team), indptr)
    heads, width, last = grad.shape[1], grad.shape[2], len(sources) - 1
    value_step, head_step = values.shape[1] * width, width if values.shape[1] > 1 else 0
    whole = (width - 1) // LANES * LANES
    for row in range(begin, end):
        for entry in range(item(indptr, row), item(indptr, row + 1)):
            coming = item(sources, min(entry + _AHEAD, last)) * value_step
            g, v = row * heads * width, item(sources, entry) * value_step
            for head in range(heads):
                rest = width - whole
                prefetch(values, coming + whole)
                sums = add_product(zeros(), load(grad, g + whole, rest), load(values, v + whole, rest))
                for column in range(0, whole, LANES):
                    prefetch(values, coming + column)
                    sums = add_product(sums, load(grad, g + column, LANES), load(values, v + column, LANES))
                out[np.uint64(entry), np.uint64(head)] = total(sums)
                g, v, coming = g + width, v + head_step, coming + head_step
