"""Steps of fixed shape against the CPU's, recorded on a real card or else on the pretend one."""

import gc
from functools import partial

import numpy as np
import pytest
import torch
from scipy import sparse

from jat.runtime.recording import Recorder
from jat.training import stepping
from jat.training.batches import Batches, Step
from jat.training.bins import fit_bins
from jat.training.inputs import Inputs
from jat.training.ranks import Ranks
from tests.support.training import FEATURES, GRAPH, PAPERS, make_trainer, with_labels

pytestmark = pytest.mark.gpu
ON_GPU = torch.cuda.is_available()
GPU = {"device": torch.device("cuda", 0)}

# A small rate, since Adam makes a real step of the rounding error in a gradient that should be zero.
FEW = {"train": 59 if ON_GPU else 5, "lr": 2e-4}
SAMPLED = FEW | {"batch_size": 20 if ON_GPU else 3, "fanouts": (3, 2)}
SMALLEST = SAMPLED | {"model": {"hops": 1}, "fanouts": (2,)}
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


def replaying(options):
    trainer = make_trainer(where=GPU, **options)
    assert trainer.steps.name == "cuda-graph", trainer.why_eager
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
def test_it_trains_as_the_cpu_does(case, gpu):
    epochs = (1, 2, 3) if ON_GPU else (2,)
    assert_same_course(course(replaying(CASES[case]()), epochs), course(make_trainer(**CASES[case]()), epochs))


def test_an_epoch_whose_samples_do_not_fit_is_undone_and_run_again(gpu):
    trainer = replaying(CASES["paper"]())
    room = trainer.steps.room
    room.sizes = dict.fromkeys(room.sizes, 4)
    trainer.steps.record()
    assert_same_course(course(trainer, [1]), course(make_trainer(**CASES["paper"]()), [1]))
    assert min(room.sizes.values()) > 4


def test_a_rehearsal_of_a_step_far_larger_than_the_first_spoils_nothing(gpu, monkeypatch):
    monkeypatch.setattr("jat.training.replayed._STEPS_MEASURED", 1)
    monkeypatch.setattr("jat.runtime.room._MULTIPLE", 1)
    hub, degrees = GRAPH.degrees().argmax(), GRAPH.degrees()
    # The hub's row overflows, so the target after it is cut off. That one is a neighbour in the first step.
    leaf = next(node for node in np.flatnonzero(degrees == 2) if GRAPH.indices[GRAPH.indptr[node] + 1] > hub)
    seeds = [leaf], [hub, GRAPH.indices[GRAPH.indptr[leaf] + 1]]
    none = np.empty(0, np.int64)
    steps = [Step(key, np.array(nodes, np.int64), none, none) for key, nodes in enumerate(seeds)]
    monkeypatch.setattr(Batches, "steps", lambda self, epoch: steps)
    options = {"model": {"hops": 1}, "train": 3, "batch_size": 2, "lr": 2e-4}
    assert_same_course(course(replaying(options), [1]), course(make_trainer(**options), [1]))


def test_recording_again_leaves_other_trainers_their_graphs(gpu):
    first, second = replaying(SMALLEST), replaying(SMALLEST)
    first.steps.record()
    expected = course(make_trainer(**SMALLEST), [1])
    assert_same_course(course(second, [1]), expected)
    del second
    gc.collect()
    assert_same_course(course(first, [1]), expected)


def test_a_stream_that_comes_round_again_is_passed_over(gpu):
    counter = torch.zeros(1, device=gpu)
    add_one = partial(counter.add_, 1)
    replays = [Recorder(gpu).record(add_one, lambda: None)]
    for _ in range(31):
        torch.cuda.Stream(gpu)
    with pytest.raises(RuntimeError, match="hold all 32"):
        while len(replays) < 40:
            replays.append(Recorder(gpu).record(add_one, lambda: None))
    del replays[1:]
    replays[0]()
    assert counter.item() == 1


@pytest.mark.parametrize("case", ["paper", "deep"] if ON_GPU else ["deep"])
def test_a_resumed_run_goes_on_as_an_undisturbed_one(case, gpu):
    options = CASES[case]() | {"valid": 1}
    undisturbed, resumed = replaying(options), replaying(options)
    undisturbed.run_epoch()
    resumed.restore(*undisturbed.state())
    torch.testing.assert_close(course(resumed, [2]), course(undisturbed, [2]), rtol=1e-3, atol=1e-4)


@pytest.mark.skipif(not ON_GPU, reason="needs a GPU")
def test_a_step_is_one_copy_and_one_launch_and_the_host_does_not_wait():
    trainer = replaying(CASES["deep"]() | {"batch_size": 6})
    with torch.profiler.profile() as profiled:
        trainer.train_epoch(1)
    calls = [event.name for event in profiled.events()]
    assert calls.count("cudaGraphLaunch") == trainer.batches.num_steps == 10
    assert 0 < calls.count("cudaLaunchKernel") < 10 and calls.count("cudaStreamSynchronize") < 5


def test_a_network_that_sums_over_the_padding_is_found_out(gpu, monkeypatch):
    monkeypatch.setattr("jat.nn.deep.normalize", lambda x: x - x.mean(0))
    assert "gradients differ" in make_trainer(where=GPU, **CASES["deep"]()).why_eager


def test_a_failed_recording_falls_back_with_its_reason(gpu, monkeypatch):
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
