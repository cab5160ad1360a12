"""Autograd for the compiled back ends, which are modules with the five functions of `jat.kernels.cpu`."""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from jat.graph.block import Block, Pattern
from jat.kernels.scores import Scores
from jat.runtime.keys import Key


class _Weigh(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, kernels: ModuleType, block: Block, dropout: float, key: Key, slope: float, *given: Any
    ) -> Tensor:
        weights, first, second = kernels.weigh_forward(block, Scores.of(given, slope), dropout, key)
        ctx.call = kernels, block, dropout, key, slope
        ctx.save_for_backward(first, second, *given)
        return weights

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        kernels, block, dropout, key, slope = ctx.call
        first, second, *given = ctx.saved_tensors
        scores = Scores.of(given, slope)
        grads = kernels.weigh_backward(block, scores, dropout, key, first, second, grad.contiguous())
        needed = ctx.needs_input_grad[5:]
        return (None,) * 5 + tuple(g if need else None for g, need in zip(grads, needed, strict=True))


class _Aggregate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, kernels: ModuleType, pattern: Pattern, weights: Tensor, values: Tensor) -> Tensor:
        ctx.call = kernels, pattern
        ctx.save_for_backward(weights, values)
        return kernels.weighted_sums(pattern, weights, values)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        (kernels, pattern), (weights, values), grad = ctx.call, ctx.saved_tensors, grad.contiguous()
        d_weights = d_values = None
        if ctx.needs_input_grad[2]:
            d_weights = kernels.weights_gradient(pattern, values, grad)
        if ctx.needs_input_grad[3]:
            d_values = kernels.values_gradient(pattern, weights, grad, values)
        return None, None, d_weights, d_values


class Fused:
    def __init__(self, kernels: ModuleType) -> None:
        self.kernels = kernels

    def weigh(self, block: Block, scores: Scores, dropout: float, key: Key) -> Tensor:
        tensors = (None if score is None else score.float().contiguous() for score in scores.tensors)
        return _Weigh.apply(self.kernels, block, dropout, key, scores.slope, *tensors)

    def aggregate(self, pattern: Pattern, weights: Tensor, values: Tensor) -> Tensor:
        if values.device.type == "cpu" and values.dtype != torch.bfloat16:
            values = values.float()
        return _Aggregate.apply(self.kernels, pattern, weights.float().contiguous(), values.contiguous())
