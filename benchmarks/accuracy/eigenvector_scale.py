"""Why GAT-k-Lap loses on Coauthor CS: its validation accuracy as the eigenvectors' columns are scaled down."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.accuracy.plan import Run
from benchmarks.accuracy.reproduce import prepare
from benchmarks.markdown import table
from jat.inference.evaluation import Evaluation
from jat.training.inputs import Inputs
from jat.training.loader import CPU
from jat.training.trainer import Trainer
from jat_pipeline.model.hardware import network_conditions
from jat_pipeline.model.networks import build_trainer
from jat_pipeline.model.setup import Setup

_SEEDS = 3
_CASES = ((1, 1.0), (1, 0.3), (1, 0.1), (1, 0.0), (2, 1.0), (2, 0.0))  # The words' norm, the eigenvectors' factor.


def measure(setup: Setup, norm: int, factor: float) -> tuple[float, float]:
    """(the mean length of a node's words, the best validation accuracy)"""
    graph, usual = setup.graph, build_trainer(setup, CPU)
    words = graph.description.norm_width
    scale = np.where(np.arange(graph.facts.features) < words, 1, factor).astype(np.float32)
    inputs = Inputs(graph.features(), norm, 0 * scale, scale, norm_width=words)
    trainer = Trainer(usual.objective.network, replace(usual.data, inputs=inputs), usual.hyper, Evaluation)
    while not trainer.finished:
        trainer.run_epoch()
    rows = inputs.matrix(graph.visible())[:, :words]
    return float(np.sqrt((rows * rows).sum(1)).mean()), 100 * (trainer.history.best.valid["accuracy"] or 0)


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="jat-") as scratch, network_conditions(1):
        setups = [prepare(Run("conjoint", "coauthor-cs", "GAT-k-Lap", s), Path(scratch), 1)[1] for s in range(_SEEDS)]
        found = {case: np.mean([measure(setup, *case) for setup in setups], 0) for case in _CASES}
    rows = [[f"l{norm}", f"{length:.2f}", factor, f"{score:.1f}"] for (norm, factor), (length, score) in found.items()]
    print(table(["Words' norm", "Their length", "The eigenvectors' length", "Validation accuracy"], rows))


if __name__ == "__main__":
    main()
