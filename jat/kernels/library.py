"""The fused kernels as `torch.library` operators, which `torch.compile` and `torch.export` take as they are.

Entries after `indptr[-1]` are spare: they get no weight and no gradient. The trainer calls the same kernels through
`jat.kernels.fused` instead, since an operator's first call loads torch's compiler, and reading that end stalls a GPU.
"""

from typing import Any

import torch
from torch import Tensor
from torch.library import custom_op
from torch.nn.functional import pad

from jat.graph.block import Block, Pattern
from jat.graph.by_target import by_target as sort_by_target
from jat.kernels import reference
from jat.kernels.backends import kernels_of
from jat.kernels.scores import Scores


@custom_op("jat::by_target", mutates_args=())
def by_target(
    edge_index: Tensor, num_sources: int, num_targets: int, self_loops: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The fields of `ByTarget`."""
    indptr, sources, places, listed = sort_by_target(edge_index, num_sources, num_targets, self_loops)
    return indptr, sources, places, listed


@by_target.register_fake
def _(edge_index: Tensor, num_sources: int, num_targets: int, self_loops: bool) -> Any:
    loops = torch.sym_min(num_sources, num_targets) if self_loops else 0
    sizes = num_targets + 1, edge_index.shape[1] + loops, edge_index.shape[1] + loops, loops
    return tuple(edge_index.new_empty(size, dtype=torch.int64) for size in sizes)


def _pattern(indptr: Tensor, sources: Tensor, num_sources: int) -> Pattern:
    return Pattern(indptr, sources[: int(indptr[-1])], num_sources)


def _block(indptr: Tensor, sources: Tensor, node_ids: Tensor, like: Tensor) -> Block:
    """Of a block, `weigh` reads neither `edge_ids` nor `size`."""
    boost = like.new_zeros(indptr.shape[0] - 1)
    return Block(indptr, sources, node_ids.shape[0], node_ids, sources, boost, boost)


def _cut(tensor: Tensor | None, count: int | None = None) -> Any:
    if tensor is None:
        return None
    return (tensor if count in (None, tensor.shape[0]) else tensor[:count]).contiguous()


def _with_spare(values: Tensor, entries: int) -> Tensor:
    return values if len(values) == entries else pad(values, (0, 0) * (values.ndim - 1) + (0, entries - len(values)))


def _with_spare_row(indptr: Tensor, sources: Tensor) -> Tensor:
    """To the reference, the spare entries are one more row."""
    return torch.cat([indptr, indptr.new_full((1,), sources.shape[0])])


def _apart(tensor: Tensor) -> Tensor:
    """Something to differentiate by, on which no other input depends, as the weights do on the values."""
    return tensor.view_as(tensor) if tensor.requires_grad else tensor.detach().requires_grad_()


@custom_op("jat::weigh", mutates_args=())
def weigh(
    nodes: Tensor,
    c: Tensor | None,
    mix: Tensor | None,
    bonus: Tensor | None,
    edges: Tensor | None,
    slope: float,
    indptr: Tensor,
    sources: Tensor,
    node_ids: Tensor,
    key: Tensor,
    dropout: float,
    backend: str,
) -> tuple[Tensor, Tensor, Tensor]:
    """From the fields of `Scores`, in float32: the weights [E, H], and the softmaxes that their gradient needs."""
    used, entries = int(indptr[-1]), len(sources)
    scores = Scores(_cut(nodes), _cut(c, used), _cut(mix), _cut(bonus), _cut(edges, used), slope)
    block = _block(indptr, sources[:used], node_ids, nodes)
    weights, first, second = kernels_of(backend).weigh_forward(block, scores, dropout, int(key))
    second = nodes.new_zeros(0) if mix is None else _with_spare(second, entries)
    return _with_spare(weights, entries), _with_spare(first, entries), second


@weigh.register_fake
def _(nodes: Tensor, c: Any, mix: Any, bonus: Any, edges: Any, slope: float, indptr: Tensor, *rest: Any) -> Any:
    shape = rest[0].shape[0], nodes.shape[1] // 2
    return nodes.new_empty(shape), nodes.new_empty(shape), nodes.new_empty(0 if mix is None else shape[0])


@custom_op("jat::weigh_backward", mutates_args=())
def weigh_backward(
    nodes: Tensor,
    c: Tensor | None,
    mix: Tensor | None,
    bonus: Tensor | None,
    edges: Tensor | None,
    slope: float,
    indptr: Tensor,
    sources: Tensor,
    node_ids: Tensor,
    key: Tensor,
    dropout: float,
    backend: str,
    first: Tensor,
    second: Tensor,
    grad: Tensor,
) -> list[Tensor]:
    """The gradients of those scores that are given."""
    used = int(indptr[-1])
    scores = Scores(_cut(nodes), _cut(c, used), _cut(mix), _cut(bonus), _cut(edges, used), slope)
    block, saved = _block(indptr, sources[:used], node_ids, nodes), [_cut(t, used) for t in (first, second, grad)]
    gradients = kernels_of(backend).weigh_backward(block, scores, dropout, int(key), *saved)
    pairs = zip((nodes, c, mix, bonus, edges), gradients, strict=True)
    results = [_with_spare(gradient, len(score)) for score, gradient in pairs if score is not None]
    return results if backend == "numba" else [each.clone() for each in results]  # Triton's share one buffer.


@weigh_backward.register_fake
def _(*arguments: Any) -> Any:
    return [score.new_empty(score.shape) for score in arguments[:5] if score is not None]


def plain_weigh(scores: Scores, indptr: Tensor, sources: Tensor, node_ids: Tensor, key: Any, dropout: float) -> Tensor:
    """`weigh` by the reference."""
    ends = _with_spare_row(indptr, sources)
    mix, bonus = (None if each is None else pad(each, (0, 1)) for each in (scores.mix, scores.bonus))
    longer = Scores(pad(scores.nodes, (0, 0, 0, 1)), scores.c, mix, bonus, scores.edges, scores.slope)
    weights = reference.weigh(_block(ends, sources, pad(node_ids, (0, 1)), scores.nodes), longer, dropout, key)
    return weights * (torch.arange(sources.shape[0], device=sources.device) < indptr[-1:])[:, None]


def _keep_weigh(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.options = inputs[5], *inputs[10:]
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*inputs[:5], *inputs[6:10], *output[1:])


def _differentiate_weigh(ctx: Any, grad: Tensor | None, *_: Any) -> Any:
    saved, (slope, dropout, backend) = ctx.saved_tensors, ctx.options
    scores, layout = saved[:5], saved[5:9]
    if grad is None:
        return (None,) * 12
    if torch.is_grad_enabled():  # A second derivative is wanted, which the kernels do not give.
        given = [None if score is None else _apart(score) for score in scores]
        weights = plain_weigh(Scores.of(given, slope), layout[0], layout[1], layout[2], layout[3], dropout)
        found = iter(torch.autograd.grad(weights, [s for s in given if s is not None], grad, create_graph=True))
    else:
        found = iter(weigh_backward(*scores, slope, *layout, dropout, backend, *saved[9:], grad))
    return *(None if score is None else next(found) for score in scores), *(None,) * 7


weigh.register_autograd(_differentiate_weigh, setup_context=_keep_weigh)


@custom_op("jat::aggregate", mutates_args=())
def aggregate(weights: Tensor, values: Tensor, indptr: Tensor, sources: Tensor, backend: str) -> Tensor:
    """Sums [T, H, F] of `values` [S, H, F] by `weights` [E, H], all in float32."""
    pattern = _pattern(indptr, sources, len(values))
    return kernels_of(backend).weighted_sums(pattern, _cut(weights, len(pattern.sources)), values.contiguous())


@aggregate.register_fake
def _(weights: Tensor, values: Tensor, indptr: Tensor, sources: Tensor, backend: str) -> Tensor:
    return values.new_empty(indptr.shape[0] - 1, *values.shape[1:])


@custom_op("jat::aggregate_backward", mutates_args=())
def aggregate_backward(
    weights: Tensor, values: Tensor, indptr: Tensor, sources: Tensor, backend: str, grad: Tensor, wanted: list[bool]
) -> tuple[Tensor, Tensor]:
    """The gradients of `weights` and `values`. One that is not `wanted` is empty."""
    pattern, kernels, grad = _pattern(indptr, sources, len(values)), kernels_of(backend), grad.contiguous()
    d_weights, d_values = grad.new_empty(0), grad.new_empty(0)
    if wanted[0]:
        d_weights = _with_spare(kernels.weights_gradient(pattern, values.contiguous(), grad), len(sources))
    if wanted[1]:
        d_values = kernels.values_gradient(pattern, _cut(weights, len(pattern.sources)), grad, values)
    return d_weights, d_values


@aggregate_backward.register_fake
def _(weights: Tensor, values: Tensor, *rest: Any) -> Any:
    return weights.new_empty(weights.shape if rest[-1][0] else 0), values.new_empty(values.shape if rest[-1][1] else 0)


def plain_aggregate(weights: Tensor, values: Tensor, indptr: Tensor, sources: Tensor) -> Tensor:
    """`aggregate` by the reference."""
    pattern = Pattern(_with_spare_row(indptr, sources), sources, values.shape[0])
    return reference.aggregate(pattern, weights, values)[:-1]


def _keep_aggregate(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.backend = inputs[4]
    ctx.save_for_backward(*inputs[:4])


def _differentiate_aggregate(ctx: Any, grad: Tensor) -> Any:
    weights, values, indptr, sources = ctx.saved_tensors
    if torch.is_grad_enabled():
        given = _apart(weights), _apart(values)
        sums = plain_aggregate(*given, indptr, sources)
        return *torch.autograd.grad(sums, given, grad, create_graph=True), None, None, None
    wanted = list(ctx.needs_input_grad[:2])
    d_weights, d_values = aggregate_backward(weights, values, indptr, sources, ctx.backend, grad, wanted)
    return d_weights if wanted[0] else None, d_values if wanted[1] else None, None, None, None


aggregate.register_autograd(_differentiate_aggregate, setup_context=_keep_aggregate)
