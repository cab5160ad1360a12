"""graph/ and coefficients/ -> model/"""

import math
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import cast

import torch

from jat.training.history import Epoch
from jat.training.ranks import Ranks
from jat.training.trainer import DivergedError
from jat_pipeline.artifacts.checkpoint import CHECKPOINT, Checkpoint
from jat_pipeline.artifacts.coefficients import StoredCoefficients
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.model import ModelFacts, ModelManifest, save_model
from jat_pipeline.cluster.runner import Runner
from jat_pipeline.errors import InputError, RunError
from jat_pipeline.runtime.progress import log
from jat_pipeline.settings.choices import Choices
from jat_pipeline.settings.resolve import needs_coefficients, resolve
from jat_pipeline.settings.schema import DURATION_KEYS, Settings
from jat_pipeline.stages.builders import build_task, build_trainer
from jat_pipeline.stages.curves import Curves
from jat_pipeline.stages.hardware import Hardware, backend_runs_on, hardware_of, network_conditions
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.manifest import Identity, changes
from jat_pipeline.storage.output import Finished, Output


@dataclass(frozen=True)
class TrainJob:
    graph: StoredGraph
    coefficients: StoredCoefficients | None
    settings: Settings
    work: Folder
    threads: int


@dataclass(frozen=True)
class Execution:
    hardware: Hardware
    placement: str
    step: str
    why_eager: str | None


@dataclass(frozen=True)
class News:
    execution: Execution
    epochs: Sequence[Epoch]  # The finished ones.
    share: float  # Of the next one's steps.


def settings_for(graph: StoredGraph, coefficients: StoredCoefficients | None, choices: Choices) -> Settings:
    choices = graph.settle(choices)
    if needs_coefficients(choices.given):
        if coefficients is None:
            raise InputError(
                f"model.attention {choices.given.model.attention} reads C. Run `jat solve` and pass its folder as "
                "--coefficients, or set model.attention to feature."
            )
        coefficients.check_matches(graph)
        choices = coefficients.settle(choices)
    return resolve(choices, graph.facts.traits)


def _continues(old: Identity, new: Identity) -> bool:
    """Whether `new` only lets the same run go on for longer."""

    def limit(identity: Identity, key: str) -> float:
        return cast(int | None, identity.get(key)) or math.inf

    longer = all(limit(new, key) >= limit(old, key) for key in DURATION_KEYS)
    return longer and set(changes(old, new)) <= set(DURATION_KEYS)


def train(
    graph: StoredGraph,
    coefficients: StoredCoefficients | None,
    out: Folder,
    choices: Choices,
    runner: Runner,
    overwrite: bool = False,
) -> Finished[ModelManifest]:
    settings = settings_for(graph, coefficients, choices)
    coefficients = coefficients if needs_coefficients(settings) else None
    resolved, structure = settings.for_training(), coefficients.structure if coefficients else {}
    identity = {"input.graph": graph.manifest.content(), **resolved}
    del identity["model.backend"]  # The back ends agree to rounding.
    if coefficients:
        identity |= {"input.coefficients": coefficients.manifest.content(), **structure}

    with Output(out, ModelManifest, identity, overwrite, lambda old: _continues(old, identity)) as output:
        if output.finished:
            return output.finished
        runner.check([graph.folder, output.work, *([coefficients.folder] if coefficients else [])], trains=True)
        device, workers = runner.device(), settings.cluster.workers
        if not backend_runs_on(settings.model.backend, device):
            raise InputError(f"model.backend {settings.model.backend} does not run on {device}. Use auto.")
        earlier = _adopt_checkpoint(output)
        job = TrainJob(graph, coefficients, settings, output.work, runner.threads())
        ranks = f"{workers} worker(s) of {job.threads} thread(s) on {device}"
        resuming = f", resuming after epoch {len(earlier)}" if earlier else ""
        log(f"train: up to {settings.train.epochs} epochs, {ranks}{resuming}")
        try:
            memory, execution = _run(job, runner, output, len(earlier))
        finally:
            runner.everywhere(runner.cache.trim)

        checkpoint = Checkpoint.load(output.work)
        if checkpoint is None:
            raise RunError(f"The checkpoint in {output.work} is damaged. Check the disk, and run again.")
        files = save_model(output.work, checkpoint, graph, settings, build_task(graph, settings), structure)
        history, metric = checkpoint.history, str(settings.train.metric)
        facts = ModelFacts(
            epochs=len(history.epochs),
            best_epoch=history.best_epoch,
            metric=metric,
            best_valid=history.best.valid[metric],
            has_validation=history.best.valid["loss"] is not None,
            threshold=history.best.threshold,
            stopped_early=len(history.epochs) < (settings.train.epochs or 0),
            workers=workers,
            device=device,
            gpu=execution.hardware.gpu,
            backend=execution.hardware.backend,
            placement=execution.placement,
            step=execution.step,
            preset=choices.preset,
            chosen=sorted(key for key in choices.values if key in resolved),
        )
        before = sum(epoch.train_seconds + epoch.valid_seconds for epoch in earlier)
        notes = _notes(facts, settings, len(earlier), execution)
        return output.commit(files, resolved | structure, facts, notes, memory, before)


def _adopt_checkpoint(output: Output) -> list[Epoch]:
    """Put the furthest sound checkpoint of this run in its work folder, and return its epochs."""
    places = [output.work, *output.earlier, *([output.folder] if output.previous else [])]
    found = [checkpoint for place in places if (checkpoint := Checkpoint.load(place))]
    if not found:
        if output.work.has(CHECKPOINT):
            log("train: the checkpoint is damaged; starting from the first epoch")
        return []
    furthest = max(found, key=lambda checkpoint: len(checkpoint.history.epochs))
    furthest.save(output.work)
    return furthest.history.epochs


def _run(job: TrainJob, runner: Runner, output: Output, done: int) -> tuple[int, Execution]:
    """(rank 0's peak memory, how it ran)"""
    metric, executions = str(job.settings.train.metric), list[Execution]()
    with output.progress(job.settings.train.epochs or 1, done) as progress, closing(Curves(output.folder)) as curves:

        def report(news: News) -> None:
            if not executions:
                for warning in _warnings(news.execution):
                    log(f"train: {warning}")
            executions[:] = [news.execution]
            curves.update(news.epochs)
            detail = ""
            if news.epochs:
                last = news.epochs[-1]
                score = "" if last.valid[metric] is None else f", valid {metric} {last.valid[metric]:.4f}"
                detail = f"epoch {last.number}, loss {last.loss:.3f}{score}"
            progress.reach(len(news.epochs) + news.share, detail)

        memory = runner.train(training_loop, job, report)
        curves.upload()
    return memory, executions[0]


def training_loop(job: TrainJob, device: torch.device, ranks: Ranks, report: Callable[[News], None]) -> None:
    """What every rank runs, from the last checkpoint on."""
    with network_conditions(job.threads):
        trainer = build_trainer(job.graph, job.coefficients, job.settings, device, ranks)
        if saved := Checkpoint.load(job.work):
            trainer.restore({name: torch.tensor(array) for name, array in saved.arrays.items()}, saved.history)
        hardware = hardware_of(device, job.settings.model.backend)
        execution = Execution(hardware, trainer.placement, trainer.steps.name, trainer.why_eager)

        def report_share(share: float) -> None:
            report(News(execution, tuple(trainer.history.epochs), share))

        report_share(0)
        while not trainer.finished:
            try:
                trainer.run_epoch(report_share)
            except DivergedError as error:
                fix = "Lower train.lr, or set data.normalize to standard."
                raise RunError(f"Training diverged: {error}. {fix}") from None
            if ranks.rank == 0:
                tensors, history = trainer.state()
                Checkpoint({name: tensor.numpy() for name, tensor in tensors.items()}, history).save(job.work)
            report_share(0)


def _warnings(execution: Execution) -> list[str]:
    eager = f"Steps run eagerly, which is slower than a CUDA graph, because {execution.why_eager}."
    return execution.hardware.notes + ([eager] if execution.why_eager else [])


def _notes(facts: ModelFacts, settings: Settings, resumed_at: int, execution: Execution) -> list[str]:
    notes = _warnings(execution)
    if not facts.has_validation:
        notes.append("There are no validation nodes, so the last epoch was kept.")
    elif facts.best_valid is None:
        notes.append(f"{facts.metric} is undefined on validation nodes of one class, so their loss chose the epoch.")
    if facts.stopped_early and resumed_at == facts.epochs:
        notes.append("Training had already stopped early. Raise train.patience as well to go on.")
    if settings.model.label_inputs:
        notes.append("Training labels are inputs, so scores on the training nodes are no measure of fit.")
    return notes
