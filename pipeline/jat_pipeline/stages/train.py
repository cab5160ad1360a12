"""graph/ and coefficients/ -> model/"""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import torch

from jat.training.ranks import Ranks
from jat.training.trainer import DivergedError
from jat_pipeline.artifacts.checkpoint import Checkpoint
from jat_pipeline.artifacts.coefficients import StoredCoefficients
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.model import save_model
from jat_pipeline.cluster.runner import Runner
from jat_pipeline.errors import InputError, RunError
from jat_pipeline.results import ModelResult
from jat_pipeline.runtime.memory import lifetime_peak
from jat_pipeline.runtime.progress import Progress, log
from jat_pipeline.settings.choices import Choices
from jat_pipeline.settings.resolve import needs_coefficients, resolve
from jat_pipeline.settings.schema import Settings
from jat_pipeline.stages.builders import build_task, build_trainer, local_device, network_conditions
from jat_pipeline.stages.curves import Curves
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.manifest import Identity, changes
from jat_pipeline.storage.output import Output
from jat_pipeline.artifacts import checkpoint as checkpoints

DURATION_KEYS = ("train.epochs", "train.patience")
Report = Callable[[dict[str, Any]], None]


@dataclass(frozen=True)
class TrainJob:
    graph: StoredGraph
    coefficients: StoredCoefficients | None
    settings: Settings
    work: Folder
    threads: int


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
    return resolve(choices, graph.traits)


def _continues(old: Identity, new: Identity) -> bool:
    """Whether `new` only lets the same run go on for longer."""
    longer = all((new[key] or math.inf) >= (old.get(key) or math.inf) for key in DURATION_KEYS)
    return longer and set(changes(old, new)) <= set(DURATION_KEYS)


def train(
    graph: StoredGraph,
    coefficients: StoredCoefficients | None,
    out: Folder,
    choices: Choices,
    runner: Runner,
    overwrite: bool = False,
) -> ModelResult:
    settings = settings_for(graph, coefficients, choices)
    coefficients = coefficients if needs_coefficients(settings) else None
    chosen = settings.flat("model", "train") | {"data.normalize": settings.data.normalize}
    identity = {"input.graph": graph.manifest.content()} | chosen
    del identity["model.backend"]  # The back ends agree to rounding.
    if coefficients:
        identity |= {"input.coefficients": coefficients.manifest.content()} | coefficients.structure

    with Output(out, "model", identity, overwrite, lambda old: _continues(old, identity)) as output:
        if output.finished:
            return ModelResult(out.location, True, output.finished)
        runner.check([graph.folder, output.work, *([coefficients.folder] if coefficients else [])], trains=True)
        if settings.model.backend == {"cpu": "triton", "cuda": "numba"}[runner.device()]:
            raise InputError(f"model.backend {settings.model.backend} does not run on {runner.device()}. Use auto.")
        earlier = _adopt_checkpoint(output)
        job = TrainJob(graph, coefficients, settings, output.work, runner.threads())
        ranks = f"{settings.cluster.workers} worker(s) of {job.threads} thread(s) on {runner.device()}"
        log(
            f"train: up to {settings.train.epochs} epochs, {ranks}"
            + f", resuming after epoch {len(earlier)}" * bool(earlier)
        )
        try:
            memory = _run(job, runner, output, len(earlier))
        finally:
            runner.everywhere(runner.cache.trim)

        checkpoint = Checkpoint.load(output.work)
        if checkpoint is None:
            raise RunError(f"The checkpoint in {output.work} is damaged. Check the disk, and run again.")
        structure = coefficients.structure if coefficients else {}
        files = save_model(output.work, checkpoint, graph, settings, build_task(graph, settings), structure)
        files[checkpoints.NAME] = output.work.checksum(checkpoints.NAME) or {}
        facts = _facts(checkpoint, settings) | {"workers": settings.cluster.workers, "device": runner.device()}
        facts["preset"], facts["chosen"] = (choices.preset, sorted(key for key in choices.values if key in chosen))
        before = sum(row["train_seconds"] + row["valid_seconds"] for row in earlier)
        manifest = output.commit(
            files, chosen | structure, facts, _notes(facts, settings, len(earlier)), memory, before
        )
        return ModelResult(out.location, False, manifest)


def _adopt_checkpoint(output: Output) -> list[dict[str, Any]]:
    """Put the furthest sound checkpoint of this run in its work folder, and return its history."""
    places = [output.work, *output.earlier, *([output.folder] if output.previous else [])]
    found = [checkpoint for place in places if (checkpoint := Checkpoint.load(place))]
    if not found:
        if output.work.has(checkpoints.NAME):
            log("train: the checkpoint is damaged; starting from the first epoch")
        return []
    furthest = max(found, key=lambda checkpoint: len(checkpoint.facts["history"]))
    furthest.save(output.work)
    return furthest.facts["history"]


def _run(job: TrainJob, runner: Runner, output: Output, done: int) -> int:
    """Returns rank 0's peak memory, where that is another process."""
    metric, latest = job.settings.train.metric, dict[str, Any]()
    with Progress("train", job.settings.train.epochs or 1, done) as progress, closing(Curves(output.folder)) as curves:

        def report(news: dict[str, Any]) -> None:
            latest.update(news)
            history, detail = latest.get("history", []), ""
            curves.update(history)
            if history:
                score = history[-1][f"valid_{metric}"]
                detail = f"epoch {len(history)}, loss {history[-1]['loss']:.3f}"
                detail += "" if score is None else f", valid {metric} {score:.4f}"
            progress.reach(latest.get("epochs", done), detail)
            output.lease.progress = progress.done / progress.total

        if runner.uses_ray:
            from jat_pipeline.cluster.ray_train import train_on_ray

            train_on_ray(runner, training_loop, job, report)  # type: ignore[arg-type]
        else:
            training_loop(job, local_device(runner.device()), Ranks(), report)
        curves.upload()
    return latest.get("memory", 0) if runner.uses_ray else 0


def training_loop(job: TrainJob, device: torch.device, ranks: Ranks, report: Report) -> None:
    """What every rank runs, from the last checkpoint on."""
    with network_conditions(job.threads):
        trainer = build_trainer(job.graph, job.coefficients, job.settings, device, ranks)
        if checkpoint := Checkpoint.load(job.work):
            trainer.restore({name: torch.tensor(array) for name, array in checkpoint.arrays.items()}, checkpoint.facts)
        steps = 0

        def on_step() -> None:
            nonlocal steps
            steps += 1
            report({"epochs": len(trainer.history) + steps / trainer.batches.num_steps})

        while True:
            report({"epochs": len(trainer.history), "history": list(trainer.history), "memory": lifetime_peak()})
            if trainer.finished:
                return
            steps = 0
            try:
                trainer.run_epoch(on_step)
            except DivergedError as error:
                raise RunError(
                    f"Training diverged: {error}. Lower train.lr, or set data.normalize to standard."
                ) from None
            if ranks.rank == 0:
                tensors, facts = trainer.state()
                Checkpoint({name: tensor.numpy() for name, tensor in tensors.items()}, facts).save(job.work)


def _facts(checkpoint: Checkpoint, settings: Settings) -> dict[str, Any]:
    history, best = checkpoint.facts["history"], checkpoint.facts["best_epoch"]
    return {
        "epochs": len(history),
        "best_epoch": best,
        "metric": settings.train.metric,
        "best_valid": history[best - 1][f"valid_{settings.train.metric}"],
        "has_validation": history[best - 1]["valid_loss"] is not None,
        "threshold": history[best - 1].get("threshold"),
        "stopped_early": len(history) < (settings.train.epochs or 0),
    }


def _notes(facts: dict[str, Any], settings: Settings, resumed_at: int) -> list[str]:
    notes = []
    if not facts["has_validation"]:
        notes.append("There are no validation nodes, so the last epoch was kept.")
    elif facts["best_valid"] is None:
        notes.append(f"{facts['metric']} is undefined on validation nodes of one class, so their loss chose the epoch.")
    if facts["stopped_early"] and resumed_at == facts["epochs"]:
        notes.append("Training had already stopped early. Raise train.patience as well to go on.")
    if settings.model.label_inputs:
        notes.append("Training labels are inputs, so scores on the training nodes are no measure of fit.")
    return notes
