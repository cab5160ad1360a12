"""One training run that keeps its scores and nothing else."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from jat.inference.layerwise import Evaluation, Layerwise
from jat.training.loader import GraphLoader
from jat.training.trainer import DivergedError, Trainer
from jat_pipeline.errors import RunError
from jat_pipeline.experiments.workbench import Setup, Workbench
from jat_pipeline.sources.source import SPLITS
from jat_pipeline.stages.builders import build_trainer, local_device, network_conditions


def run_trial(workbench: Workbench, setup: Setup, on_epoch: Callable[[], None] = lambda: None) -> dict[str, Any]:
    """Metrics by split (and `all`) at the epoch that validation chose, from the record if there is one."""
    if (result := workbench.recall(setup.identity())) is not None:
        return result
    started, runner = time.perf_counter(), workbench.runner
    with network_conditions(runner.threads()):
        trainer = build_trainer(setup.graph, setup.coefficients, setup.settings, local_device(runner.device()))
        try:
            while not trainer.finished:
                trainer.run_epoch()
                on_epoch()
        except DivergedError as error:
            raise RunError(f"Training diverged: {error}. Lower train.lr.") from None
        result = _scores_at_best_epoch(trainer, setup)
    result |= {"epochs": len(trainer.history), "best_epoch": trainer.best_epoch}
    result["seconds"] = time.perf_counter() - started
    workbench.remember(setup.identity(), result)
    return result


def _scores_at_best_epoch(trainer: Trainer, setup: Setup) -> dict[str, Any]:
    graph, data, objective = setup.graph, trainer.data, trainer.objective
    objective.load_state_dict(trainer.best_weights)
    whole = graph.topology()
    c = setup.coefficients.aligned(whole) if setup.coefficients else None
    if c is not None and objective.structure is not None:
        c = objective.structure.overlay(whole, c)
    loader = GraphLoader(whole, data.inputs, c, trainer.batches.loader.data_device)
    nodes = np.flatnonzero(graph.labels.present)
    with torch.no_grad():
        logits = Evaluation(Layerwise(objective.network, loader, trainer.device), nodes).logits()
    probabilities, threshold = data.task.probabilities(logits), trainer.best_row.get("threshold")
    masks = {name: graph.split[nodes] == number for number, name in enumerate(SPLITS)}
    return {
        name: data.task.score(probabilities[mask], data.labels[nodes[mask]], threshold)
        for name, mask in (masks | {"all": np.ones(len(nodes), bool)}).items()
    }
