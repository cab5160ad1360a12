"""graph/ and coefficients/ -> model/"""

from contextlib import closing
from dataclasses import replace

import pyarrow as pa

from jat.training.history import Epoch
from jat_pipeline.artifacts.checkpoint import Checkpoint, checkpoint_name
from jat_pipeline.artifacts.coefficients import StoredCoefficients
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.model import TREES, MemberFacts, ModelFacts, ModelManifest, lead_of
from jat_pipeline.artifacts.survey import SURVEY, Survey, needs_survey
from jat_pipeline.cluster.runner import Runner
from jat_pipeline.errors import InputError, RunError
from jat_pipeline.model.hardware import backend_runs_on
from jat_pipeline.model.setup import Setup
from jat_pipeline.runtime.progress import log
from jat_pipeline.settings.choices import Choices
from jat_pipeline.settings.schema import DURATION_KEYS
from jat_pipeline.storage.bundle import Arrays
from jat_pipeline.storage.encoding import table_bytes
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.output import Finished, Output
from jat_pipeline.storage.records import Checksum, fingerprint
from jat_pipeline.training.blending import Blended, blend_members
from jat_pipeline.training.curves import Curves
from jat_pipeline.training.members import MemberResult, fit_members, fitted_trees, trees_effort
from jat_pipeline.training.plan import Plan, continues, continuing
from jat_pipeline.training.refitting import AllLabels, LabelsBeforeTest, refit_networks, refit_trees
from jat_pipeline.training.saving import save_model
from jat_pipeline.training.surveying import survey_task
from jat_pipeline.training.train_loop import TrainJob
from jat_pipeline.training.wording import network_in_words, trees_in_words

# With more training edges than this, only the members with this share of the heaviest one's weight are refitted.
_QUICKLY_REFITTED = 100_000
_WORTH_A_REFIT = 1 / 3


def train(
    graph: StoredGraph,
    coefficients: StoredCoefficients | None,
    out: Folder,
    choices: Choices,
    runner: Runner,
    overwrite: bool = False,
) -> Finished[ModelManifest]:
    if not overwrite:
        choices = continuing(out, graph, coefficients, choices)
    plan = Plan.of(graph, coefficients, choices)
    identity = plan.identity()
    with Output(out, ModelManifest, identity, overwrite, lambda old: continues(old, identity)) as output:
        if output.finished:
            return output.finished
        runner.check([output.work, *(stage.folder for stage in (graph, plan.coefficients) if stage)], trains=True)
        device = runner.device()
        if not backend_runs_on(choices.given.model.backend, device):
            raise InputError(f"model.backend {choices.given.model.backend} does not run on {device}. Use auto.")
        if choices.preset != "best":  # Its members are tasks.
            runner.expect_training()
        try:
            survey, reusable = _survey(plan, runner, output)
            setups = {name: Setup(graph, plan.coefficients, each) for name, each in plan.networks(survey).items()}
            earlier = {name: _adopt_checkpoint(name, reusable, output.work) for name in setups}
            jobs = [TrainJob(setup, output.work, runner.threads(), device, name) for name, setup in setups.items()]
            results = fit_members(jobs, survey, runner, output)
            blended = blend_members(setups, results)
            checkpoints = {job.member: job.checkpoint() for job in jobs}
            trees = fitted_trees(output.work) if TREES in results else {}
            first = jobs[0].setup
            final = checkpoints
            if further := _to_refit(first, blended):
                refitted, trees, blended = _refit(jobs, *further, blended, trees, survey, runner, output)
                final = checkpoints | refitted
                if first.settings.train.refit:
                    first = replace(first, graph=further[0])
        finally:
            runner.release()
            runner.everywhere(runner.cache.trim)

        lead = lead_of(blended.members)
        files = save_model(output.work, first, blended, final, trees) | _save_progress(output, checkpoints, lead)
        if survey:
            files[SURVEY] = survey.save(output.work)
        lineage = fingerprint({key: value for key, value in identity.items() if key not in DURATION_KEYS})
        if output.previous:
            lineage = output.previous.facts.lineage
        facts = _facts(jobs, results, blended, survey, choices, lineage)
        notes = _notes(facts, setups[lead], results[lead], resumed_at=len(earlier.get("", ())))
        settings = first.settings.for_training() | (plan.coefficients.structure if plan.coefficients else {})
        memory = max(result.memory for result in results.values())
        seconds = sum(epoch.train_seconds + epoch.valid_seconds for epochs in earlier.values() for epoch in epochs)
        return output.commit(files, settings, facts, notes, memory, seconds)


def _survey(plan: Plan, runner: Runner, output: Output) -> tuple[Survey | None, list[Folder]]:
    """Puts any survey in the work folder. Returns it, and the folders whose checkpoints go with it."""
    reusable = [output.work, *output.earlier, *([output.folder] if output.previous else [])]
    networks = plan.networks()
    if not any(map(needs_survey, networks.values())):
        return None, reusable
    if survey := next(filter(None, map(Survey.load, reusable)), None):
        survey.save(output.work)
        return survey, reusable
    for member in networks:  # A new survey may choose other inputs than these had.
        output.work.remove(checkpoint_name(member))
    log("train: finding which inputs help")
    setup = Setup(plan.graph, plan.coefficients, plan.settings())
    runner.call(survey_task, TrainJob(setup, output.work, runner.threads_alone(), "cpu"))
    runner.release()
    if (survey := Survey.load(output.work)) is None:
        raise RunError(f"The survey in {output.work} is damaged. Check the disk, and run again.")
    return survey, []


def _adopt_checkpoint(member: str, folders: list[Folder], work: Folder) -> list[Epoch]:
    """Puts the furthest sound checkpoint of these `folders` in `work`, and returns its epochs."""
    found = [checkpoint for folder in folders if (checkpoint := Checkpoint.load(folder, member))]
    if not found:
        if work.has(checkpoint_name(member)):
            log("train: the checkpoint is damaged; starting from the first epoch")
        return []
    furthest = max(found, key=lambda checkpoint: len(checkpoint.history.epochs))
    furthest.save(work, member)
    if member:
        log(f"train: {member} resumes after epoch {len(furthest.history.epochs)}")
    return furthest.history.epochs


def _to_refit(first: Setup, blended: Blended) -> tuple[StoredGraph, set[str]] | None:
    """Returns the graph with the labels of any refit, and the members that it is for."""
    place = first.graph.folder, first.graph.cache, first.graph.manifest
    if first.settings.train.refit:
        far = blended.out_of_reach or blended.blend
        return AllLabels(*place), {lead_of(blended.members), *blended.blend.members, *far.members}
    if first.settings.train.refit_on_validation:
        weights = blended.blend.weights
        is_slow = first.graph.facts.traits.train_nodes > _QUICKLY_REFITTED
        least = _WORTH_A_REFIT * max(weights.values()) if is_slow else 0.0
        return LabelsBeforeTest(*place), {name for name in blended.blend.members if weights[name] >= least}
    return None


def _refit(
    jobs: list[TrainJob],
    graph: StoredGraph,
    members: set[str],
    blended: Blended,
    trees: Arrays,
    survey: Survey | None,
    runner: Runner,
    output: Output,
) -> tuple[dict[str, Checkpoint], Arrays, Blended]:
    """The survey, the threshold and the blend's weights stay as validation chose them."""
    jobs = [replace(job, setup=replace(job.setup, graph=graph)) for job in jobs]
    networks = refit_networks([job for job in jobs if job.member in members], survey, runner, output)
    if TREES in members:
        trees, fitted_on = refit_trees(jobs[0], trees, trees_effort(jobs), runner)
        *others, first_fit = blended.members
        blended = replace(blended, members=[*others, first_fit.model_copy(update={"fitted_on": fitted_on})])
    return networks, trees, blended


def _save_progress(output: Output, checkpoints: dict[str, Checkpoint], lead: str) -> dict[str, Checksum]:
    """Writes the checkpoints, and the history of the heaviest network."""
    epochs = checkpoints[lead].history.epochs
    if lead:  # A lone network's curves were written as it trained.
        with closing(Curves(output.folder)) as curves:
            curves.update(epochs)
            curves.upload()
    history = table_bytes(pa.Table.from_pylist([epoch.row() for epoch in epochs]))
    files = {checkpoint_name(member): each.save(output.work, member) for member, each in checkpoints.items()}
    return files | {"history.parquet": output.work.write("history.parquet", history)}


def _facts(
    jobs: list[TrainJob],
    results: dict[str, MemberResult],
    blended: Blended,
    survey: Survey | None,
    choices: Choices,
    lineage: str,
) -> ModelFacts:
    (lead,) = (job for job in jobs if job.member == lead_of(blended.members))
    settings = lead.setup.settings
    metric = str(settings.train.metric)
    history = lead.checkpoint().history
    execution = results[lead.member].execution
    assert execution is not None
    words = {job.member: network_in_words(replace(job.setup, survey=survey)) for job in jobs}
    words[TREES] = trees_in_words(jobs[0].setup)
    members = [
        MemberFacts(
            name=name or "network", weight=weight, valid=blended.valid_by_member[name][metric], about=words[name]
        )
        for name, weight in blended.blend.weights.items()
    ]
    return ModelFacts(
        epochs=len(history.epochs),
        best_epoch=history.best_epoch,
        metric=metric,
        best_valid=blended.valid[metric],
        valid=blended.valid,
        has_validation=history.best.valid["loss"] is not None,
        threshold=blended.threshold,
        stopped_early=len(history.epochs) < (settings.train.epochs or 0),
        preset=choices.preset,
        chosen=sorted(choices.values.keys() & settings.for_training().keys()),
        lineage=lineage,
        network=words[lead.member],
        gains=survey.findings.gains if survey else None,
        members=None if list(results) == [""] else members,
        refitted_on=lead.setup.graph.facts.labelled_nodes if settings.train.refit else None,
        workers=settings.cluster.workers,
        device=lead.device,
        gpu=execution.hardware.gpu,
        backend=execution.hardware.backend,
        placement=execution.placement,
        step=execution.step,
        precision=execution.precision,
    )


def _notes(facts: ModelFacts, lead: Setup, result: MemberResult, resumed_at: int) -> list[str]:
    notes = list(result.execution.warnings) if result.execution else []
    cases = f"{lead.graph.facts.noun}s"
    if not facts.has_validation:
        notes.append(f"There are no validation {cases}, so the last epoch was kept, and the scores are not calibrated.")
    elif facts.best_valid is None:
        notes.append(f"{facts.metric} is undefined on validation {cases} of one class, so their loss chose the epoch.")
    if facts.refitted_on:
        notes.append(f"The model was then refitted on all {facts.refitted_on:,} labels. The score is from before that.")
    elif lead.settings.train.refit_on_validation:
        notes.append(
            "The model was then refitted on the training and the validation edges, since the latest labels tell most "
            "(train.refit_on_validation). The validation scores are from before that."
        )
    if not facts.refitted_on and facts.stopped_early and resumed_at == facts.epochs:
        notes.append("Training had already stopped early. Raise train.patience as well to go on.")
    if lead.shows_labels or (facts.preset == "best" and not lead.graph.has_moments):
        notes.append("Training labels are inputs, so scores on the training nodes are no measure of fit.")
    return notes
