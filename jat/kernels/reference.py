"""Joint attention in plain torch: any device, any float type, differentiable any number of times."""

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from jat.graph.block import Block, Pattern
from jat.kernels.scores import Scores, at_least_float32
from jat.runtime.draws import draw_tensor, threshold
from jat.runtime.keys import Key, key_tensor


def _softmax(block: Block, rows: Tensor, logits: Tensor) -> Tensor:
    zeros = logits.new_zeros(block.num_targets, logits.shape[1])
    peaks = zeros.scatter_reduce(0, rows[:, None].expand_as(logits), logits.detach(), "amax", include_self=False)
    powers = (logits - peaks[rows]).exp()
    return powers / zeros.index_add(0, rows, powers)[rows]


def weigh(block: Block, scores: Scores, dropout: float, key: Key | Tensor) -> Tensor:
    rows = block.find_targets()
    is_loop = (block.sources == rows)[:, None]
    boost = torch.where(is_loop, 0, block.boost[rows, None])
    logits = scores.source[block.sources] + scores.target[rows]
    logits = leaky_relu(logits if scores.edges is None else logits + scores.edges, scores.slope) + boost
    if scores.c is None:
        weights = _softmax(block, rows, logits)
    elif scores.mix is None:
        weights = _softmax(block, rows, logits + (scores.c if scores.c_by_head else scores.c[:, None]))
    else:
        mix = scores.mix[rows, None]
        weights = mix * _softmax(block, rows, logits) + (1 - mix) * _softmax(block, rows, scores.c[:, None] + boost)
    if dropout:
        key = key if isinstance(key, Tensor) else key_tensor(key, rows.device)
        edge_keys = draw_tensor(draw_tensor(key, block.node_ids[rows]), block.node_ids[block.sources])
        draws = draw_tensor(edge_keys[:, None], torch.arange(weights.shape[1], device=rows.device))
        weights = weights * (draws >= threshold(dropout)) / (1 - dropout)
    if scores.bonus is not None:
        weights = weights + is_loop * scores.bonus[rows, None]
    return weights


def aggregate(pattern: Pattern, weights: Tensor, values: Tensor) -> Tensor:
    messages = weights[:, :, None] * at_least_float32(values)[pattern.sources]
    return messages.new_zeros(pattern.num_targets, *messages.shape[1:]).index_add(0, pattern.find_targets(), messages)
