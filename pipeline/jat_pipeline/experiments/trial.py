"""One training run that keeps its scores and nothing else."""

import time
from collections.abc import Callable

import numpy as np

from jat.inference.evaluation import Evaluation
from jat.tasks.splits import SPLITS
from jat.tasks.task import Metrics
from jat.training.loader import GraphLoader
from jat.training.trainer import DivergedError, Trainer
from jat_pipeline.artifacts.graph import WHOLE
from jat_pipeline.cluster.local import local_device
from jat_pipeline.errors import RunError
from jat_pipeline.experiments.workbench import Setup, Workbench
from jat_pipeline.model.builders import view_of
from jat_pipeline.model.hardware import network_conditions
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
    """From the record if there is one."""
    if trial := workbench.recall(setup.identity(), Trial):
        return trial
    started, runner = time.perf_counter(), workbench.runner
    with network_conditions(runner.threads()):
        trainer = setup.trainer(local_device(runner.device()))
        try:
            while not trainer.finished:
                trainer.run_epoch()
                on_epoch()
        except DivergedError as error:
            raise RunError(f"Training diverged: {error}. Lower train.lr.") from None
        scores, history = _scores_at_best_epoch(trainer, setup), trainer.history
    seconds = time.perf_counter() - started
    trial = Trial(**scores, epochs=len(history.epochs), best_epoch=history.best_epoch, seconds=seconds)
    workbench.remember(setup.identity(), trial)
    return trial


def _scores_at_best_epoch(trainer: Trainer, setup: Setup) -> dict[str, Metrics]:
    graph, data, objective = setup.graph, trainer.data, trainer.objective
    objective.load_state_dict(trainer.best_weights)
    whole, labelled = graph.topology(), graph.labelled("all")
    inputs, c = view_of(graph, setup.coefficients, WHOLE, setup.settings, setup.survey)
    if c is not None and objective.structure is not None:
        c = objective.structure.overlay(whole, c)
    loader = GraphLoader(whole, inputs, c, trainer.batches.loader.data_device)
    digests = Evaluation(objective.network, loader, labelled, trainer.device).digests(data.task, data.labels[labelled])
    scores = {}
    for split in (*SPLITS, "all"):
        nodes = graph.labelled(split)
        found = digests[np.searchsorted(labelled, nodes)]
        scores[split] = data.task.judge(found, data.labels[nodes], trainer.history.best.threshold)[0]
    return scores
