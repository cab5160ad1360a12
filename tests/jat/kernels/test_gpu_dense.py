"""The GPU's passes over dense rows against the CPU's, dropout masks included."""

import pytest
import torch

from jat.kernels import dense

pytestmark = pytest.mark.gpu
KEY = 2**31 - 5
PASSES = {
    "dropout": lambda x, bias, skip, ids, rate: dense.dropout(x, ids, rate, KEY),
    "elu": lambda x, bias, skip, ids, rate: dense.elu_dropout_(x.clone(), bias, ids, rate, KEY),
    "gelu": lambda x, bias, skip, ids, rate: dense.gelu_dropout(x, bias, ids, rate, KEY),
    "add": lambda x, bias, skip, ids, rate: dense.dropout_add(x, bias, skip, ids, rate, KEY),
    "normalize": lambda x, bias, skip, ids, rate: dense.normalize(x),
}


def output_and_gradients(name, shape, rate, device):
    generator = torch.Generator().manual_seed(0)
    *leaves, grad = (torch.randn(size, generator=generator).to(device) for size in (shape, shape[1:], shape, shape))
    ids = torch.randint(2**31, shape[:1], generator=generator).to(device)
    out = PASSES[name](*(leaf.requires_grad_() for leaf in leaves), ids, rate)
    return [tensor.cpu() for tensor in (out, *torch.autograd.grad(out, leaves, grad, materialize_grads=True))]


@pytest.mark.parametrize(("shape", "rate"), [((37, 131), 0.6), ((70, 5), 0.0), ((0, 5), 0.0)])
@pytest.mark.parametrize("name", PASSES)
def test_outputs_and_gradients(name, shape, rate, request):
    expected = output_and_gradients(name, shape, rate, "cpu")
    found = output_and_gradients(name, shape, rate, request.getfixturevalue("triton_device"))
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)


def test_the_papers_activation_has_a_second_derivative(triton_device):
    x = torch.linspace(-3, -0.1, 40, device=triton_device).view(8, 5).requires_grad_()
    out = dense.elu_dropout_(x, x.new_zeros(5), torch.arange(8, device=triton_device), 0.5, KEY)
    (slope,) = torch.autograd.grad(out.sum(), x, create_graph=True)
    torch.testing.assert_close(torch.autograd.grad(slope.sum(), x)[0], 2 * x.exp() * (out != 0))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.int8])
def test_rows_are_taken_from_pinned_memory_too(dtype, triton_device):
    x, rows = torch.randint(100, (50, 131)).to(dtype), torch.tensor([49, 0, 7, 7])
    for source in (x.to(triton_device), x.pin_memory() if triton_device.type == "cuda" else x):
        assert torch.equal(dense.take_rows(source, rows.to(triton_device), spare=3)[:, :-3].cpu(), x[rows])


@pytest.mark.parametrize("rows", [0, 9])
def test_heads_are_projected_as_einsum_does(rows, triton_device):
    from jat.kernels.cuda_dense import ProjectHeads

    x, weight = (torch.randn(size, device=triton_device, requires_grad=True) for size in ((rows, 3, 5), (3, 4, 5)))
    outs = ProjectHeads.apply(x, weight), torch.einsum("thi,hoi->tho", x, weight).flatten(1)
    results = ([out, *torch.autograd.grad(out.square().sum(), (x, weight))] for out in outs)
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)
