import os
from importlib.util import find_spec
from types import SimpleNamespace

import pytest
import torch

from jat.runtime.threads import torch_threads


@pytest.fixture(autouse=True)
def two_threads():
    """The kernels share their rows among torch's threads, and the other tests have only one."""
    with torch_threads(2):
        yield


def skip_the_interpreter_unless_slow():
    if not torch.cuda.is_available() and os.environ.get("JAT_SLOW") != "1":
        pytest.skip("Triton's interpreter takes long: set JAT_SLOW=1")


@pytest.fixture
def triton_device(monkeypatch):
    """The GPU, or else the CPU with the interpreter standing in for the dense kernels too."""
    skip_the_interpreter_unless_slow()
    cuda_dense = pytest.importorskip("jat.kernels.cuda_dense", reason="Triton is not installed")
    if torch.cuda.is_available():
        return torch.device("cuda", 0)
    monkeypatch.setattr("jat.kernels.dense.gpu_kernels", lambda x: cuda_dense)
    return torch.device("cpu")


@pytest.fixture(params=["numba", pytest.param("triton", marks=pytest.mark.gpu)])
def fused(request):
    """A compiled back end and its device. Without a GPU, Triton runs in its interpreter."""
    if request.param == "triton" and not find_spec("triton"):
        pytest.skip("Triton is not installed")
    if request.param == "triton":
        skip_the_interpreter_unless_slow()
    on_gpu = request.param == "triton" and torch.cuda.is_available()
    device = torch.device("cuda", 0) if on_gpu else torch.device("cpu")
    return SimpleNamespace(name=request.param, device=device, interpreted=request.param == "triton" and not on_gpu)
