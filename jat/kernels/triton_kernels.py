"""The Triton kernels for `weigh`.

Each program handles one segment of one row, so a hub spreads over many programs. A softmax then takes two
launches: the first leaves each segment's partial sums, and the second (`FINISH`) combines them. Where every row
is known to fit in one segment (`WHOLE`), the second launch is enough.
Indices are int64 throughout, and all arithmetic is float32.
"""

import triton
import triton.language as tl

from jat.runtime.triton_shared import draw, kept

_LOWEST = tl.constexpr(-3e38)  # Finite, so that the difference of two padded lanes is no NaN.
# Triton would compile again whenever one of these became 1 or a multiple of 16.
_VARYING = ("num_rows", "cutoff", "key")
_GRADIENTS = ("means", "d_c", "d_mix", "d_bonus", "d_edges")  # Parts of one buffer, so their alignment varies too.


@triton.jit
def _kept(
    key: tl.tensor, cutoff: tl.tensor, target_id: tl.tensor, source_ids: tl.tensor, heads: tl.tensor
) -> tl.tensor:
    return kept(draw(draw(draw(tl.load(key), target_id), source_ids)[:, None], heads[None, :]), cutoff)


@triton.jit
def segment_row(rows: tl.tensor, WHOLE: tl.constexpr) -> tl.tensor:
    row = tl.program_id(0).to(tl.int64)
    if not WHOLE:
        row = tl.load(rows + row)
    return row


@triton.jit
def segment_bounds(
    indptr: tl.tensor, starts: tl.tensor, row: tl.tensor, SEGMENT: tl.constexpr, WHOLE: tl.constexpr
) -> tl.tensor:
    low = tl.load(indptr + row)
    if not WHOLE:
        low += (tl.program_id(0) - tl.load(starts + row)) * SEGMENT
    return low, tl.minimum(low + SEGMENT, tl.load(indptr + row + 1))


@triton.jit
def _combine(
    peaks: tl.tensor,
    totals: tl.tensor,
    begin: tl.tensor,
    end: tl.tensor,
    columns: tl.tensor,
    wanted: tl.tensor,
    STEP: tl.constexpr,
) -> tl.tensor:
    """The peak and the total of segments [begin, end), for each of `columns`."""
    peak = tl.full(columns.shape, _LOWEST, tl.float32)
    total = tl.zeros(columns.shape, tl.float32)
    while begin < end:
        segments = begin + tl.arange(0, 16)
        places = segments[:, None] * STEP + columns[None, :]
        present = (segments < end)[:, None] & wanted[None, :]
        partial_peaks = tl.load(peaks + places, present, _LOWEST)
        higher = tl.maximum(peak, tl.max(partial_peaks, 0))
        scaled = tl.load(totals + places, present, 0.0) * tl.exp(partial_peaks - higher[None, :])
        total = total * tl.exp(peak - higher) + tl.sum(scaled, 0)
        peak = higher
        begin += 16
    return peak, tl.where(wanted, total, 1.0)


@triton.jit(do_not_specialize=_VARYING)
def weigh_forward(
    indptr: tl.tensor,
    sources: tl.tensor,
    starts: tl.tensor,
    rows: tl.tensor,
    num_rows: tl.tensor,
    node_ids: tl.tensor,
    boost: tl.tensor,
    nodes: tl.tensor,
    c: tl.tensor,
    mix: tl.tensor,
    bonus: tl.tensor,
    edges: tl.tensor,
    peaks: tl.tensor,
    totals: tl.tensor,
    weights: tl.tensor,
    first: tl.tensor,
    second: tl.tensor,
    key: tl.tensor,
    cutoff: tl.tensor,
    rescale: tl.tensor,
    SEGMENT: tl.constexpr,
    WHOLE: tl.constexpr,
    HEADS: tl.constexpr,
    PADDED: tl.constexpr,
    HAS_C: tl.constexpr,
    C_BY_HEAD: tl.constexpr,
    MIXED: tl.constexpr,
    HAS_BONUS: tl.constexpr,
    DROPS: tl.constexpr,
    HAS_EDGES: tl.constexpr,
    SLOPE: tl.constexpr,
    FINISH: tl.constexpr,
) -> None:
    row = segment_row(rows, WHOLE)
    if row >= num_rows:
        return
    low, high = segment_bounds(indptr, starts, row, SEGMENT, WHOLE)
    entries, heads = low + tl.arange(0, SEGMENT), tl.arange(0, PADDED)
    is_entry, is_head = entries < high, heads < HEADS
    present = is_entry[:, None] & is_head[None, :]
    j = tl.load(sources + entries, is_entry, 0)
    places = entries[:, None] * HEADS + heads[None, :]

    logits = tl.load(nodes + j[:, None] * (2 * HEADS) + heads[None, :], present, 0.0)
    logits += tl.load(nodes + (2 * row + 1) * HEADS + heads, is_head, 0.0)[None, :]
    if HAS_EDGES:
        logits += tl.load(edges + places, present, 0.0)
    offset = tl.where(j == row, 0.0, tl.load(boost + row))
    structural = offset
    if HAS_C and not C_BY_HEAD:
        structural += tl.load(c + entries, is_entry, 0.0)
    if not MIXED:
        offset = structural
    logits = tl.where(logits > 0, logits, logits * SLOPE) + offset[:, None]
    if C_BY_HEAD:
        logits += tl.load(c + places, present, 0.0)
    logits = tl.where(present, logits, _LOWEST)
    structural = tl.where(is_entry, structural, _LOWEST)

    # Column HEADS of the partial sums belongs to the structural softmax.
    if not FINISH:
        segment, peak = tl.program_id(0).to(tl.int64), tl.max(logits, 0)
        tl.store(peaks + segment * (HEADS + 1) + heads, peak, is_head)
        tl.store(totals + segment * (HEADS + 1) + heads, tl.sum(tl.exp(logits - peak[None, :]), 0), is_head)
        if MIXED:
            top = tl.max(structural, 0)
            tl.store(peaks + segment * (HEADS + 1) + HEADS, top)
            tl.store(totals + segment * (HEADS + 1) + HEADS, tl.sum(tl.exp(structural - top), 0))
    else:
        if WHOLE:
            peak = tl.max(logits, 0)
            total = tl.sum(tl.exp(logits - peak[None, :]), 0)
        else:
            begin, end = tl.load(starts + row), tl.load(starts + row + 1)
            peak, total = _combine(peaks, totals, begin, end, heads, is_head, HEADS + 1)
        alpha = tl.exp(logits - peak[None, :]) / total[None, :]
        tl.store(first + places, alpha, present)
        if MIXED:
            if WHOLE:
                sums = tl.exp(structural - tl.max(structural, 0))
                softmax = sums / tl.sum(sums, 0)
            else:
                last = HEADS + tl.arange(0, 1)
                tops, sums = _combine(peaks, totals, begin, end, last, last == HEADS, HEADS + 1)
                softmax = tl.exp(structural - tl.max(tops, 0)) / tl.sum(sums, 0)
            tl.store(second + entries, softmax, is_entry)
            share = tl.load(mix + row)
            alpha = share * alpha + (1 - share) * softmax[:, None]
        if DROPS:
            source_ids = tl.load(node_ids + j, is_entry, 0)
            alpha *= rescale * _kept(key, cutoff, tl.load(node_ids + row), source_ids, heads)
        if HAS_BONUS:
            alpha += tl.where(j == row, tl.load(bonus + row), 0.0)[:, None]
        tl.store(weights + places, alpha, present)


@triton.jit(do_not_specialize=_VARYING + _GRADIENTS)
def weigh_backward(
    indptr: tl.tensor,
    sources: tl.tensor,
    starts: tl.tensor,
    rows: tl.tensor,
    num_rows: tl.tensor,
    node_ids: tl.tensor,
    nodes: tl.tensor,
    mix: tl.tensor,
    edges: tl.tensor,
    first: tl.tensor,
    second: tl.tensor,
    grad: tl.tensor,
    means: tl.tensor,
    d_nodes: tl.tensor,
    d_c: tl.tensor,
    d_mix: tl.tensor,
    d_bonus: tl.tensor,
    d_edges: tl.tensor,
    key: tl.tensor,
    cutoff: tl.tensor,
    rescale: tl.tensor,
    SEGMENT: tl.constexpr,
    WHOLE: tl.constexpr,
    HEADS: tl.constexpr,
    PADDED: tl.constexpr,
    C_BY_HEAD: tl.constexpr,
    MIXED: tl.constexpr,
    DROPS: tl.constexpr,
    HAS_EDGES: tl.constexpr,
    SLOPE: tl.constexpr,
    FINISH: tl.constexpr,
) -> None:
    row = segment_row(rows, WHOLE)
    if row >= num_rows:
        return
    low, high = segment_bounds(indptr, starts, row, SEGMENT, WHOLE)
    entries, heads = low + tl.arange(0, SEGMENT), tl.arange(0, PADDED)
    is_entry, is_head = entries < high, heads < HEADS
    present = is_entry[:, None] & is_head[None, :]
    j = tl.load(sources + entries, is_entry, 0)

    places = entries[:, None] * HEADS + heads[None, :]
    given, alpha = tl.load(grad + places, present, 0.0), tl.load(first + places, present, 0.0)
    if FINISH:
        tl.store(d_bonus + row + 0 * entries, tl.sum(given, 1), is_entry & (entries == tl.load(indptr + row)))
    if DROPS:
        source_ids = tl.load(node_ids + j, is_entry, 0)
        given *= rescale * _kept(key, cutoff, tl.load(node_ids + row), source_ids, heads)
    row_means, first_means = means + row * (HEADS + 1), tl.sum(given * alpha, 0)
    if MIXED:
        softmax = tl.load(second + entries, is_entry, 0.0)
        second_mean = tl.sum(tl.sum(given, 1) * softmax, 0)

    if not FINISH:
        tl.atomic_add(row_means + heads, first_means, is_head, sem="relaxed")
        if MIXED:
            tl.atomic_add(row_means + HEADS, second_mean, sem="relaxed")
    else:
        if not WHOLE:
            first_means, second_mean = tl.load(row_means + heads, is_head, 0.0), tl.load(row_means + HEADS)
        change = alpha * (given - first_means[None, :])
        if MIXED:
            share = tl.load(mix + row)
            change *= share
            tl.store(d_c + entries, (1 - share) * softmax * (tl.sum(given, 1) - second_mean), is_entry)
            tl.store(d_mix + row, tl.sum(first_means, 0) - second_mean)
        elif C_BY_HEAD:
            tl.store(d_c + places, change, present)
        else:
            tl.store(d_c + entries, tl.sum(change, 1), is_entry)
        by_source = j[:, None] * (2 * HEADS) + heads[None, :]
        logits = tl.load(nodes + by_source, present, 0.0)
        logits += tl.load(nodes + (2 * row + 1) * HEADS + heads, is_head, 0.0)[None, :]
        if HAS_EDGES:
            logits += tl.load(edges + places, present, 0.0)
        change = tl.where(logits > 0, change, change * SLOPE)
        if HAS_EDGES:
            tl.store(d_edges + places, change, present)
        tl.atomic_add(d_nodes + by_source, change, present, sem="relaxed")
        tl.atomic_add(d_nodes + (2 * row + 1) * HEADS + heads, tl.sum(change, 0), is_head, sem="relaxed")
