"""Compiles each kernel, with the arguments that the launcher really passes, for GPUs that need not be here."""

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.jit import mangle_type

from jat.graph.block import block_from_edges
from jat.kernels import cuda
from jat.kernels.fused import Fused
from jat.kernels.scores import Scores


def compile_instead(kernel, pattern, grid, *arguments, **constants):
    arguments = (pattern.indptr, pattern.sources, *cuda.segments(pattern), pattern.num_targets, *arguments)
    constants["SEGMENT"] = cuda.SEGMENT
    signature = dict(zip(kernel.arg_names, map(mangle_type, arguments), strict=False))
    source = ASTSource(kernel, signature | dict.fromkeys(constants, "constexpr"), constants)
    for target in (80, 90):
        assert triton.compile(source, GPUTarget("cuda", target, 32), {"num_warps": 2}).asm["cubin"]
        print(f"{kernel.__name__} sm_{target}")


if __name__ == "__main__":
    cuda.launch, backend, block = compile_instead, Fused(cuda), block_from_edges(torch.tensor([[0], [1]]), 2)
    for heads, value_heads, width, dtype, present, dropout in (
        (3, 1, 200, torch.float32, 3, 0.6),
        (1, 1, 7, torch.bfloat16, 0, 0.0),
        (8, 8, 8, torch.float32, 1, 0.1),
    ):
        source, values = (torch.zeros(2, heads, requires_grad=True), torch.zeros(2, value_heads, width, dtype=dtype))
        optional = [torch.zeros(size) if n < present else None for n, size in enumerate((3, 2, 2))]
        weights = backend.weigh(block, Scores(source, source, *optional), dropout, 5)
        backend.aggregate(block, weights, values.requires_grad_()).sum().backward()
