import numpy as np
import pytest
import torch
from scipy import sparse

from jat.runtime.draws import derive
from jat.training.inputs import Inputs
from jat.training.trainer import DivergedError
from tests.support.training import FEATURES, NODES, PAPERS, make_trainer

NOISY = {"model": {"dropout": 0.3, "attention_dropout": 0.2}, "batch_size": 16, "fanouts": (3, 2)}
DEEP = {"model": {"blocks": 2, "dropout": 0.3}, "optimizer": "muon", "averaging": True}


def finish(trainer):
    while not trainer.finished:
        trainer.run_epoch()
    return trainer


@pytest.mark.parametrize("sampler", ["builtin", "torch", pytest.param("pyg-lib", marks=pytest.mark.pyg_lib)])
def test_it_learns_from_sampled_batches(sampler):
    trainer = finish(make_trainer(epochs=25, where={"sampler": sampler}, **NOISY))
    majority = np.bincount(PAPERS.labels[60:100]).max() / 40
    assert trainer.history.best.valid["accuracy"] > majority + 0.2


def test_each_training_node_counts_once_an_epoch_in_a_new_order():
    batches = make_trainer(train=9, batch_size=4).batches
    first, second = ([step.labelled.tolist() for step in batches.steps(epoch)] for epoch in (1, 2))
    assert sorted(np.concatenate(first)) == list(range(9)) and max(map(len, first)) <= 4
    assert first != second


def test_the_best_epoch_is_kept_and_patience_ends_the_run():
    trainer = finish(make_trainer(epochs=300, patience=5, metric="loss", lr=0.1))
    losses = [epoch.valid["loss"] for epoch in trainer.history.epochs]
    assert trainer.history.best_epoch == np.argmin(losses) + 1 == len(losses) - 5
    trainer.objective.load_state_dict(trainer.best_weights)
    assert trainer.validate()[0]["loss"] == min(losses)


@pytest.mark.parametrize("more", [{}, {"learned": "edges"}, {"learned": "factors"}, DEEP, DEEP | {"bf16": True}])
def test_a_restored_run_goes_on_bit_for_bit(more):
    whole, resumed = (make_trainer(epochs=4, **NOISY | more) for _ in range(2))
    resumed.restore(*finish(make_trainer(epochs=2, **NOISY | more)).state())
    torch.testing.assert_close(finish(resumed).state()[0], finish(whole).state()[0], rtol=0, atol=0)


@pytest.mark.parametrize("consistency", [0.0, 1.0])
def test_a_step_never_reads_the_labels_that_it_is_scored_on(consistency):
    known = sparse.csr_array(np.eye(3, dtype=np.float32)[PAPERS.labels] * (np.arange(NODES) < 60)[:, None])
    trainer = make_trainer(inputs=Inputs(FEATURES, known_labels=known), label_dropout=0.2, consistency=consistency)
    for step, batch in trainer.batches.epoch(1):
        shown = set(batch.blocks[0].node_ids[batch.x[:, 8:].any(1)].tolist())
        assert shown and shown < set(range(60)) - set(step.labelled)


def test_consistency_is_cross_entropy_towards_the_sharpened_mean():
    model = {"hops": 2, "node_dropout": 0.5}
    trainer = make_trainer(model=model, consistency=2.0, consistency_threshold=0.4, consistency_ramp=4)
    step, batch = next(trainer.batches.epoch(1))
    passes = torch.stack(
        [trainer.objective.network.run(batch.x, batch.blocks, batch.c, derive(step.key, n)) for n in (0, 1)]
    )
    mean = passes.softmax(2).mean(0)
    confident, goal = mean.amax(1) > 0.4, torch.nn.functional.normalize(mean**10, 1)
    supervised = sum(torch.nn.functional.cross_entropy(z[:60], batch.labels.long()) for z in passes) / 2
    agreement = sum(torch.nn.functional.cross_entropy(z[confident], goal[confident]) for z in passes) / 2
    assert 0 < confident.sum() < NODES
    torch.testing.assert_close(trainer.objective(step, batch, 1)[0], supervised + 2 / 4 * agreement)


def test_divergence_is_reported():
    with pytest.raises(DivergedError):
        finish(make_trainer(inputs=Inputs(FEATURES * np.float32(3e37)), lr=1e6))


def test_bf16_tracks_float32():
    exact, short = (finish(make_trainer(epochs=3, bf16=bf16)).history.epochs[-1].loss for bf16 in (False, True))
    assert short == pytest.approx(exact, rel=0.03) and short != exact
