"""Joint attention on the CPU. Each sum has one owner and one order, so threads never change a result."""

import numpy as np
import torch
from torch import Tensor

from jat.graph.block import Block, Pattern
from jat.kernels import cpu_softmax, cpu_sums
from jat.kernels.buffers import floats
from jat.kernels.scores import Scores
from jat.runtime.draws import dropout_draws
from jat.runtime.keys import Key

_ABSENT = np.empty(0, np.float32)


def _flat(scores: Scores) -> list[Tensor | np.ndarray]:
    return [_ABSENT if tensor is None else tensor.detach().view(-1) for tensor in scores.tensors]


def weigh_forward(block: Block, scores: Scores, dropout: float, key: Key) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the weights [E, H], the first softmax [E, H] and, with `mix`, the structural one [E]."""
    entries, heads = len(block.sources), scores.heads
    results = floats(entries, heads), floats(entries, heads), floats(0 if scores.mix is None else entries)
    layout, draws = (block.indptr, block.sources, block.node_ids, block.boost), dropout_draws(dropout, int(key))
    cpu_softmax.forward(50 * entries, *layout, *_flat(scores), np.float32(scores.slope), *results, *draws)
    return results


def weigh_backward(
    block: Block, scores: Scores, dropout: float, key: Key, first: Tensor, second: Tensor, grad: Tensor
) -> tuple[Tensor | None, ...]:
    """Returns the gradients of `scores.tensors`."""
    d_logits, d_nodes, d_mix = floats(*grad.shape), torch.zeros_like(scores.nodes), floats(block.num_targets)
    d_c = floats(0) if scores.c is None else floats(*scores.c.shape)
    nodes, _, mix, _, edges = _flat(scores)
    cpu_softmax.backward(
        50 * len(grad),
        *(block.indptr, block.sources, block.node_ids, nodes, mix, edges, np.float32(scores.slope)),
        *(first, second, grad, d_logits, d_nodes, d_c.view(-1), d_mix, *dropout_draws(dropout, int(key))),
    )
    cpu_softmax.add_by_source(block.sources.numpy(), d_logits.numpy(), d_nodes.numpy())
    d_bonus = None if scores.bonus is None else grad.index_select(0, block.indptr[:-1]).sum(1)
    return d_nodes, d_c, d_mix, d_bonus, d_logits


def _sum_rows(pattern: Pattern, order: Tensor, weights: Tensor, values: Tensor, out: Tensor) -> Tensor:
    cpu_sums.sum_rows(weights.numel() * values.shape[2], pattern.indptr, pattern.sources, order, weights, values, out)
    return out


def weighted_sums(pattern: Pattern, weights: Tensor, values: Tensor) -> Tensor:
    """out[t, h] = the sum over row t of weights[e, h] * values[sources[e], h or 0]."""
    out = floats(pattern.num_targets, weights.shape[1], values.shape[2])
    return _sum_rows(pattern, pattern.sources[:0], weights, values, out)


def values_gradient(pattern: Pattern, weights: Tensor, grad: Tensor, values: Tensor) -> Tensor:
    """Only the shape and the type of `values` count."""
    return _sum_rows(*pattern.transposed, weights, grad, floats(*values.shape, dtype=values.dtype))


def weights_gradient(pattern: Pattern, values: Tensor, grad: Tensor) -> Tensor:
    out = floats(len(pattern.sources), grad.shape[1])
    cpu_sums.entry_products(out.numel() * grad.shape[2], pattern.indptr, pattern.sources, values, grad, out)
    return out
