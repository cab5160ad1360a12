"""The Triton kernels for `aggregate`, on the segments of `triton_kernels`. A tile is [entries, heads, columns]."""

import triton
import triton.language as tl

from jat.kernels.triton_kernels import segment_bounds, segment_row


@triton.jit(do_not_specialize=["num_rows"])
def weighted_sums(
    indptr: tl.tensor,
    sources: tl.tensor,
    starts: tl.tensor,
    rows: tl.tensor,
    num_rows: tl.tensor,
    order: tl.tensor,
    weights: tl.tensor,
    values: tl.tensor,
    out: tl.tensor,
    SEGMENT: tl.constexpr,
    WHOLE: tl.constexpr,
    HEADS: tl.constexpr,
    VALUE_HEADS: tl.constexpr,
    GROUP: tl.constexpr,
    WIDTH: tl.constexpr,
    COLUMNS: tl.constexpr,
    TILE: tl.constexpr,
    OUT_HEADS: tl.constexpr,
    ORDERED: tl.constexpr,
) -> None:
    """Unless `WHOLE`, `out` starts at zero. With `ORDERED` the pattern is transposed, and `order` finds each weight."""
    row = segment_row(rows, WHOLE)
    if row >= num_rows:
        return
    low, high = segment_bounds(indptr, starts, row, SEGMENT, WHOLE)
    heads = tl.program_id(1) * GROUP + tl.arange(0, GROUP)
    columns = tl.program_id(2) * COLUMNS + tl.arange(0, COLUMNS)
    is_column = (columns < WIDTH)[None, :]
    in_value = (heads % VALUE_HEADS)[:, None] * WIDTH + columns[None, :]
    total = tl.zeros([GROUP, COLUMNS], tl.float32)
    while low < high:
        entries = low + tl.arange(0, TILE)
        is_entry = entries < high
        j = tl.load(sources + entries, is_entry, 0)
        if ORDERED:
            entries = tl.load(order + entries, is_entry, 0)
        weight = tl.load(weights + entries[:, None] * HEADS + heads[None, :], is_entry[:, None], 0.0)
        places = j[:, None, None] * (VALUE_HEADS * WIDTH) + in_value[None, :, :]
        tile = tl.load(values + places, is_entry[:, None, None] & is_column[None, :, :], 0.0)
        total += tl.sum(weight[:, :, None] * tile.to(tl.float32), 0)
        low += TILE

    sums = out + (row * OUT_HEADS + heads % OUT_HEADS)[:, None] * WIDTH + columns[None, :]
    if WHOLE:
        tl.store(sums, total, is_column)
    else:
        writers = (tl.load(starts + row + 1) - tl.load(starts + row)) * (HEADS // OUT_HEADS)
        if writers == 1:
            tl.store(sums, total, is_column)
        else:
            tl.atomic_add(sums, total, is_column, sem="relaxed")


@triton.jit(do_not_specialize=["num_rows"])
def values_gradient(
    indptr: tl.tensor,
    sources: tl.tensor,
    starts: tl.tensor,
    rows: tl.tensor,
    num_rows: tl.tensor,
    weights: tl.tensor,
    grad: tl.tensor,
    out: tl.tensor,
    SEGMENT: tl.constexpr,
    WHOLE: tl.constexpr,
    HEADS: tl.constexpr,
    VALUE_HEADS: tl.constexpr,
    GROUP: tl.constexpr,
    WIDTH: tl.constexpr,
    COLUMNS: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    """Adds each entry's share to its source's row of `out`. `heads` are those of the values."""
    row = segment_row(rows, WHOLE)
    if row >= num_rows:
        return
    low, high = segment_bounds(indptr, starts, row, SEGMENT, WHOLE)
    heads = tl.program_id(1) * GROUP + tl.arange(0, GROUP)
    columns = tl.program_id(2) * COLUMNS + tl.arange(0, COLUMNS)
    is_column = (columns < WIDTH)[None, :]
    in_value = heads[:, None] * WIDTH + columns[None, :]
    while low < high:
        entries = low + tl.arange(0, TILE)
        is_entry = entries < high
        shares = tl.zeros([TILE, GROUP, COLUMNS], tl.float32)
        for head in range(0, HEADS, VALUE_HEADS):
            weight = tl.load(weights + entries[:, None] * HEADS + head + heads[None, :], is_entry[:, None], 0.0)
            given = tl.load(grad + (row * HEADS + head) * WIDTH + in_value, is_column, 0.0)
            shares += weight[:, :, None] * given[None, :, :]
        j = tl.load(sources + entries, is_entry, 0)
        places = j[:, None, None] * (VALUE_HEADS * WIDTH) + in_value[None, :, :]
        tl.atomic_add(out + places, shares, is_entry[:, None, None] & is_column[None, :, :], sem="relaxed")
        low += TILE


@triton.jit(do_not_specialize=["num_rows"])
def weights_gradient(
    indptr: tl.tensor,
    sources: tl.tensor,
    starts: tl.tensor,
    rows: tl.tensor,
    num_rows: tl.tensor,
    values: tl.tensor,
    grad: tl.tensor,
    out: tl.tensor,
    SEGMENT: tl.constexpr,
    WHOLE: tl.constexpr,
    HEADS: tl.constexpr,
    VALUE_HEADS: tl.constexpr,
    GROUP: tl.constexpr,
    WIDTH: tl.constexpr,
    COLUMNS: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    row = segment_row(rows, WHOLE)
    if row >= num_rows:
        return
    low, high = segment_bounds(indptr, starts, row, SEGMENT, WHOLE)
    heads = tl.program_id(1) * GROUP + tl.arange(0, GROUP)
    while low < high:
        entries = low + tl.arange(0, TILE)
        is_entry = entries < high
        j = tl.load(sources + entries, is_entry, 0)
        products = tl.zeros([TILE, GROUP], tl.float32)
        for begin in range(0, WIDTH, COLUMNS):
            columns = begin + tl.arange(0, COLUMNS)
            is_column = (columns < WIDTH)[None, :]
            given = tl.load(grad + (row * HEADS + heads)[:, None] * WIDTH + columns[None, :], is_column, 0.0)
            in_value = (heads % VALUE_HEADS)[:, None] * WIDTH + columns[None, :]
            places = j[:, None, None] * (VALUE_HEADS * WIDTH) + in_value[None, :, :]
            tile = tl.load(values + places, is_entry[:, None, None] & is_column[None, :, :], 0.0)
            products += tl.sum(tile.to(tl.float32) * given[None, :, :], 2)
        tl.store(out + entries[:, None] * HEADS + heads[None, :], products, is_entry[:, None])
        low += TILE
