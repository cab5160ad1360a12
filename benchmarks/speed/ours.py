"""Our side of each benchmark: the pipeline's own code, as its stages call it."""

import tempfile
from itertools import count
from typing import Any

import numpy as np
import torch

import jat_pipeline
from benchmarks.measuring import timed
from benchmarks.speed.case import Case, Outcome
from benchmarks.speed.lasso_peers import sampled_rows
from jat import JAT
from jat.inference.layerwise import Evaluation, Layerwise
from jat.structure.self_expression import SelfExpression
from jat.training.inputs import Inputs
from jat.training.loader import GraphLoader
from jat.training.trainer import Trainer
from jat_pipeline.cluster.runner import make_runner
from jat_pipeline.runtime.memory import reusing_memory
from jat_pipeline.settings.choices import Choices
from jat_pipeline.settings.schema import Cluster
from jat_pipeline.stages.builders import build_trainer
from jat_pipeline.stages.solve import solve as solve_stage
from jat_pipeline.storage.folder import Folder


def _solve(case: Case, cluster: Cluster) -> Outcome:
    """The whole stage, Parquet included. Ray starts, and its workers load the kernels, in the warm-up."""
    names = count()
    with tempfile.TemporaryDirectory() as out, make_runner(cluster) as runner:
        seconds, result = timed(
            lambda: solve_stage(case.graph, Folder.at(f"{out}/{next(names)}"), Choices(), runner),
            case.repeats,
            warm_up=runner.uses_ray,
        )
    assert result.facts["unsolved_rows"] == 0
    return seconds, [result.facts["objective"]]


def solve(case: Case) -> Outcome:
    solver = SelfExpression(topology := case.graph.topology())
    rows = [row for _, chosen in sampled_rows(topology) for row in chosen]
    objectives = [np.asarray(solver.solve(row, row + 1).objectives).item() for row in rows]
    return _solve(case, Cluster())[0], objectives


def solve_on_one_thread(case: Case) -> Outcome:
    return _solve(case, Cluster(tasks=1))


def solve_on_ray(case: Case) -> Outcome:
    return _solve(case, Cluster(address="local", tasks=2))


def _trainer(case: Case) -> Trainer:
    trainer = build_trainer(case.graph, case.coefficients, case.settings)
    trainer.batches.train = case.seeds()
    trainer.batches.num_steps = -(-len(case.seeds()) // 1024)
    return trainer


def epoch(case: Case) -> Outcome:
    trainer, epochs = _trainer(case), count(1)
    with reusing_memory():
        seconds, loss = timed(lambda: trainer.train_epoch(next(epochs)), case.repeats)
    return case.as_epochs(seconds), [loss]


def matrix_products(case: Case) -> Outcome:
    """A step's dense products, forward and backward, into buffers that already exist, and nothing else.

    The first layer widens, so it projects only its targets. The second narrows, so it projects its sources.
    """
    blocks = [batch.blocks for _, batch in _trainer(case).batches.epoch(1)]
    rows = round(np.mean([first.num_targets for first, _ in blocks]))
    shapes = [(rows, 128, 256)] * 3 + [(rows, 768, 40)]
    layers = [[torch.rand(shape) for shape in ((n, i), (o, i), (n, o), (n, i), (o, i))] for n, i, o in shapes]

    def steps() -> None:
        for x, weight, out, d_x, d_weight in layers * len(blocks):
            torch.mm(x, weight.T, out=out)
            torch.mm(out, weight, out=d_x)
            torch.mm(out.T, x, out=d_weight)

    return case.as_epochs(timed(steps, case.repeats)[0]), []


def sampling(case: Case) -> Outcome:
    batches = _trainer(case).batches
    with reusing_memory():
        seconds, sizes = timed(
            lambda: [batches.prepare(s).blocks[0].num_sources for s in batches.steps(1)], case.repeats
        )
    return case.as_epochs(seconds), [np.mean(sizes)]


def inference(case: Case) -> Outcome:
    """Timed with joint attention. The logits to compare come from the same code with the peer's attention."""
    topology = case.graph.topology()
    loader = GraphLoader(topology, Inputs(case.graph.features()), case.coefficients.aligned(topology))

    def logits(**options: Any) -> torch.Tensor:
        network = JAT(128, 256, 40, heads=3, **options)
        fill_with_shared_weights(network)
        return Evaluation(Layerwise(network, loader), np.arange(topology.num_nodes)).logits()

    with reusing_memory():
        return timed(lambda: logits(epsilon="learned"), case.repeats)[0], logits(attention="feature")[::997]


def fill_with_shared_weights(network: torch.nn.Module) -> None:
    generator = torch.Generator().manual_seed(0)
    for _, parameter in sorted(network.named_parameters()):
        parameter.data = 0.1 * torch.randn(parameter.shape, generator=generator)


def full_batch(case: Case) -> Outcome:
    """A training step and a validation pass."""
    trainer = build_trainer(case.graph, case.coefficients, case.settings)
    with reusing_memory():
        seconds, _ = timed(lambda: [trainer.run_epoch() for _ in range(case.steps)], case.repeats)
    return [value / case.steps for value in seconds], [trainer.best_row["valid_accuracy"]]


def _epochs(case: Case, workers: int) -> Outcome:
    settings = {"train.epochs": case.repeats + 1, "cluster": {"workers": workers, "cpus_per_worker": 1}}
    with tempfile.TemporaryDirectory() as out:
        folders = {"graph": case.folder / "graph", "coefficients": case.folder / "coefficients", "out": out}
        history = jat_pipeline.train(**folders, preset="paper", settings=settings).history()  # type: ignore[arg-type]
    return history["train_seconds"].to_pylist()[1:], history["loss"].to_pylist()


def epoch_on_one_thread(case: Case) -> Outcome:
    return _epochs(case, 1)


def epoch_on_two_workers(case: Case) -> Outcome:
    return _epochs(case, 2)
