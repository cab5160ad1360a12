"""The CPU's kernels for `weigh` and its gradient. A vector holds an entry's heads, since rows are too short for one.

The scores come flat, and empty if they are absent.
"""

import numpy as np

from jat.runtime.compiled import helper, kernel
from jat.runtime.draws import draw
from jat.runtime.simd import (
    LANES,
    drawn_from,
    exp_negative,
    first_lane,
    item,
    load,
    only,
    prefetch,
    splat,
    store,
    total,
    where_above,
    zeros,
)
from jat.runtime.threads import parallel_kernel, rows_of, take_part

_ZERO, _ONE, _LOWEST = np.float32(0), np.float32(1), np.float32(-np.inf)
_AHEAD = 16  # Entries between a prefetch and its use.


@helper
def _scratch(indptr: np.ndarray, begin: int, end: int) -> np.ndarray:
    """A vector for each entry of the longest row. Updating [E, H] in place would stall, as its vectors overlap."""
    longest = 0
    for row in range(begin, end):
        length = item(indptr, row + 1) - item(indptr, row)
        longest = length if length > longest else longest
    return np.empty(longest * LANES, np.float32)


@helper
def _structural_softmax(
    sources: np.ndarray, c: np.ndarray, row: int, low: int, high: int, boost: np.float32, out: np.ndarray
) -> None:
    peak, sums = _LOWEST, 0.0
    for entry in range(low, high):
        out[np.uint64(entry)] = logit = item(c, entry) + (_ZERO if item(sources, entry) == row else boost)
        peak = logit if logit > peak else peak
    for entry in range(low, high):
        out[np.uint64(entry)] = power = first_lane(exp_negative(splat(item(out, entry) - peak)))
        sums += power
    for entry in range(low, high):
        store(out, entry, 1, splat(item(out, entry) * np.float32(1 / sums)))


@parallel_kernel
def forward(
    team: np.ndarray,
    indptr: np.ndarray,
    sources: np.ndarray,
    node_ids: np.ndarray,
    boost: np.ndarray,
    nodes: np.ndarray,
    c: np.ndarray,
    mix: np.ndarray,
    bonus: np.ndarray,
    edges: np.ndarray,
    slope: np.float32,
    weights: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    key: int,
    cutoff: np.uint32,
    rescale: np.float32,
) -> None:
    begin, end = rows_of(take_part(team), indptr)
    heads, last, held = weights.shape[1], len(sources) - 1, _scratch(indptr, begin, end)
    mixed, c_by_head = len(mix) > 0, len(c) > len(sources)
    for row in range(begin, end):
        low, high, others = item(indptr, row), item(indptr, row + 1), item(boost, row)
        share, row_key = item(mix, row) if mixed else _ONE, draw(key, item(node_ids, row))
        if mixed:
            _structural_softmax(sources, c, row, low, high, others, second)
        for head in range(0, heads, LANES):
            count, peak = heads - head, splat(_LOWEST)
            of_target = load(nodes, (2 * row + 1) * heads + head, count)
            for entry in range(low, high):
                prefetch(nodes, 2 * heads * item(sources, entry + _AHEAD if entry + _AHEAD < last else last))
                source = item(sources, entry)
                logit = load(nodes, 2 * heads * source + head, count) + of_target
                if len(edges):
                    logit = logit + load(edges, entry * heads + head, count)
                logit = where_above(logit, _ZERO, logit, logit * slope) + (_ZERO if source == row else others)
                if c_by_head:
                    logit = logit + load(c, entry * heads + head, count)
                elif len(c) and not mixed:
                    logit = logit + item(c, entry)
                peak = where_above(logit, peak, logit, peak)
                store(held, (entry - low) * LANES, LANES, logit)
            sums = lost = zeros()  # Kahan's sum, for rows of a million.
            for place in range(0, (high - low) * LANES, LANES):
                power = exp_negative(load(held, place, LANES) - peak)
                store(held, place, LANES, power)
                before, term = sums, power - lost
                sums = before + term
                lost = (sums - before) - term
            inverse = splat(_ONE) / sums
            for entry in range(low, high):
                alpha = load(held, (entry - low) * LANES, LANES) * inverse
                store(first, entry * heads + head, count, alpha)
                if mixed:
                    alpha = alpha * share + (_ONE - share) * item(second, entry)
                if cutoff:
                    edge_key = draw(row_key, item(node_ids, item(sources, entry)))
                    alpha = only(drawn_from(edge_key, head, cutoff), alpha * rescale)
                if len(bonus) and entry == low:
                    alpha = alpha + item(bonus, row)
                store(weights, entry * heads + head, count, alpha)


@parallel_kernel
def backward(
    team: np.ndarray,
    indptr: np.ndarray,
    sources: np.ndarray,
    node_ids: np.ndarray,
    nodes: np.ndarray,
    mix: np.ndarray,
    edges: np.ndarray,
    slope: np.float32,
    first: np.ndarray,
    second: np.ndarray,
    grad: np.ndarray,
    d_logits: np.ndarray,
    d_nodes: np.ndarray,
    d_c: np.ndarray,
    d_mix: np.ndarray,
    key: int,
    cutoff: np.uint32,
    rescale: np.float32,
) -> None:
    """Of `d_nodes` it fills the targets' half. `add_by_source` makes the other from `d_logits`."""
    begin, end = rows_of(take_part(team), indptr)
    heads, last, held = grad.shape[1], len(sources) - 1, _scratch(indptr, begin, end)
    mixed, c_by_head = len(mix) > 0, len(d_c) > len(sources)
    for row in range(begin, end):
        low, high = item(indptr, row), item(indptr, row + 1)
        share, row_key = item(mix, row) if mixed else _ONE, draw(key, item(node_ids, row))
        first_mean = second_mean = 0.0
        for head in range(0, heads, LANES):
            count, mean, sums = heads - head, zeros(), zeros()
            for entry in range(low, high):
                prefetch(nodes, 2 * heads * item(sources, entry + _AHEAD if entry + _AHEAD < last else last))
                given = load(grad, entry * heads + head, count)
                if cutoff:
                    edge_key = draw(row_key, item(node_ids, item(sources, entry)))
                    given = only(drawn_from(edge_key, head, cutoff), given * rescale)
                store(held, (entry - low) * LANES, LANES, given)
                mean = mean + given * load(first, entry * heads + head, count)
                if mixed:
                    d_c[np.uint64(entry)] = total(given) + (item(d_c, entry) if head else _ZERO)
                    second_mean += total(given) * item(second, entry)
            first_mean += total(mean)
            of_target = load(nodes, (2 * row + 1) * heads + head, count)
            for entry in range(low, high):
                place = entry * heads + head
                change = load(first, place, count) * share * (load(held, (entry - low) * LANES, LANES) - mean)
                if c_by_head:
                    store(d_c, place, count, change)
                elif len(d_c) and not mixed:
                    d_c[np.uint64(entry)] = total(change) + (item(d_c, entry) if head else _ZERO)
                logit = load(nodes, 2 * heads * item(sources, entry) + head, count) + of_target
                if len(edges):
                    logit = logit + load(edges, place, count)
                change = where_above(logit, _ZERO, change, change * slope)
                store(d_logits, place, count, change)
                sums = sums + change
            store(d_nodes, (2 * row + 1) * heads + head, count, sums)
        d_mix[np.uint64(row)] = first_mean - second_mean
        for entry in range(low, high if mixed else low):
            store(d_c, entry, 1, splat((_ONE - share) * item(second, entry) * (item(d_c, entry) - second_mean)))


@kernel
def add_by_source(sources: np.ndarray, terms: np.ndarray, sums: np.ndarray) -> None:
    heads, last = terms.shape[1], len(sources) - 1
    for head in range(0, heads, LANES):
        for entry in range(len(sources)):
            prefetch(sums, 2 * heads * item(sources, entry + _AHEAD if entry + _AHEAD < last else last))
            place, count = 2 * heads * item(sources, entry) + head, heads - head
            store(sums, place, count, load(sums, place, count) + load(terms, entry * heads + head, count))
