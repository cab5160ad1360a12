"""Fitting a model's members, and then blending and calibrating them on validation data."""

from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from jat.shallow.trees import MOST_CLASSES
from jat.tasks.blend import Blend
from jat.tasks.task import Metrics
from jat.training.history import History
from jat_pipeline.artifacts.model import TREES, Member, MemberFacts, Trained
from jat_pipeline.artifacts.survey import Survey
from jat_pipeline.cluster.runner import Runner
from jat_pipeline.model.builders import build_task
from jat_pipeline.model.member_words import network_in_words, trees_in_words
from jat_pipeline.runtime.progress import log
from jat_pipeline.settings.schema import Settings
from jat_pipeline.storage.output import Output
from jat_pipeline.training.curves import Curves
from jat_pipeline.training.members import MemberJob, Outcome, judges, member_task, saved_forest
from jat_pipeline.training.single import train_on_all_ranks
from jat_pipeline.training.train_loop import Execution, TrainJob


@dataclass(frozen=True)
class Fitted:
    trained: Trained
    valid: Metrics  # Of the whole model.
    memory: int  # The peak of a remote worker.
    members: list[MemberFacts] | None
    # Of the heaviest network:
    settings: Settings
    history: History
    execution: Execution


def trees_effort(networks: list[TrainJob]) -> int:
    """The preset best, whose networks have names, gives its trees twice the trees and nodes."""
    return 2 if networks[0].member else 1


def fit_members(networks: list[TrainJob], survey: Survey | None, runner: Runner, output: Output) -> Fitted:
    """Whatever can be resumed is already in the work folder.

    A lone network, whose name is empty, trains on all the ranks. Named ones train as a task each.
    """
    first = networks[0]
    hides = _rests_on_known_nodes(networks, survey)
    jobs = [MemberJob(job, hides) for job in networks]
    if first.settings.model.trees and first.graph.facts.classes <= MOST_CLASSES:
        jobs.append(MemberJob(replace(first, member=TREES), hides, trees_effort(networks)))
    if first.member:
        log(f"train: {len(jobs)} members, each with {first.threads} thread(s) on {first.device}")
        fitted = _blended(networks, _outcomes(jobs, runner, output), survey)
        with closing(Curves(output.folder)) as curves:
            curves.update(fitted.history.epochs)
            curves.upload()
        return fitted
    execution, memory = train_on_all_ranks(first, runner, output)
    if len(jobs) == 1 and not (first.settings.train.calibrate or first.graph.target.scale):
        checkpoint = first.checkpoint()
        trained = Trained({"": checkpoint}, checkpoint.history.best.threshold, survey)
        return Fitted(
            trained, checkpoint.history.best.valid, memory, None, first.settings, checkpoint.history, execution
        )
    log("train: scoring the validation nodes" + " and fitting boosted trees" * (len(jobs) > 1))
    fitted = _blended(networks, _outcomes(jobs, runner, output), survey)
    return replace(fitted, execution=execution, memory=max(memory, fitted.memory))


def _rests_on_known_nodes(networks: list[TrainJob], survey: Survey | None) -> bool:
    """Whether the model reads labels or eigenvectors, and validation can tell what it is worth without them."""
    graph, models = networks[0].graph, [job.settings.model for job in networks]
    are_stored = graph.facts.spectral_features > 0 and any(model.feature_weight != 0 for model in models)
    are_surveyed = survey is not None and survey.findings.spectrum is not None
    reads_labels = any(model.label_inputs for model in models)
    can_tell = bool(networks[0].settings.train.calibrate) and len(judges(graph)) > 0
    return (are_stored or are_surveyed or reads_labels) and can_tell


def _outcomes(jobs: list[MemberJob], runner: Runner, output: Output) -> dict[str, Outcome]:
    """By member, in the jobs' order."""
    found = {}
    with output.progress(len(jobs)) as progress:
        for given, outcome in runner.map(member_task, jobs, uses_torch=True):
            found[given.job.member] = outcome
            if jobs[0].job.member:
                log(f"train: {given.job.member} is done")
            progress.advance(1)
    return {given.job.member: found[given.job.member] for given in jobs}


def _blended(networks: list[TrainJob], outcomes: dict[str, Outcome], survey: Survey | None) -> Fitted:
    graph, settings = networks[0].graph, networks[0].settings
    task, labels = build_task(graph, settings), graph.labels.values[judges(graph)]
    calibrates, metric = bool(settings.train.calibrate), str(settings.train.metric)

    def judged(probabilities: np.ndarray) -> tuple[Metrics, float | None]:
        threshold = task.choose_threshold(probabilities, labels)
        scores = task.score(probabilities, labels, threshold)
        return scores | task.metrics(labels, task.decide_against(probabilities, threshold, labels)), threshold

    outputs = {name: outcome.outputs for name, outcome in outcomes.items()}
    blend, out_of_reach = Blend.fit(task, outputs, labels, calibrates), None
    if hidden := {name: each.out_of_reach for name, each in outcomes.items() if each.out_of_reach is not None}:
        out_of_reach = Blend.fit(task, hidden, labels, calibrates)

    by_name, members, facts = {job.member: job for job in networks}, [], []
    for name, weight in blend.weights.items():
        scores, threshold = judged(blend.alone(task, name, outputs[name]))
        own = by_name[name].settings if name in by_name else None
        members.append(
            Member(
                name=name,
                weight=weight,
                settings=own.for_training() if own else None,
                threshold=threshold,
                fitted_on=outcomes[name].fitted_on,
            )
        )
        about = network_in_words(own, survey) if own else trees_in_words(settings)
        facts.append(MemberFacts(name=name or "network", weight=weight, valid=scores[metric], about=about))

    valid, threshold = judged(blend.apply(task, outputs))
    is_plain = list(outcomes) == [""]
    trained = Trained(
        checkpoints={name: job.checkpoint() for name, job in by_name.items()},
        threshold=threshold,
        survey=survey,
        members=None if is_plain else members,
        trees=saved_forest(networks[0].work) if TREES in outcomes else {},
        blend=blend,
        out_of_reach=out_of_reach,
    )
    lead, memory = trained.lead, max(outcome.memory for outcome in outcomes.values())
    history, execution = trained.checkpoints[lead].history, outcomes[lead].execution
    assert execution is not None
    return Fitted(trained, valid, memory, None if is_plain else facts, by_name[lead].settings, history, execution)
