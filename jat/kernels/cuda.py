"""Joint attention on GPUs: launches the Triton kernels, and never waits for the device."""

import math
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from jat.graph.block import Block, Pattern
from jat.kernels import triton_kernels, triton_sums
from jat.kernels.scores import Scores
from jat.runtime import triton_shared
from jat.runtime.keys import Key, key_tensor
from jat.runtime.triton_shared import dropout_arguments, padded

SEGMENT = 64  # The most entries that one program handles.
_TILE = 8  # Entries whose values are loaded at once.
_MOST_COLUMNS = 128
_WARPS = 1

_SEGMENTS: WeakKeyDictionary[Pattern, tuple[Tensor, Tensor]] = WeakKeyDictionary()


def segments(pattern: Pattern) -> tuple[Tensor, Tensor]:
    """Cut rows into segments: (each row's first segment [T + 1], each segment's row).

    Their number is known only on the device, so an upper bound is launched; spare segments get row T.
    """
    if pattern not in _SEGMENTS:
        counts = (pattern.indptr.diff() + (SEGMENT - 1)) // SEGMENT
        starts = torch.cat([counts.new_zeros(1), counts.cumsum(0)])
        bound = pattern.num_targets + len(pattern.sources) // SEGMENT
        rows = torch.searchsorted(starts[1:], torch.arange(bound, device=starts.device), right=True)
        _SEGMENTS[pattern] = starts, rows
    return _SEGMENTS[pattern]


def _rows_are_whole(pattern: Pattern) -> bool:
    return pattern.longest is not None and pattern.longest <= SEGMENT


def launch(kernel: Any, pattern: Pattern, grid: tuple[int, ...], *arguments: Any, **constants: Any) -> None:
    """One program for each segment, times `grid`."""
    if not len(pattern.sources):
        return
    whole = _rows_are_whole(pattern)
    starts, rows = (pattern.indptr, pattern.indptr[1:]) if whole else segments(pattern)
    layout = pattern.indptr, pattern.sources, starts, rows, pattern.num_targets
    constants |= {"WHOLE": whole, "SEGMENT": padded(pattern.longest or 0) if whole else SEGMENT, "num_warps": _WARPS}
    triton_shared.start(kernel, (len(rows), *grid), rows.device, *layout, *arguments, **constants)


def _floats(like: Tensor, *shape: int, zeroed: bool = True) -> Tensor:
    return (like.new_zeros if zeroed else like.new_empty)(shape, dtype=torch.float32)


def _attention_constants(scores: Scores, dropout: float) -> dict[str, Any]:
    flags = {"C_BY_HEAD": scores.c_by_head, "MIXED": scores.mix is not None, "DROPS": dropout > 0}
    flags["HAS_EDGES"] = scores.edges is not None
    return {"HEADS": scores.heads, "PADDED": padded(scores.heads), "SLOPE": float(scores.slope)} | flags


def _draws(block: Block, dropout: float, key: Key) -> tuple[Tensor, int, float]:
    return key_tensor(key, block.indptr.device) if dropout else block.indptr, *dropout_arguments(dropout)


def weigh_forward(block: Block, scores: Scores, dropout: float, key: Key) -> tuple[Tensor, Tensor, Tensor]:
    entries, heads, whole = len(block.sources), scores.heads, _rows_are_whole(block)
    weights, first = scores.nodes.new_empty(entries, heads), scores.nodes.new_empty(entries, heads)
    second = scores.nodes.new_empty(entries)
    peaks, totals = scores.nodes.new_empty(2, 1 if whole else len(segments(block)[1]), heads + 1)
    inputs = [scores.nodes if score is None else score for score in scores.tensors]
    draws = _draws(block, dropout, key)
    for finish in (True,) if whole else (False, True):
        launch(
            triton_kernels.weigh_forward,
            block,
            (),
            *(block.node_ids, block.boost, *inputs, peaks, totals, weights, first, second, *draws),
            HAS_C=scores.c is not None,
            HAS_BONUS=scores.bonus is not None,
            FINISH=finish,
            **_attention_constants(scores, dropout),
        )
    return weights, first, second


def weigh_backward(
    block: Block, scores: Scores, dropout: float, key: Key, first: Tensor, second: Tensor, grad: Tensor
) -> tuple[Tensor, ...]:
    (entries, heads), whole = grad.shape, _rows_are_whole(block)
    # One buffer, so that one launch zeroes them all. Spare rows and entries keep that zero.
    c_shape = (entries, heads) if scores.c_by_head else (entries,)
    shapes = [scores.nodes.shape, c_shape, (block.num_targets,), (block.num_targets,)]
    shapes += [(0 if scores.edges is None else entries, heads), (0 if whole else block.num_targets, heads + 1)]
    sizes = [math.prod(shape) for shape in shapes]
    parts = _floats(grad, sum(sizes)).split(sizes)
    *gradients, means = (part.view(shape) for part, shape in zip(parts, shapes, strict=True))
    inputs = [scores.nodes if score is None else score for score in (scores.nodes, scores.mix, scores.edges)]
    draws = _draws(block, dropout, key)
    for finish in (True,) if whole else (False, True):
        launch(
            triton_kernels.weigh_backward,
            block,
            (),
            *(block.node_ids, *inputs, first, second, grad, means, *gradients, *draws),
            FINISH=finish,
            **_attention_constants(scores, dropout),
        )
    return tuple(gradients)


def _tiling(heads: int, width: int) -> tuple[tuple[int, int], dict[str, int]]:
    """(the grid over heads and columns, the tile's constants). Narrow heads share a program."""
    columns = min(padded(width), _MOST_COLUMNS)
    group = math.gcd(heads, _MOST_COLUMNS // columns)
    return (heads // group, -(-width // columns)), {"GROUP": group, "WIDTH": width, "COLUMNS": columns, "TILE": _TILE}


def _sum_rows(pattern: Pattern, order: Tensor | None, weights: Tensor, values: Tensor, out_heads: int) -> Tensor:
    width, heads = values.shape[2], weights.shape[1]
    out = _floats(values, pattern.num_targets, out_heads, width, zeroed=not _rows_are_whole(pattern))
    grid, tile = _tiling(heads, width)
    launch(
        triton_sums.weighted_sums,
        pattern,
        grid,
        *(pattern.sources if order is None else order, weights, values, out),
        HEADS=heads,
        VALUE_HEADS=values.shape[1],
        OUT_HEADS=out_heads,
        ORDERED=order is not None,
        **tile,
    )
    return out


def weighted_sums(pattern: Pattern, weights: Tensor, values: Tensor) -> Tensor:
    return _sum_rows(pattern, None, weights, values, weights.shape[1])


def values_gradient(pattern: Pattern, weights: Tensor, grad: Tensor, values: Tensor) -> Tensor:
    value_heads = values.shape[1]
    if not pattern.padded:
        return _sum_rows(*pattern.transposed, weights, grad, value_heads).to(values.dtype)
    # A sample serves once, and sorting it by source would cost more than the atomic additions do.
    _, heads, width = grad.shape
    out = _floats(grad, pattern.num_sources, value_heads, width)
    grid, tile = _tiling(value_heads, width)
    launch(triton_sums.values_gradient, pattern, grid, weights, grad, out, HEADS=heads, VALUE_HEADS=value_heads, **tile)
    return out.to(values.dtype)


def weights_gradient(pattern: Pattern, values: Tensor, grad: Tensor) -> Tensor:
    _, heads, width = grad.shape
    out = grad.new_empty(len(pattern.sources), heads)
    grid, tile = _tiling(heads, width)
    constants = {"HEADS": heads, "VALUE_HEADS": values.shape[1]} | tile
    launch(triton_sums.weights_gradient, pattern, grid[:1], values, grad, out, **constants)
    return out
