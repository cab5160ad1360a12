"""The Triton kernels for passes over dense rows. A program takes a tile of [ROWS, COLUMNS], in float32."""

import triton
import triton.language as tl

from jat.runtime.triton_shared import draw, kept

_VARYING = ("count", "cutoff", "key")


@triton.jit
def _tile(count: tl.tensor, WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr) -> tl.tensor:
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    present = (rows < count)[:, None] & (columns < WIDTH)[None, :]
    return rows, columns, rows[:, None] * WIDTH + columns[None, :], present


@triton.jit
def _normal_below(x: tl.tensor) -> tl.tensor:
    return 0.5 + 0.5 * tl.erf(x * 0.7071067811865476)


@triton.jit(do_not_specialize=_VARYING)
def activate(
    x: tl.tensor,
    bias: tl.tensor,
    other: tl.tensor,
    node_ids: tl.tensor,
    out: tl.tensor,
    sums: tl.tensor,
    count: tl.tensor,
    key: tl.tensor,
    cutoff: tl.tensor,
    rescale: tl.tensor,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    KIND: tl.constexpr,
    HAS_BIAS: tl.constexpr,
    HAS_OTHER: tl.constexpr,
    DROPS: tl.constexpr,
    BACKWARD: tl.constexpr,
) -> None:
    """out = dropout(f(x + bias)) + other.

    `BACKWARD`: `other` is that result's gradient, `out` gets x's, and `sums` each tile's part of the bias's.
    """
    rows, columns, places, present = _tile(count, WIDTH, ROWS, COLUMNS)
    values = tl.load(x + places, present, 0.0).to(tl.float32)
    if HAS_BIAS:
        values += tl.load(bias + columns, columns < WIDTH, 0.0).to(tl.float32)[None, :]
    if BACKWARD:
        given = tl.load(other + places, present, 0.0).to(tl.float32)
        if KIND == "elu":
            given *= tl.exp(tl.minimum(values, 0.0))
        if KIND == "gelu":
            given *= _normal_below(values) + values * 0.3989422804014327 * tl.exp(-0.5 * values * values)
        values = given
    elif KIND == "elu":
        values = tl.where(values > 0, values, tl.exp(values) - 1)
    elif KIND == "gelu":
        values *= _normal_below(values)
    if DROPS:
        row_keys = draw(tl.load(key), tl.load(node_ids + rows, rows < count, 0))
        values *= rescale * kept(draw(row_keys[:, None], columns[None, :]), cutoff)
    if BACKWARD:
        if HAS_BIAS:
            tl.store(sums + tl.program_id(0).to(tl.int64) * WIDTH + columns, tl.sum(values, 0), columns < WIDTH)
    elif HAS_OTHER:
        values += tl.load(other + places, present, 0.0).to(tl.float32)
    tl.store(out + places, values, present)


@triton.jit(do_not_specialize=_VARYING[:1])
def normalize_forward(
    x: tl.tensor,
    out: tl.tensor,
    scales: tl.tensor,
    count: tl.tensor,
    epsilon: tl.tensor,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    rows, _, places, present = _tile(count, WIDTH, ROWS, COLUMNS)
    values = tl.load(x + places, present, 0.0).to(tl.float32)
    centred = tl.where(present, values - tl.sum(values, 1)[:, None] / WIDTH, 0.0)
    scale = tl.rsqrt(tl.sum(centred * centred, 1) / WIDTH + epsilon)
    tl.store(scales + rows, scale, rows < count)
    tl.store(out + places, centred * scale[:, None], present)


@triton.jit(do_not_specialize=_VARYING[:1])
def normalize_backward(
    out: tl.tensor,
    scales: tl.tensor,
    grad: tl.tensor,
    d_x: tl.tensor,
    count: tl.tensor,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    rows, _, places, present = _tile(count, WIDTH, ROWS, COLUMNS)
    values = tl.load(out + places, present, 0.0).to(tl.float32)
    given = tl.load(grad + places, present, 0.0).to(tl.float32)
    given -= (tl.sum(given, 1)[:, None] + values * tl.sum(given * values, 1)[:, None]) / WIDTH
    tl.store(d_x + places, given * tl.load(scales + rows, rows < count, 0.0)[:, None], present)


@triton.jit(do_not_specialize=_VARYING[:1])
def take_rows(
    x: tl.tensor,
    wanted: tl.tensor,
    out: tl.tensor,
    count: tl.tensor,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    OUT_WIDTH: tl.constexpr,
) -> None:
    rows, columns, _, present = _tile(count, WIDTH, ROWS, COLUMNS)
    firsts = tl.load(wanted + rows, rows < count, 0) * WIDTH
    values = tl.load(x + firsts[:, None] + columns[None, :], present)
    tl.store(out + rows[:, None] * OUT_WIDTH + columns[None, :], values, present)


@triton.jit(do_not_specialize=_VARYING)
def drawn_above(
    ids: tl.tensor, out: tl.tensor, count: tl.tensor, key: tl.tensor, cutoff: tl.tensor, BLOCK: tl.constexpr
) -> None:
    places = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    bits = draw(tl.load(key), tl.load(ids + places, places < count, 0))
    tl.store(out + places, kept(bits, cutoff) > 0, places < count)
