"""The GPU path: for real where there is a GPU, and otherwise by compiler, interpreter and fake tensors."""

import inspect
import os
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from jat import JATConv
from jat.inference.layerwise import Lookup
from jat.kernels import backends, cpu, reference
from jat.nn.attention import MODES
from jat.training import placement
from jat.training.loader import tensors_in
from tests.support.graphs import edge_index, random_graph
from tests.support.training import make_trainer

pytestmark = pytest.mark.gpu
cuda = pytest.importorskip("jat.kernels.cuda", reason="Triton is not installed")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICE = torch.device("cuda", 0) if torch.cuda.is_available() else torch.device("cpu")
EDGES = edge_index(random_graph(6, 9))


@pytest.fixture
def launches(monkeypatch):
    """The names of the Triton kernels that were launched."""
    names, launch = [], cuda.launch
    monkeypatch.setattr(
        cuda, "launch", lambda kernel, *a, **k: (names.append(kernel.__name__), launch(kernel, *a, **k))
    )
    return names


@pytest.mark.parametrize("backend", ["auto", "reference", "numba", "triton"])
def test_the_chosen_backend_is_the_one_that_runs(backend, launches, monkeypatch):
    others = []
    for name, module, function in (("numba", cpu, "weighted_sums"), ("reference", reference, "aggregate")):
        real = getattr(module, function)
        monkeypatch.setattr(module, function, lambda *a, name=name, real=real: (others.append(name), real(*a))[1])
    device = DEVICE if backend == "triton" else "cpu"
    conv = JATConv(3, 2, attention="feature", backend=backend).to(device)
    conv(torch.ones(6, 3, device=device), EDGES.to(device)).sum().backward()
    every_kernel = {"weigh_forward", "weigh_backward", "weighted_sums", "weights_gradient"}
    expected = (every_kernel, []) if backend == "triton" else (set(), [backend.replace("auto", "numba")])
    assert (set(launches), others) == expected


@pytest.mark.slow
def test_every_kernel_compiles_for_sm_80_and_sm_90():
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [sys.executable, "-m", "tests.support.compile_triton"]
    output = subprocess.check_output(command, env=environment, cwd=Path(__file__).parents[3], text=True)
    modules = [import_module(f"jat.kernels.triton_{name}") for name in ("kernels", "sums", "dense")]
    text = "".join(inspect.getsource(module) for module in (*modules, import_module("jat.sampling.triton_kernels")))
    kernels = re.findall(r"@triton.jit\(.*\)\ndef (\w+)", text)  # Helpers take no options.
    assert set(output.splitlines()) == {f"{kernel} sm_{target}" for kernel in kernels for target in (80, 90)}


@pytest.mark.parametrize("fault", ["raises", "disagrees"])
def test_auto_warns_and_falls_back_when_the_kernels_fail(fault, monkeypatch):
    monkeypatch.setattr(cuda, "weigh_forward", cpu.weigh_forward if fault == "disagrees" else lambda *a: 1 / 0)
    for name in ("weigh_backward", "values_gradient", "weights_gradient"):
        monkeypatch.setattr(cuda, name, getattr(cpu, name))
    monkeypatch.setattr(cuda, "weighted_sums", lambda *a: 1.01 * cpu.weighted_sums(*a))
    cause = "ZeroDivisionError" if fault == "raises" else "not close"
    with pytest.warns(UserWarning, match=f"{cause}.*using the slower reference"):
        assert cause in backends.triton_fault.__wrapped__(torch.device("cpu"))
    on_gpu = type("OnGpu", (), {"dtype": torch.float32, "device": torch.device("cuda", 0)})
    for reason, expected in ((cause, "reference"), (None, "triton")):
        monkeypatch.setattr(backends, "triton_fault", lambda device, reason=reason: reason)
        assert backends.choose(on_gpu) == expected


@pytest.mark.slow
def test_the_first_use_check_passes_on_the_real_kernels():
    assert backends.triton_fault.__wrapped__(DEVICE) is None


class OneDevice(TorchDispatchMode):
    """Fails where CUDA would: on an operation that mixes devices. Meta tensors also fail on any read."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        assert len({t.device for t in tensors_in([*args, *(kwargs or {}).values()]) if t.ndim}) <= 1, function
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("backend", ["reference", "triton"])
@pytest.mark.parametrize(
    "options",
    [{"model": {"attention": mode, "dropout": 0.2, "attention_dropout": 0.2}} for mode in MODES]
    + [{"model": {"hops": 2, "node_dropout": 0.5}, "consistency": 1.0}, {"weights": (1.0, 2.0, 3.0), "model": {}}],
)
def test_once_it_has_its_batch_a_step_stays_on_its_device_and_never_waits_for_it(options, backend, monkeypatch):
    """tests/jat/training/test_step_costs.py counts the sampler's waits."""

    def launch(kernel, pattern, grid, *arguments, **constants):
        assert all(tensor.is_meta for tensor in tensors_in([pattern, cuda.segments(pattern), arguments]))

    meta, autocast = torch.device("meta"), torch.autocast
    monkeypatch.setattr(cuda, "launch", launch)
    monkeypatch.setattr(torch, "autocast", lambda kind, *a, **k: autocast("cpu", *a, **k))
    options = options | {"model": options["model"] | {"backend": backend}}
    trainer = make_trainer(batch_size=20, fanouts=(3, 2), where={"device": meta, "placement": "host"}, **options)
    step, batch = next(trainer.batches.epoch(1))
    with OneDevice():
        trainer.objective(step, batch, 1)[0].backward()
    assert all(parameter.grad.is_meta for parameter in trainer.objective.parameters())

    # Under this placement, validation would copy each pass's rows to the host, and meta tensors have none to copy.
    layerwise = trainer.validation.layerwise
    nodes = np.arange(layerwise.loader.graph.num_nodes)
    rows = torch.empty(0)
    for number in range(len(layerwise.passes)):
        rows, _ = layerwise.run(number, layerwise.prepare(number, nodes), Lookup(rows))
    assert rows.is_meta


@pytest.mark.parametrize(
    ("wanted", "features", "graph", "expected"),
    [
        ("auto", 300, 100, "device"),
        ("auto", 500, 100, "split"),
        ("auto", 5000, 100, "host"),  # Too much to pin.
        ("auto", 10, 600, "host"),
        ("auto", "sparse", 100, "host"),
        ("host", 1, 1, "host"),
        ("split", 1, 1, "split"),
        ("device", 600, 600, "device"),
    ],
)
def test_as_much_goes_to_the_device_as_fits(wanted, features, graph, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (1000, 2000))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=8000))
    monkeypatch.setattr(placement, "gpu_kernels", lambda like: cuda)
    is_sparse = features == "sparse"
    dense_bytes = 0 if is_sparse else features
    inputs = SimpleNamespace(nbytes=dense_bytes or 500, dense_bytes=dense_bytes, is_sparse=is_sparse)
    assert placement.choose_placement(wanted, "auto", torch.device("meta"), inputs, graph) == expected


def test_training_and_validation_share_one_copy_of_the_graph_and_c():
    trainer = make_trainer(where={"device": torch.device("meta"), "placement": "device"}, valid=0)
    train, valid = trainer.batches.loader, trainer.validation.loader
    assert train.sampler.indices.is_meta and valid.sampler is train.sampler
    assert train._coefficients.is_meta and valid._coefficients is train._coefficients


@needs_gpu
@pytest.mark.parametrize("bf16", [False, True])
@pytest.mark.parametrize("where", ["device", "split", "host"])
def test_a_gpu_trains_as_the_cpu_does_and_its_weights_predict_on_one(where, bf16):
    plan = {"batch_size": 20, "fanouts": (3, 2)}
    on_gpu, on_cpu = (
        make_trainer(bf16=bf16, where={"device": DEVICE, "placement": where}, **plan),
        make_trainer(**plan),
    )
    assert backends.choose(torch.zeros(1, device=DEVICE)) == "triton"
    assert (on_gpu.placement, on_gpu.steps.name) == (where, "eager" if where == "host" else "cuda-graph")
    for _ in range(3):
        assert on_gpu.run_epoch().loss == pytest.approx(on_cpu.run_epoch().loss, rel=0.05 if bf16 else 1e-3)
    on_cpu.restore(*on_gpu.state())
    torch.testing.assert_close(on_cpu.validation.logits(), on_gpu.validation.logits().cpu(), rtol=1e-3, atol=1e-3)
