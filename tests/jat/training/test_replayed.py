"""Steps of fixed shape against the CPU's. A GPU records them; without one they run in Triton's interpreter."""

import os

import numpy as np
import pytest
import torch
from scipy import sparse
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from jat.training import stepping
from jat.training.bins import fit_bins
from jat.training.inputs import Inputs
from jat.training.ranks import Ranks
from tests.support.training import FEATURES, PAPERS, make_trainer, with_labels

pytestmark = pytest.mark.gpu
replayed = pytest.importorskip("jat.training.replayed", reason="Triton is not installed")
triton_shared = pytest.importorskip("jat.runtime.triton_shared")
ON_GPU = torch.cuda.is_available()
needs_gpu = pytest.mark.skipif(not ON_GPU, reason="needs a GPU")
GPU = {"device": torch.device("cuda", 0)}

# A small rate, since Adam makes a real step of the rounding error in a gradient that should be zero.
FEW = {"train": 59 if ON_GPU else 5, "lr": 2e-4}
SAMPLED = FEW | {"batch_size": 20 if ON_GPU else 3, "fanouts": (3, 2)}
DROPPING = {"dropout": 0.3, "attention_dropout": 0.2}
WORDS = sparse.csr_array(np.maximum(FEATURES, 0))
AS_THE_DEFAULT = {
    "model": {"blocks": 2, "dropout": 0.3, "input_dropout": 0.3, "features": 8},
    "label_dropout": 0.5,
    "optimizer": "muon",
    "averaging": True,
}
CASES = {
    "paper": lambda: SAMPLED | {"model": DROPPING},
    "deep": lambda: (
        SAMPLED
        | AS_THE_DEFAULT
        | {"inputs": with_labels(extra=FEATURES[:, :2].copy(), bins=fit_bins(FEATURES[:, :1], 8))}
    ),
    "sparse": lambda: SAMPLED | {"model": DROPPING | {"residual": True}, "inputs": with_labels(WORDS, row_norm=2)},
    "node-wise": lambda: SAMPLED | {"model": {"attention": "node-wise"}, "weights": (0.2, 1.0, 7.0)},
    "several-labels": lambda: SAMPLED | {"model": {}, "labels": np.eye(3, dtype=np.int8)[PAPERS.labels]},
    "numbers": lambda: SAMPLED | {"model": {}, "labels": np.exp(FEATURES[:, 0].astype(float))},
    "hops-with-channels": lambda: SAMPLED | {"model": {"hops": 2, "channels": 6, "features": 5, "own": 2}},
    "every-neighbour": lambda: SAMPLED | {"model": {"attention": "explicit"}, "fanouts": (-1, 2)},
    "full-batch": lambda: FEW | {"model": DROPPING, "inputs": Inputs(WORDS)},
    "consistency": lambda: (
        SAMPLED | {"model": {"hops": 2, "node_dropout": 0.5}, "consistency": 1.0, "consistency_ramp": 3}
    ),
}


@pytest.fixture(autouse=True)
def little_padding(monkeypatch):
    """The interpreter takes as long over a spare row as over a real one."""
    monkeypatch.setattr("jat.runtime.room._MULTIPLE", 8)


def replaying(options):
    if ON_GPU:
        trainer = make_trainer(where=GPU, **options)
        assert trainer.steps.name == "cuda-graph", trainer.why_eager
        return trainer
    options = options | {"model": options["model"] | {"backend": "triton"}}
    trainer = make_trainer(where={"sampler": "torch"}, **options)
    trainer.steps = replayed.ReplayedSteps(trainer.objective, trainer.optimizer)
    return trainer


def course(trainer, epochs):
    """Each epoch's loss, then Adam's means of the gradients, which show an error that the weights would hide."""
    losses = [trainer.train_epoch(epoch) for epoch in epochs]
    means = [
        value.flatten().cpu()
        for name, value in trainer.optimizer.state.items()
        if name.endswith(("exp_avg", ".weight"))
    ]
    return torch.cat([torch.tensor(losses), *means])


def assert_same_course(found, expected):
    torch.testing.assert_close(found, expected, rtol=2e-3, atol=5e-4 if ON_GPU else 1e-5)  # A GPU trains in TF32.


@pytest.mark.parametrize("case", CASES)
def test_it_trains_as_the_cpu_does(case, request):
    if not ON_GPU and case != "deep" and os.environ.get("JAT_SLOW") != "1":
        pytest.skip("takes the interpreter a while: set JAT_SLOW=1")
    epochs = (1, 2, 3) if ON_GPU else (2,)
    expected = course(make_trainer(**CASES[case]()), epochs)
    request.getfixturevalue("triton_device")
    assert_same_course(course(replaying(CASES[case]()), epochs), expected)


class Transcript(TorchDispatchMode):
    """All that a recording would freeze: each operation and launch, with its shapes and Python numbers."""

    def __init__(self, start):
        super().__init__()
        self.lines, self.real_start, self.in_kernel = [], start, False

    def note(self, *call):
        self.lines.append(str(tree_map_only(torch.Tensor, lambda tensor: (tensor.shape, tensor.dtype), call)))

    def start(self, kernel, *arguments, **constants):
        self.note(kernel.__name__, arguments, constants)
        self.in_kernel = True  # The interpreter uses torch itself.
        self.real_start(kernel, *arguments, **constants)
        self.in_kernel = False

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if not self.in_kernel:
            self.note(function, args, kwargs)
        return function(*args, **kwargs or {})


@pytest.mark.slow
@pytest.mark.parametrize("case", ["paper", "deep", "sparse", "consistency"])
def test_other_nodes_keys_and_epochs_change_nothing_that_a_recording_would_freeze(case, triton_device, monkeypatch):
    steps, start, transcripts = replaying(CASES[case]()).steps, triton_shared.start, []
    for epoch in (1, 2):
        step = steps.batches.steps(epoch)[0]
        steps.orders.send(0, step, epoch)
        with Transcript(start) as transcript:
            monkeypatch.setattr(triton_shared, "start", transcript.start)
            steps._step(steps._shape(step))
        transcripts.append(transcript.lines)
    assert transcripts[0] == transcripts[1]
    text = "\n".join(transcripts[0])
    assert all(part in text for part in ("draw_entries", "weigh_backward", "fused_adam"))
    assert not any(
        wait in text for wait in ("local_scalar_dense", "nonzero", "unique", "repeat_interleave", "lift_fresh")
    )


@pytest.mark.slow
def test_an_epoch_whose_samples_do_not_fit_is_undone_and_run_again(request):
    expected = course(make_trainer(**CASES["paper"]()), [1])
    request.getfixturevalue("triton_device")
    trainer = replaying(CASES["paper"]())
    room = trainer.steps.room
    room.sizes = dict.fromkeys(room.sizes, 4)
    trainer.steps.record()
    assert_same_course(course(trainer, [1]), expected)
    assert min(room.sizes.values()) > 4


@pytest.mark.slow
def test_a_network_that_sums_over_the_padding_is_found_out(triton_device, monkeypatch):
    monkeypatch.setattr("jat.nn.deep.normalize", lambda x: x - x.mean(0))
    with pytest.raises((ArithmeticError, AssertionError), match="gradients differ"):  # A GPU falls back instead.
        replaying(CASES["deep"]())


@needs_gpu
@pytest.mark.parametrize("case", ["paper", "deep"])
def test_a_resumed_run_goes_on_as_an_undisturbed_one(case):
    undisturbed, resumed = replaying(CASES[case]()), replaying(CASES[case]())
    undisturbed.run_epoch()
    resumed.restore(*undisturbed.state())
    torch.testing.assert_close(course(resumed, [2, 3]), course(undisturbed, [2, 3]), rtol=1e-3, atol=1e-4)


@needs_gpu
def test_a_step_is_one_copy_and_one_launch_and_the_host_does_not_wait():
    trainer = replaying(CASES["deep"]() | {"batch_size": 6})
    with torch.profiler.profile() as profiled:
        trainer.train_epoch(1)
    calls = [event.name for event in profiled.events()]
    assert calls.count("cudaGraphLaunch") == trainer.batches.num_steps == 10
    assert 0 < calls.count("cudaLaunchKernel") < 10 and calls.count("cudaStreamSynchronize") < 5


@needs_gpu
def test_a_failed_recording_falls_back_with_its_reason(monkeypatch):
    normalize = torch.nn.functional.layer_norm
    monkeypatch.setattr("jat.nn.deep.normalize", lambda x: normalize(x, x.shape[1:]) + 0 * x.detach().sum().item())
    trainer = make_trainer(where=GPU, **CASES["deep"]())
    assert trainer.steps.name == "eager" and trainer.why_eager.startswith("recording failed")
    assert_same_course(course(trainer, [1]), course(make_trainer(**CASES["deep"]()), [1]))


@pytest.mark.parametrize(
    ("options", "change", "reason"),
    [
        ({}, {}, None),
        ({"consistency": 1.0}, {}, None),
        ({"consistency": 1.0}, {"workers": 2}, "count from the other workers"),
        ({"model": {"backend": "reference"}}, {}, "Triton kernels are not in use"),
        ({}, {"works": "reference"}, "Triton kernels are not in use"),
        ({}, {"sampler": "torch"}, "torch sampler was chosen"),
        ({}, {"placement": "host"}, "kept on the host"),
        ({"learned": "edges"}, {}, "C is trained"),
    ],
)
def test_what_cannot_be_recorded_is_named(options, change, reason, monkeypatch):
    objective = make_trainer(**options).objective
    monkeypatch.setattr(stepping, "choose", lambda like: change.get("works", "triton"))
    objective.batches.loader.placement = change.get("placement", "device")
    objective.batches.ranks = Ranks(0, change.get("workers", 1))
    found = stepping.obstacle(objective, change.get("sampler", "auto"))
    assert found is None if reason is None else reason in found
