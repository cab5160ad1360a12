"""One training run that keeps its scores and nothing else."""

import time
from collections.abc import Callable

import numpy as np
import torch

from jat.nn.learned_structure import LearnedStructure
from jat.nn.network import Network
from jat.tasks.splits import SPLITS
from jat.tasks.task import Metrics
from jat.training.trainer import DivergedError
from jat_pipeline.cluster.gpus import local_device
from jat_pipeline.errors import RunError
from jat_pipeline.experiments.workbench import Workbench, trial_identity
from jat_pipeline.model.hardware import network_conditions
from jat_pipeline.model.networks import build_evaluation, build_trainer
from jat_pipeline.model.setup import Setup
from jat_pipeline.storage.records import Record


class Trial(Record):
    """Its metrics are at the epoch that validation chose."""

    train: Metrics
    valid: Metrics
    test: Metrics
    all: Metrics
    epochs: int
    best_epoch: int
    seconds: float


def run_trial(workbench: Workbench, setup: Setup, on_epoch: Callable[[], None] = lambda: None) -> Trial:
    """A trial that has been recorded is not run again."""
    if trial := workbench.recall(trial_identity(setup), Trial):
        return trial
    started = time.perf_counter()
    runner = workbench.runner
    with network_conditions(runner.threads()):
        device = local_device(runner.device())
        trainer = build_trainer(setup, device)
        try:
            while not trainer.finished:
                trainer.run_epoch()
                on_epoch()
        except DivergedError as error:
            raise RunError(f"Training diverged: {error}. Lower train.lr.") from None
        history = trainer.history
        trainer.objective.load_state_dict(trainer.best_weights)
        network, structure = trainer.objective.network, trainer.objective.structure
        del trainer  # Its copy of the graph would leave no room on the card for the one that is scored.
        scores = _scores(setup, network, structure, device, history.best.threshold)
    seconds = time.perf_counter() - started
    trial = Trial(**scores, epochs=len(history.epochs), best_epoch=history.best_epoch, seconds=seconds)
    workbench.remember(trial_identity(setup), trial)
    return trial


def _scores(
    setup: Setup, network: Network, structure: LearnedStructure | None, device: torch.device, threshold: float | None
) -> dict[str, Metrics]:
    graph = setup.graph
    labels = graph.labels.values
    labelled = graph.labelled("all")
    digests = build_evaluation(setup, network, structure, labelled, device).digests(setup.task, labels[labelled])
    scores = {}
    for split in (*SPLITS, "all"):
        nodes = graph.labelled(split)
        found = digests[np.searchsorted(labelled, nodes)]
        scores[split] = setup.task.judge(found, labels[nodes], threshold)[0]
    return scores
