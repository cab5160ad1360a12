"""What training and inference hold on a card, counted by the pretend one."""

import gc

import numpy as np
import pytest
import torch

from jat.inference.evaluation import Evaluation
from jat.kernels.backends import triton_fault
from jat.nn.deep import Deep
from jat.training.inputs import Inputs
from jat.training.loader import GraphLoader
from jat.training.placement import choose_placement
from tests.support.training import EDGE_CHANNELS, FEATURES, GRAPH, NODES, make_trainer

pytestmark = pytest.mark.gpu
GPU = torch.device("cuda", 0)
WIDE = np.random.default_rng(0).normal(size=(NODES, 512)).astype(np.float32)


@pytest.fixture(autouse=True)
def tried_kernels(card):
    """Their first trial takes more memory than these small cards have."""
    assert triton_fault(GPU) is None
    card.empty_cache()


@pytest.mark.parametrize("left_behind", ["in the cache", "in a cycle"])
def test_what_an_earlier_network_left_counts_as_free(left_behind, card):
    card.capacity = 3 * WIDE.nbytes
    gc.disable()
    try:
        earlier = [torch.zeros(2 * WIDE.size, device=GPU)]
        if left_behind == "in a cycle":
            earlier.append(earlier)
        del earlier
        assert choose_placement("auto", "auto", GPU, Inputs(WIDE), 1000) == "device"
    finally:
        gc.enable()


def test_what_is_still_in_use_does_not_count_as_free(card):
    card.capacity = 3 * WIDE.nbytes
    held = torch.zeros(2 * WIDE.size, device=GPU)
    assert choose_placement("auto", "auto", GPU, Inputs(WIDE), 1000) == "split" and held.is_cuda


def wide_trainer(device=GPU):
    """Its steps' memory is nearly all in their rows of features."""
    model = {"hops": 1, "input_dropout": 0.5}
    where = {"device": device, "placement": "split"}
    return make_trainer(train=32, model=model, inputs=Inputs(WIDE), batch_size=16, fanouts=(8,), where=where)


def leave_room_for_a_step_and_a_half(card):
    trainer = wide_trainer()
    step = max(pool.reserved for pool in card.pools.values() if pool.graphs)
    card.capacity = card.allocated + int(1.5 * step)
    del trainer
    gc.collect()


def test_a_recording_is_checked_in_one_steps_memory(card):
    leave_room_for_a_step_and_a_half(card)
    assert wide_trainer().steps.name == "cuda-graph"


def test_steps_that_fit_only_without_their_padding_run_eagerly(card, monkeypatch):
    leave_room_for_a_step_and_a_half(card)
    monkeypatch.setattr("jat.runtime.room._MULTIPLE", 256)
    trainer = wide_trainer()
    assert trainer.steps.name == "eager" and "too little memory" in trainer.why_eager
    assert trainer.train_epoch(1) == pytest.approx(wide_trainer(torch.device("cpu")).train_epoch(1), rel=1e-3)


@pytest.mark.parametrize("placement", ["host", "split", "device"])
def test_a_pass_whose_rows_do_not_fit_on_the_card_keeps_them_on_the_host(placement, card, monkeypatch):
    monkeypatch.setattr("jat.inference.layerwise.FLOATS_A_CHUNK", 1000)
    torch.manual_seed(0)
    network = Deep(8, 64, 3, 1, channels=EDGE_CHANNELS.shape[1], heads=2, backend="reference")
    nodes = np.flatnonzero(GRAPH.degrees() < 12)
    expected = Evaluation(network, GraphLoader(GRAPH, Inputs(FEATURES), EDGE_CHANNELS), nodes).logits()
    loader = GraphLoader(GRAPH, Inputs(FEATURES), EDGE_CHANNELS, GPU, placement)
    evaluation = Evaluation(network.to(GPU), loader, nodes, GPU)
    rows = 4 * len(evaluation.needed[0]) * sum(evaluation.layerwise.passes[1].block_step.widths)
    if placement != "host":
        card.capacity = card.allocated + int(1.9 * rows)
    before = card.allocated
    earlier = evaluation.before(1)
    assert card.allocated - before < rows / 4 and not earlier(loader.tensor(nodes)).is_cuda
    card.capacity = 2**34
    torch.testing.assert_close(evaluation.logits().cpu(), expected, rtol=1e-4, atol=1e-5)
