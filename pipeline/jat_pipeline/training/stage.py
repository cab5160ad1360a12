"""graph/ and coefficients/ -> model/"""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import cast

from jat.training.history import Epoch
from jat_pipeline.artifacts.checkpoint import Checkpoint, checkpoint_name
from jat_pipeline.artifacts.coefficients import StoredCoefficients
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.model import ModelFacts, ModelManifest, save_model
from jat_pipeline.artifacts.survey import Survey, needs_survey
from jat_pipeline.cluster.runner import Runner
from jat_pipeline.errors import InputError, RunError
from jat_pipeline.model.builders import build_task
from jat_pipeline.model.hardware import backend_runs_on
from jat_pipeline.model.input_ranges import training_ranges
from jat_pipeline.model.member_words import network_in_words
from jat_pipeline.runtime.progress import log
from jat_pipeline.settings.choices import Choices
from jat_pipeline.settings.members import member_networks
from jat_pipeline.settings.resolve import deep_instead_of_hops, needs_coefficients, resolve
from jat_pipeline.settings.schema import DURATION_KEYS, KEYS_OF_FORMAT_3, KEYS_OF_FORMAT_6, Settings
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.manifest import Identity, changes
from jat_pipeline.storage.output import Finished, Output, identities_in
from jat_pipeline.training.blending import Fitted, fit_members
from jat_pipeline.training.refitting import AllLabels, refit
from jat_pipeline.training.surveying import SurveyJob, survey_task
from jat_pipeline.training.train_loop import TrainJob


def settings_for(
    graph: StoredGraph, coefficients: StoredCoefficients | None, choices: Choices, as_in_format_2: bool = False
) -> Settings:
    return resolve(_settled(graph, coefficients, choices), graph.facts.traits, as_in_format_2)


def surveyed_members(
    graph: StoredGraph,
    coefficients: StoredCoefficients | None,
    choices: Choices,
    members: dict[str, Settings],
    survey: Survey,
) -> dict[str, Settings]:
    """`members` with the survey's findings, which can also change the network that suits the graph."""
    if survey.findings.only_edges_help:
        members = _members(graph, coefficients, deep_instead_of_hops(choices, graph.facts.traits))
    return {name: survey.settled(settings) for name, settings in members.items()}


def _members(graph: StoredGraph, coefficients: StoredCoefficients | None, choices: Choices) -> dict[str, Settings]:
    if choices.preset == "best":
        return member_networks(_settled(graph, coefficients, choices), graph.facts.traits)
    return {"": settings_for(graph, coefficients, choices)}


def _settled(graph: StoredGraph, coefficients: StoredCoefficients | None, choices: Choices) -> Choices:
    choices = graph.settle(choices)
    if not needs_coefficients(choices.given):
        return choices
    if coefficients is None:
        attention = choices.values.get("model.attention")
        reader, other = f"model.attention {attention}", "model.attention to feature"
        if not attention and resolve(choices, graph.facts.traits).model.blocks:
            reader, other = "The deep network", "model.structure to without-c"
        elif not attention:
            reader = "This network"
        raise InputError(f"{reader} reads C. Run `jat solve` and pass its folder as --coefficients, or set {other}.")
    coefficients.check_matches(graph)
    return coefficients.settle(choices)


def _continues(old: Identity, new: Identity) -> bool:
    """Whether `new` only lets the same run go on: for longer, or to a refit."""

    def limit(identity: Identity, key: str) -> float:
        return cast(int | None, identity.get(key)) or math.inf

    longer = all(limit(new, key) >= limit(old, key) for key in DURATION_KEYS)
    free = {*DURATION_KEYS, "train.refit"} if new.get("train.refit") else set(DURATION_KEYS)
    return longer and set(changes(old, new)) <= free


def _identity(graph: StoredGraph, coefficients: StoredCoefficients | None, settings: Settings) -> Identity:
    identity = {"input.graph": graph.manifest.content(), **settings.for_training()}
    del identity["model.backend"]  # The back ends agree to rounding.
    if settings.model.edges is None:
        del identity["model.edges"]  # Predictions of earlier formats know their model by the rest.
    if not settings.train.refit:
        del identity["train.refit"]  # Likewise.
    if coefficients:
        identity |= {"input.coefficients": coefficients.manifest.content(), **coefficients.structure}
    return identity


def _open_identity(
    graph: StoredGraph, coefficients: StoredCoefficients | None, choices: Choices, settings: Settings
) -> Identity:
    """What the survey may yet change stays auto, so that a run which asks for the planned value is another run."""
    identity, traits = _identity(graph, coefficients, settings), graph.facts.traits
    if not settings.model.edges or traits.feature_kind != "none":
        return identity
    other = settings_for(graph, coefficients, deep_instead_of_hops(choices, traits))
    may_change = set(changes(identity, _identity(graph, coefficients, other))) - set(DURATION_KEYS)
    return identity | dict.fromkeys(may_change)


def _plan(
    graph: StoredGraph, coefficients: StoredCoefficients | None, out: Folder, choices: Choices, overwrite: bool
) -> tuple[dict[str, Settings], Identity]:
    """Each member's settings, and the model's identity. A run from before format 3 keeps the defaults of its day."""
    if choices.preset == "best":
        members = _members(graph, coefficients, choices)
        return members, _open_identity(graph, coefficients, choices, members["default"]) | {"members": list(members)}
    earlier = [old for old in identities_in(out, ModelManifest) if "model.network" not in old]
    if earlier and not set(choices.values) & set(KEYS_OF_FORMAT_3):
        settings = settings_for(graph, coefficients, choices, as_in_format_2=True)
        identity = {k: v for k, v in _identity(graph, coefficients, settings).items() if k not in KEYS_OF_FORMAT_3}
        if not overwrite or any(_continues(old, _without_later_defaults(identity, out, choices)) for old in earlier):
            return {"": settings}, identity
    settings = settings_for(graph, coefficients, choices)
    return {"": settings}, _open_identity(graph, coefficients, choices, settings)


def _without_later_defaults(identity: Identity, out: Folder, choices: Choices) -> Identity:
    """So that a run from before format 6 is still found by its command, unless that names one of the newer settings."""
    if all(set(KEYS_OF_FORMAT_6) <= set(old) for old in identities_in(out, ModelManifest)):
        return identity
    return {key: value for key, value in identity.items() if key not in KEYS_OF_FORMAT_6 or key in choices.values}


def train(
    graph: StoredGraph,
    coefficients: StoredCoefficients | None,
    out: Folder,
    choices: Choices,
    runner: Runner,
    overwrite: bool = False,
) -> Finished[ModelManifest]:
    coefficients = coefficients if needs_coefficients(choices.given) else None
    members, identity = _plan(graph, coefficients, out, choices, overwrite)
    identity = _without_later_defaults(identity, out, choices)
    first, structure = next(iter(members.values())), coefficients.structure if coefficients else {}

    with Output(out, ModelManifest, identity, overwrite, lambda old: _continues(old, identity)) as output:
        if output.finished:
            return output.finished
        runner.check([graph.folder, output.work, *([coefficients.folder] if coefficients else [])], trains=True)
        device, threads, survey = runner.device(), runner.threads(), None
        if not backend_runs_on(first.model.backend, device):
            raise InputError(f"model.backend {first.model.backend} does not run on {device}. Use auto.")
        if choices.preset != "best":  # Its members are tasks.
            runner.expect_training()
        places = [output.work, *output.earlier, *([output.folder] if output.previous else [])]
        try:
            if any(map(needs_survey, members.values())):
                survey = next(filter(None, map(Survey.load, places)), None)
                if survey is None:
                    places = []  # A new survey may choose other inputs than earlier checkpoints had.
                    job = SurveyJob(graph, coefficients, first, output.work, runner.threads_alone())
                    survey = _survey(job, members, runner)
                survey.save(output.work)
                members = surveyed_members(graph, coefficients, choices, members, survey)
            earlier = {name: _adopt_checkpoint(name, places, output.work) for name in members}
            jobs = [TrainJob(graph, coefficients, s, output.work, threads, device, name) for name, s in members.items()]
            fitted = fit_members(jobs, survey, runner, output)
            if first.train.refit:
                graph = AllLabels(graph.folder, graph.cache, graph.manifest)
                fitted = replace(fitted, trained=refit(graph, jobs, fitted.trained, runner, output))
        finally:
            runner.release()
            runner.everywhere(runner.cache.trim)

        first = jobs[0].settings
        ranges = training_ranges(graph, bool(first.model.edges)) if graph.target.scale else None
        files = save_model(output.work, fitted.trained, graph, first, build_task(graph, first), structure, ranges)
        facts = _facts(fitted, choices, device, graph.facts.labelled_nodes)
        before = sum(epoch.train_seconds + epoch.valid_seconds for epochs in earlier.values() for epoch in epochs)
        notes = _notes(facts, fitted, resumed_at=len(earlier.get("", ())))
        return output.commit(files, first.for_training() | structure, facts, notes, fitted.memory, before)


def _survey(job: SurveyJob, members: Iterable[str], runner: Runner) -> Survey:
    for member in members:
        job.work.remove(checkpoint_name(member))
    log("train: finding which inputs help")
    list(runner.map(survey_task, [job], uses_torch=True))
    runner.release()
    if (survey := Survey.load(job.work)) is None:
        raise RunError(f"The survey in {job.work} is damaged. Check the disk, and run again.")
    return survey


def _adopt_checkpoint(member: str, places: list[Folder], work: Folder) -> list[Epoch]:
    """Put the furthest sound checkpoint of these `places` in `work`, and return its epochs."""
    found = [checkpoint for place in places if (checkpoint := Checkpoint.load(place, member))]
    if not found:
        if work.has(checkpoint_name(member)):
            log("train: the checkpoint is damaged; starting from the first epoch")
        return []
    furthest = max(found, key=lambda checkpoint: len(checkpoint.history.epochs))
    furthest.save(work, member)
    if member:
        log(f"train: {member} resumes after epoch {len(furthest.history.epochs)}")
    return furthest.history.epochs


def _facts(fitted: Fitted, choices: Choices, device: str, labels: int) -> ModelFacts:
    history, settings, execution, survey = fitted.history, fitted.settings, fitted.execution, fitted.trained.survey
    return ModelFacts(
        epochs=len(history.epochs),
        best_epoch=history.best_epoch,
        metric=str(settings.train.metric),
        best_valid=fitted.valid[str(settings.train.metric)],
        has_validation=history.best.valid["loss"] is not None,
        threshold=fitted.trained.threshold,
        stopped_early=len(history.epochs) < (settings.train.epochs or 0),
        workers=settings.cluster.workers,
        device=device,
        gpu=execution.hardware.gpu,
        backend=execution.hardware.backend,
        placement=execution.placement,
        step=execution.step,
        preset=choices.preset,
        chosen=sorted(key for key in choices.values if key in settings.for_training()),
        network=network_in_words(settings, survey),
        gains=survey.findings.gains if survey else None,
        members=fitted.members,
        refitted_on=labels if fitted.trained.refitted else None,
        valid=fitted.valid,
    )


def _notes(facts: ModelFacts, fitted: Fitted, resumed_at: int) -> list[str]:
    notes = fitted.execution.warnings()
    if not facts.has_validation:
        notes.append("There are no validation nodes, so the last epoch was kept, and the scores are not calibrated.")
    elif facts.best_valid is None:
        notes.append(f"{facts.metric} is undefined on validation nodes of one class, so their loss chose the epoch.")
    if facts.stopped_early and resumed_at == facts.epochs and not facts.refitted_on:
        notes.append("Training had already stopped early. Raise train.patience as well to go on.")
    if facts.refitted_on:
        notes.append(f"The model was then refitted on all {facts.refitted_on:,} labels. The score is from before that.")
    if fitted.settings.model.label_inputs or fitted.trained.lead:
        notes.append("Training labels are inputs, so scores on the training nodes are no measure of fit.")
    return notes
