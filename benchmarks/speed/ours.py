"""Our side of each benchmark: the pipeline's own code, as its stages call it."""

import math
import tempfile
from itertools import count
from typing import Any
from unittest import mock

import numpy as np
import torch

import jat_pipeline
from benchmarks.measuring import timed
from benchmarks.speed.case import Case
from benchmarks.speed.lasso_peers import sampled_rows
from benchmarks.speed.rows import Outcome
from jat.inference.evaluation import Evaluation
from jat.kernels import cpu_products
from jat.nn.paper import Paper
from jat.runtime.allocator import reusing_memory
from jat.structure.self_expression import SelfExpression
from jat.training.inputs import Inputs
from jat.training.loader import GraphLoader
from jat.training.trainer import Trainer
from jat_pipeline.cluster.local import LocalRunner
from jat_pipeline.cluster.runner import Runner
from jat_pipeline.model.networks import build_trainer
from jat_pipeline.settings.choices import Choices
from jat_pipeline.settings.schema import Cluster
from jat_pipeline.solving.stage import solve as solve_stage
from jat_pipeline.storage.folder import Folder


def _solve(case: Case, runner: Runner) -> Outcome:
    """The whole stage, Parquet included. Ray starts, and its workers load the kernels, in the warm-up."""
    with tempfile.TemporaryDirectory() as out, runner:
        folders = (Folder.at(f"{out}/{number}") for number in count())
        seconds, result = timed(lambda: solve_stage(case.graph, next(folders), Choices(), runner), case.repeats)
    assert result.manifest.facts.unsolved_rows == 0
    return Outcome(seconds, [result.manifest.facts.objective])


def solve(case: Case) -> Outcome:
    solver = SelfExpression(topology := case.graph.topology())
    rows = [row for _, chosen in sampled_rows(topology) for row in chosen]
    objectives = [np.asarray(solver.solve(row, row + 1).objectives).item() for row in rows]
    return Outcome(_solve(case, LocalRunner(Cluster())).seconds, objectives)


def solve_on_one_thread(case: Case) -> Outcome:
    return _solve(case, LocalRunner(Cluster(tasks=1)))


def solve_on_ray(case: Case) -> Outcome:
    from jat_pipeline.cluster.ray_runner import RayRunner

    return _solve(case, RayRunner(Cluster(address="local", tasks=2)))


def _trainer(case: Case) -> Trainer:
    trainer = build_trainer(case.setup)
    trainer.batches.train = case.seeds()
    trainer.batches.num_steps = math.ceil(len(case.seeds()) / 1024)
    return trainer


def edges_in_training(trainer: Trainer) -> int:
    return sum(len(block.sources) for _, batch in trainer.batches.epoch(1) for block in batch.blocks)


def _edges_in(evaluation: Any) -> int:
    sizes = evaluation.loader.graph.degrees() + 1
    passes = zip(evaluation.layerwise.passes, evaluation.needed, strict=True)
    return sum(int(sizes[nodes].sum()) for each, nodes in passes if each.block_step)


@reusing_memory()
def epoch(case: Case) -> Outcome:
    trainer, epochs = _trainer(case), count(1)
    seconds, loss = timed(lambda: trainer.train_epoch(next(epochs)), case.repeats)
    return Outcome(case.as_epochs(seconds), [loss], edges_in_training(trainer))


@reusing_memory()
def matrix_products(case: Case) -> Outcome:
    """The layers' products and their gradients, by the routines that our steps use, and nothing else."""
    trainer, calls = _trainer(case), []

    def noted(function: Any) -> Any:
        def call(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
            calls.append((function, left.shape, right.shape))
            return function(left, right)

        return call

    routines = {name: noted(getattr(cpu_products, name)) for name in ("times", "summed_over_nodes")}
    with mock.patch.multiple(cpu_products, **routines):
        trainer.train_epoch(1)
    buffers = torch.rand(2, max(shape.numel() for _, *shapes in calls for shape in shapes))

    def products() -> None:
        for function, left, right in calls:
            function(buffers[0, : left.numel()].view(left), buffers[1, : right.numel()].view(right))

    return Outcome(case.as_epochs(timed(products, case.repeats)[0]), work=edges_in_training(trainer))


@reusing_memory()
def sampling(case: Case, in_place: bool = True) -> Outcome:
    """All that precedes a step. The paper's network reads the features where they lie, so none is copied here."""
    batches = _trainer(case).batches
    batches.in_place = in_place
    seconds, sizes = timed(lambda: [batches.prepare(s).blocks[0].num_sources for s in batches.steps(1)], case.repeats)
    return Outcome(case.as_epochs(seconds), work=sum(sizes))


def sampling_and_copying(case: Case) -> Outcome:
    return sampling(case, in_place=False)


@reusing_memory()
def inference(case: Case) -> Outcome:
    """Timed with joint attention. The logits to compare come from the same code with the peer's attention."""
    topology = case.graph.topology()
    loader = GraphLoader(topology, Inputs(case.graph.features()), case.coefficients.aligned(topology))

    def evaluation(**options: Any) -> Evaluation:
        network = Paper(128, 256, 40, heads=3, **options)
        fill_with_shared_weights(network)
        return Evaluation(network, loader, np.arange(topology.num_nodes))

    seconds, _ = timed(lambda: evaluation(epsilon="learned").logits(), case.repeats)
    plain = evaluation(attention="feature")
    return Outcome(seconds, plain.logits()[::997].flatten().tolist(), _edges_in(plain))


def fill_with_shared_weights(network: torch.nn.Module) -> None:
    generator = torch.Generator().manual_seed(0)
    for _, parameter in sorted(network.named_parameters()):
        parameter.data = 0.1 * torch.randn(parameter.shape, generator=generator)


@reusing_memory()
def full_batch(case: Case) -> Outcome:
    """A training step and a validation pass."""
    trainer = build_trainer(case.setup)
    seconds, _ = timed(lambda: [trainer.run_epoch() for _ in range(case.steps)], case.repeats)
    edges = edges_in_training(trainer) + _edges_in(trainer.validation)
    return Outcome([value / case.steps for value in seconds], [trainer.history.best.valid["accuracy"] or 0], edges)


def _epochs(case: Case, workers: int) -> Outcome:
    settings = {"train.epochs": case.repeats + 1, "cluster": {"workers": workers, "cpus_per_worker": 1}}
    graph, coefficients = case.folder / "graph", case.folder / "coefficients"
    with tempfile.TemporaryDirectory() as out:
        history = jat_pipeline.train(graph, out, coefficients=coefficients, preset="paper", settings=settings).history()
    return Outcome(history["train_seconds"].to_pylist()[1:], history["loss"].to_pylist())


def epoch_on_one(case: Case) -> Outcome:
    return _epochs(case, 1)


def epoch_on_two(case: Case) -> Outcome:
    return _epochs(case, 2)
