"""Compiles each kernel, with the arguments that its launcher really passes, for GPUs that need not be here."""

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.jit import mangle_type

from jat.graph.block import block_from_edges
from jat.kernels import cuda, cuda_dense
from jat.kernels.fused import Fused
from jat.kernels.scores import Scores
from jat.runtime import triton_shared
from jat.runtime.room import Room
from jat.sampling.on_device import TorchSampler
from jat.sampling.padded import PaddedSampler
from tests.support.graphs import clique


def compile_instead(kernel, grid, device, *arguments, num_warps=4, **constants):
    signature = dict(zip(kernel.arg_names, map(mangle_type, arguments), strict=False))
    source = ASTSource(kernel, signature | dict.fromkeys(constants, "constexpr"), constants)
    for target in (80, 90):
        assert triton.compile(source, GPUTarget("cuda", target, 32), {"num_warps": num_warps}).asm["cubin"]
        print(f"{kernel.__name__} sm_{target}")


def attention():
    backend = Fused(cuda)
    for heads, value_heads, width, dtype, shapes, dropout, longest in (
        (3, 1, 200, torch.float32, [(3,), (2,), (2,)], 0.6, None),
        (3, 1, 128, torch.float32, [(3,), (2,), (2,)], 0.6, 11),
        (1, 1, 7, torch.bfloat16, [None] * 3, 0.0, None),
        (8, 8, 8, torch.float32, [(3,), None, None], 0.1, None),
        (4, 4, 32, torch.float32, [(3, 4), None, None], 0.0, 16),
    ):
        block = block_from_edges(torch.tensor([[0], [1]]), 2)
        block.padded, block.longest = longest is not None, longest
        source, values = (
            torch.zeros(2, 2 * heads, requires_grad=True),
            torch.zeros(2, value_heads, width, dtype=dtype),
        )
        optional = [shape and torch.zeros(shape) for shape in shapes]
        weights = backend.weigh(block, Scores(source, *optional), dropout, 5)
        backend.aggregate(block, weights, values.requires_grad_()).sum().backward()


def dense_rows():
    x, ids = torch.zeros(2, 200, requires_grad=True), torch.arange(2)
    cuda_dense.Activation("elu", ids, 0.6, 5)(x, x[0]).sum().backward()
    cuda_dense.Activation("gelu", ids, 0.0, 5)(x.bfloat16(), x[0]).sum().backward()
    cuda_dense.Activation("identity", ids, 0.1, 5)(x, None, x).sum().backward()
    cuda_dense.Normalize.apply(x, 1e-5).sum().backward()
    cuda_dense.take_rows(x, ids, x)
    cuda_dense.drawn_above(5, ids, 0.5)


def sampling():
    room = Room()
    room.claim = lambda name, needed: 128  # No kernel runs, so what is needed is never written.
    PaddedSampler(TorchSampler(clique(3), torch.device("cpu")), room).sample(
        torch.arange(2), torch.tensor(2), (15, -1), 5
    )


if __name__ == "__main__":
    triton_shared.start = compile_instead
    attention()
    dense_rows()
    sampling()
