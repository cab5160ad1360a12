"""Joint attention on GPUs: launches the kernels of `triton_kernels`, and never waits for the device."""

from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from jat.graph.block import Block, Pattern
from jat.kernels import triton_kernels as kernels
from jat.kernels.scores import Scores
from jat.runtime.draws import threshold

SEGMENT = 64  # The most entries that one program handles.
_TILE = 16  # Entries whose values are loaded at once.
_MOST_COLUMNS = 128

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


def launch(kernel: Any, pattern: Pattern, grid: tuple[int, ...], *arguments: Any, **constants: Any) -> None:
    """One program for each segment, times `grid`."""
    if not len(pattern.sources):
        return
    starts, rows = segments(pattern)
    layout = pattern.indptr, pattern.sources, starts, rows, pattern.num_targets
    with torch.cuda.device(rows.device.index if rows.is_cuda else -1):
        kernel[(len(rows), *grid)](*layout, *arguments, SEGMENT=SEGMENT, num_warps=2, **constants)


def _padded(size: int) -> int:
    return 1 << max(size - 1, 1).bit_length()


def _floats(like: Tensor, *shape: int) -> Tensor:
    return like.new_zeros(shape, dtype=torch.float32)


def _attention_constants(scores: Scores, dropout: float) -> dict[str, Any]:
    heads = scores.source.shape[1]
    return {"HEADS": heads, "PADDED": _padded(heads), "MIXED": scores.mix is not None, "DROPS": dropout > 0}


def _draws(dropout: float, key: int) -> tuple[int, int, float]:
    # The cut-off travels as an int32, which Triton would otherwise widen for rates above a half.
    return key, threshold(dropout) - 2**31, 1 / (1 - dropout)


def weigh_forward(block: Block, scores: Scores, dropout: float, key: int) -> tuple[Tensor, Tensor, Tensor]:
    entries, heads = len(block.sources), scores.source.shape[1]
    weights, first = scores.source.new_empty(entries, heads), scores.source.new_empty(entries, heads)
    second = scores.source.new_empty(entries)
    peaks, totals = scores.source.new_empty(2, len(segments(block)[1]), heads + 1)
    inputs = [scores.source if score is None else score for score in scores]
    constants = _attention_constants(scores, dropout)
    for finish in (False, True):
        launch(
            kernels.weigh_forward,
            block,
            (),
            *(block.node_ids, block.boost, *inputs, peaks, totals, weights, first, second, *_draws(dropout, key)),
            HAS_C=scores.c is not None,
            HAS_BONUS=scores.bonus is not None,
            FINISH=finish,
            **constants,
        )
    return weights, first, second


def weigh_backward(
    block: Block, scores: Scores, dropout: float, key: int, first: Tensor, second: Tensor, grad: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    heads = grad.shape[1]
    means = _floats(grad, block.num_targets, heads + 1)
    results = (
        torch.zeros_like(scores.source),
        torch.zeros_like(scores.target),
        grad.new_empty(len(grad)),
        grad.new_empty(block.num_targets),
    )
    inputs = scores.source, scores.target, scores.source if scores.mix is None else scores.mix
    for finish in (False, True):
        launch(
            kernels.weigh_backward,
            block,
            (),
            *(block.node_ids, *inputs, first, second, grad, means, *results, *_draws(dropout, key)),
            FINISH=finish,
            **_attention_constants(scores, dropout),
        )
    return results


def _sum_rows(pattern: Pattern, order: Tensor | None, weights: Tensor, values: Tensor, out_heads: int) -> Tensor:
    width, heads = values.shape[2], weights.shape[1]
    out = _floats(values, pattern.num_targets, out_heads, width)
    columns = min(_padded(width), _MOST_COLUMNS)
    launch(
        kernels.weighted_sums,
        pattern,
        (heads, -(-width // columns)),
        *(pattern.sources if order is None else order, weights, values, out),
        HEADS=heads,
        VALUE_HEADS=values.shape[1],
        OUT_HEADS=out_heads,
        WIDTH=width,
        COLUMNS=columns,
        TILE=_TILE,
        ORDERED=order is not None,
    )
    return out


def weighted_sums(pattern: Pattern, weights: Tensor, values: Tensor) -> Tensor:
    return _sum_rows(pattern, None, weights, values, weights.shape[1])


def values_gradient(pattern: Pattern, weights: Tensor, grad: Tensor, value_heads: int) -> Tensor:
    return _sum_rows(*pattern.transposed, weights, grad, value_heads)


def weights_gradient(pattern: Pattern, values: Tensor, grad: Tensor) -> Tensor:
    _, heads, width = grad.shape
    out = grad.new_empty(len(pattern.sources), heads)
    launch(
        kernels.weights_gradient,
        pattern,
        (heads,),
        *(values, grad, out),
        HEADS=heads,
        VALUE_HEADS=values.shape[1],
        WIDTH=width,
        COLUMNS=min(_padded(width), _MOST_COLUMNS),
        TILE=_TILE,
    )
    return out
