"""One training run that keeps its scores and nothing else."""

import time
from collections.abc import Callable

import numpy as np

from jat.tasks.splits import SPLITS
from jat.tasks.task import Metrics
from jat.training.trainer import DivergedError, Trainer
from jat_pipeline.cluster.local import local_device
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
        trainer = build_trainer(setup, local_device(runner.device()))
        try:
            while not trainer.finished:
                trainer.run_epoch()
                on_epoch()
        except DivergedError as error:
            raise RunError(f"Training diverged: {error}. Lower train.lr.") from None
        scores = _scores_at_best_epoch(trainer, setup)
    history = trainer.history
    seconds = time.perf_counter() - started
    trial = Trial(**scores, epochs=len(history.epochs), best_epoch=history.best_epoch, seconds=seconds)
    workbench.remember(trial_identity(setup), trial)
    return trial


def _scores_at_best_epoch(trainer: Trainer, setup: Setup) -> dict[str, Metrics]:
    graph = setup.graph
    data = trainer.data
    objective = trainer.objective
    objective.load_state_dict(trainer.best_weights)
    labelled = graph.labelled("all")
    evaluation = build_evaluation(setup, objective.network, objective.structure, labelled, trainer.device)
    digests = evaluation.digests(data.task, data.labels[labelled])
    scores = {}
    for split in (*SPLITS, "all"):
        nodes = graph.labelled(split)
        found = digests[np.searchsorted(labelled, nodes)]
        scores[split] = data.task.judge(found, data.labels[nodes], trainer.history.best.threshold)[0]
    return scores
