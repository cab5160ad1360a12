"""Joint attention on the CPU. Each sum has one owner and one order, so threads never change a result."""

import numpy as np
import torch
from numba import prange
from torch import Tensor

from jat.graph.block import Block, Pattern
from jat.kernels import cpu_sums
from jat.kernels.scores import Scores
from jat.runtime.compiled import kernel
from jat.runtime.draws import draw, threshold
from jat.runtime.keys import Key
from jat.runtime.simd import exp_negative
from jat.runtime.threads import first_row, parallel_kernel, take_threads

_ZERO, _ONE = np.float32(0), np.float32(1)
_ABSENT = np.empty(0, np.float32)


def _arrays(*tensors: Tensor | None) -> list[np.ndarray]:
    return [_ABSENT if tensor is None else tensor.detach().numpy() for tensor in tensors]


def _flat(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else tensor.flatten()


def _empty(*shape: int) -> Tensor:
    return torch.empty(shape, dtype=torch.float32, device="cpu")


def weigh_forward(block: Block, scores: Scores, dropout: float, key: Key) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the weights [E, H], the first softmax [E, H] and, with `mix`, the structural one [E]."""
    entries, heads = len(block.sources), scores.heads
    results = _empty(entries, heads), _empty(entries, heads), _empty(0 if scores.mix is None else entries)
    c, edges = _flat(scores.c), _flat(scores.edges)
    _weigh_forward(
        take_threads(10 * entries * heads),
        *_arrays(block.indptr, block.sources, block.node_ids, block.boost, scores.nodes, c, scores.mix, scores.bonus),
        *_arrays(edges, *results),
        *(int(key), threshold(dropout), np.float32(1 / (1 - dropout)), np.float32(scores.slope)),
    )
    return results


def weigh_backward(
    block: Block, scores: Scores, dropout: float, key: Key, first: Tensor, second: Tensor, grad: Tensor
) -> tuple[Tensor | None, ...]:
    """Returns the gradients of `scores.tensors`."""
    d_logits, d_nodes, d_mix = torch.empty_like(grad), torch.zeros_like(scores.nodes), _empty(block.num_targets)
    d_c = torch.empty_like(grad) if scores.c_by_head else _empty(len(grad))
    _weigh_backward(
        take_threads(10 * grad.numel()),
        *_arrays(block.indptr, block.sources, block.node_ids, scores.nodes, scores.mix, _flat(scores.edges)),
        *_arrays(first, second, grad, d_logits, d_nodes, d_c.view(-1), d_mix),
        *(int(key), threshold(dropout), np.float32(1 / (1 - dropout)), np.float32(scores.slope)),
    )
    _add_by_source(*_arrays(block.sources, d_logits, d_nodes))
    d_bonus = None if scores.bonus is None else grad.index_select(0, block.indptr[:-1]).sum(1)
    return d_nodes, d_c, d_mix, d_bonus, d_logits


def _sum_rows(pattern: Pattern, order: Tensor, weights: Tensor, values: Tensor, out_heads: int) -> Tensor:
    out = _empty(pattern.num_targets, out_heads, values.shape[2])
    parts = take_threads(weights.numel() * values.shape[2])
    cpu_sums.sum_rows(parts, *_arrays(pattern.indptr, pattern.sources, order, weights, values, out))
    return out


def weighted_sums(pattern: Pattern, weights: Tensor, values: Tensor) -> Tensor:
    """out[t, h] = the sum over row t of weights[e, h] * values[sources[e], h or 0]."""
    return _sum_rows(pattern, pattern.sources[:0], weights, values, weights.shape[1])


def values_gradient(pattern: Pattern, weights: Tensor, grad: Tensor, value_heads: int) -> Tensor:
    return _sum_rows(*pattern.transposed, weights, grad, value_heads)


def weights_gradient(pattern: Pattern, values: Tensor, grad: Tensor) -> Tensor:
    out = _empty(len(pattern.sources), grad.shape[1])
    parts = take_threads(out.numel() * grad.shape[2])
    cpu_sums.entry_products(parts, *_arrays(pattern.indptr, pattern.sources, values, grad, out))
    return out


@kernel
def _exponentiate(values: np.ndarray) -> None:
    for position in range(len(values)):
        values[position] = exp_negative(values[position])


@kernel
def _softmax_rows(indptr: np.ndarray, begin: int, end: int, logits: np.ndarray) -> None:
    """In place on `logits` [E, H]. One flat pass takes all the powers, since rows are too short for vectors."""
    heads = logits.shape[1]
    for row in range(begin, end):
        low, high = np.uint64(indptr[row]), np.uint64(indptr[row + 1])
        for head in range(heads):
            peak = np.float32(-np.inf)
            for entry in range(low, high):
                peak = max(peak, logits[entry, head])
            for entry in range(low, high):
                logits[entry, head] -= peak
    _exponentiate(logits[indptr[begin] : indptr[end]].reshape(-1))
    for row in range(begin, end):
        low, high = np.uint64(indptr[row]), np.uint64(indptr[row + 1])
        for head in range(heads):
            total = 0.0
            for entry in range(low, high):
                total += logits[entry, head]
            share = np.float32(1 / total)
            for entry in range(low, high):
                logits[entry, head] *= share


@parallel_kernel
def _weigh_forward(
    parts: int,
    indptr: np.ndarray,
    sources: np.ndarray,
    node_ids: np.ndarray,
    boost: np.ndarray,
    nodes: np.ndarray,
    c: np.ndarray,
    mix: np.ndarray,
    bonus: np.ndarray,
    edges: np.ndarray,
    weights: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    key: int,
    cutoff: int,
    rescale: np.float32,
    slope: np.float32,
) -> None:
    heads, mixed, c_by_head = nodes.shape[1] // 2, len(mix) > 0, len(c) > len(sources)
    column = second.reshape(len(second), 1)
    for part in prange(parts):
        begin, end = first_row(indptr, part, parts), first_row(indptr, part + 1, parts)
        for row in range(begin, end):
            for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                j = np.uint64(sources[entry])
                offset = _ZERO if sources[entry] == row else boost[row]
                if mixed:
                    column[entry, 0] = c[entry] + offset
                elif len(c) and not c_by_head:
                    offset += c[entry]
                for head in range(heads):
                    logit = nodes[j, head] + nodes[row, np.uint64(heads + head)]
                    if len(edges):
                        logit += edges[entry * np.uint64(heads) + np.uint64(head)]
                    first[entry, head] = max(logit, _ZERO) + slope * min(logit, _ZERO) + offset
        if c_by_head:
            logits = first.reshape(-1)
            for place in range(np.uint64(indptr[begin] * heads), np.uint64(indptr[end] * heads)):
                logits[place] += c[place]
        _softmax_rows(indptr, begin, end, first)
        if mixed:
            _softmax_rows(indptr, begin, end, column)
        for row in range(begin, end):
            share = mix[row] if mixed else _ONE
            row_key = draw(key, node_ids[row])
            for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                structural = (_ONE - share) * column[entry, 0] if mixed else _ZERO
                edge_key = draw(row_key, node_ids[np.uint64(sources[entry])]) if cutoff else row_key
                for head in range(heads):
                    kept = rescale * np.float32(draw(edge_key, head) >= cutoff) if cutoff else _ONE
                    weights[entry, head] = (share * first[entry, head] + structural) * kept
            if len(bonus):
                for head in range(heads):
                    weights[indptr[row], head] += bonus[row]


@parallel_kernel
def _weigh_backward(
    parts: int,
    indptr: np.ndarray,
    sources: np.ndarray,
    node_ids: np.ndarray,
    nodes: np.ndarray,
    mix: np.ndarray,
    edges: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    grad: np.ndarray,
    d_logits: np.ndarray,
    d_nodes: np.ndarray,
    d_c: np.ndarray,
    d_mix: np.ndarray,
    key: int,
    cutoff: int,
    rescale: np.float32,
    slope: np.float32,
) -> None:
    heads, mixed, c_by_head = nodes.shape[1] // 2, len(mix) > 0, len(d_c) > len(sources)
    for part in prange(parts):
        for row in range(first_row(indptr, part, parts), first_row(indptr, part + 1, parts)):
            low, high = np.uint64(indptr[row]), np.uint64(indptr[row + 1])
            share = mix[row] if mixed else _ONE
            row_key = draw(key, node_ids[row])
            second_mean = 0.0
            for entry in range(low, high):
                edge_key = draw(row_key, node_ids[np.uint64(sources[entry])]) if cutoff else row_key
                over_heads = _ZERO
                for head in range(heads):
                    kept = rescale * np.float32(draw(edge_key, head) >= cutoff) if cutoff else _ONE
                    d_logits[entry, head] = grad[entry, head] * kept
                    over_heads += d_logits[entry, head]
                if not c_by_head:
                    d_c[entry] = over_heads if mixed else _ZERO
                if mixed:
                    second_mean += over_heads * second[entry]
            d_share = -second_mean
            for head in range(heads):
                first_mean = 0.0
                for entry in range(low, high):
                    first_mean += d_logits[entry, head] * first[entry, head]
                d_share += first_mean
                total, of_target = _ZERO, nodes[row, heads + head]
                for entry in range(low, high):
                    change = share * first[entry, head] * (d_logits[entry, head] - np.float32(first_mean))
                    if c_by_head:
                        d_c[entry * np.uint64(heads) + np.uint64(head)] = change
                    elif not mixed:
                        d_c[entry] += change
                    logit = nodes[np.uint64(sources[entry]), head] + of_target
                    if len(edges):
                        logit += edges[entry * np.uint64(heads) + np.uint64(head)]
                    change *= slope + (_ONE - slope) * np.float32(logit > _ZERO)
                    d_logits[entry, head] = change
                    total += change
                d_nodes[row, heads + head] = total
            d_mix[row] = d_share
            if mixed:
                for entry in range(low, high):
                    d_c[entry] = (_ONE - share) * second[entry] * (d_c[entry] - np.float32(second_mean))


@kernel
def _add_by_source(sources: np.ndarray, terms: np.ndarray, sums: np.ndarray) -> None:
    for entry in range(len(sources)):
        for head in range(terms.shape[1]):
            sums[np.uint64(sources[entry]), head] += terms[entry, head]
