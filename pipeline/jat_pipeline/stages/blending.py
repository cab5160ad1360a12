"""Fitting several networks and boosted trees, each as a task of its own, and blending them on validation data."""

from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from jat.inference.evaluation import Evaluation
from jat.shallow.table import sample
from jat.shallow.trees import MOST_CLASSES
from jat.tasks.blend import blend_weights
from jat.tasks.task import MANY_CLASSES
from jat.training.ranks import Ranks
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.model import TREES, Member, MemberFacts, Trained
from jat_pipeline.artifacts.survey import Survey
from jat_pipeline.cluster.local import local_device
from jat_pipeline.cluster.runner import Runner
from jat_pipeline.errors import RunError
from jat_pipeline.runtime.memory import PeakMemory
from jat_pipeline.runtime.progress import log
from jat_pipeline.stages.boosting import fit_trees
from jat_pipeline.stages.builders import build_task
from jat_pipeline.stages.curves import Curves
from jat_pipeline.stages.fitting import Fitted, in_words
from jat_pipeline.stages.hardware import network_conditions, shallow_conditions
from jat_pipeline.stages.train_loop import Execution, TrainJob, finished_trainer
from jat_pipeline.storage.bundle import Arrays, bundle_bytes, read_bundle
from jat_pipeline.storage.output import Output

_TREES_FILE = "trees.safetensors"
_MOST_CELLS = 2**25
EFFORT = 2  # Times a baseline's trees and nodes.


@dataclass(frozen=True)
class _Outcome:
    probabilities: np.ndarray  # Of the validation nodes.
    execution: Execution | None
    memory: int


def _judges(graph: StoredGraph) -> np.ndarray:
    """The validation nodes or, with many classes, a sample of them."""
    nodes, classes = graph.labelled("valid"), graph.facts.classes
    return sample(nodes, _MOST_CELLS // classes) if classes > MANY_CLASSES else nodes


def member_task(job: TrainJob) -> _Outcome:
    memory = PeakMemory()
    try:
        conditions, fit = (shallow_conditions, _trees) if job.member == TREES else (network_conditions, _network)
        with conditions(job.threads):
            probabilities, execution = fit(job)
    finally:
        peak = memory.stop()
    return _Outcome(probabilities, execution, peak)


def _network(job: TrainJob) -> tuple[np.ndarray, Execution]:
    trainer = finished_trainer(job, local_device(job.device), Ranks(), lambda news: None)
    trainer.objective.load_state_dict(trainer.best_weights)
    validation, nodes = trainer.validation, _judges(job.graph)
    if len(nodes) < len(trainer.data.valid.nodes):
        validation = Evaluation(trainer.objective.network, validation.loader, nodes, trainer.device)
    return trainer.data.task.probabilities(validation.logits()), Execution.of(trainer, job.settings)


def _trees(job: TrainJob) -> tuple[np.ndarray, None]:
    if saved := read_bundle(job.work, _TREES_FILE):
        return saved[0]["valid"], None
    graph, task = job.graph, build_task(job.graph, job.settings)
    with_structure = job.settings.model.structure != "none"
    trees, _, table = fit_trees(graph, job.coefficients, job.settings, task, EFFORT, with_structure)
    probabilities = trees.probabilities(task, table, graph.labelled("valid"))
    job.work.write(_TREES_FILE, bundle_bytes(trees.arrays() | {"valid": probabilities}, None))
    return probabilities, None


def _saved_trees(job: TrainJob) -> Arrays:
    if (saved := read_bundle(job.work, _TREES_FILE)) is None:
        raise RunError(f"{job.work}/{_TREES_FILE} is damaged. Check the disk, and run again.")
    return {name: array for name, array in saved[0].items() if name != "valid"}


def fit_blend(jobs: list[TrainJob], survey: Survey | None, runner: Runner, output: Output) -> Fitted:
    networks, graph, first = {job.member: job for job in jobs}, jobs[0].graph, jobs[0]
    jobs = jobs + [replace(first, member=TREES)] * (graph.facts.classes <= MOST_CLASSES)
    task, labels = build_task(graph, first.settings), graph.labels.values[_judges(graph)]
    metric, outcomes = str(first.settings.train.metric), dict[str, _Outcome]()

    def judge(probabilities: np.ndarray) -> tuple[float | None, float | None]:
        """(the metric, the threshold)"""
        threshold = task.choose_threshold(probabilities, labels)
        return task.score(probabilities, labels, threshold)[metric], threshold

    log(f"train: {len(jobs)} members, each with {first.threads} thread(s) on {first.device}")
    with output.progress(len(jobs)) as progress:
        for job, outcome in runner.map(member_task, jobs, uses_torch=True):
            outcomes[job.member], score = outcome, judge(outcome.probabilities)[0]
            log(f"train: {job.member} is done" + ("" if score is None else f", valid {metric} {score:.4f}"))
            progress.advance(1)

    names = [job.member for job in jobs]
    weights = dict(zip(names, blend_weights(task, [outcomes[n].probabilities for n in names], labels), strict=True))
    score, threshold = judge(np.sum([weights[name] * outcomes[name].probabilities for name in names], axis=0))
    members, facts = [], []
    about_trees = "boosted; reads features, their means nearby" + ", structure" * (
        first.settings.model.structure != "none"
    )
    about_trees += ", the edges' aggregates" * bool(first.settings.model.edges)
    for name, weight in weights.items():
        settings = networks[name].settings if name in networks else None
        about = in_words(settings, survey) if settings else about_trees
        members.append(Member(name=name, weight=weight, settings=settings.for_training() if settings else None))
        facts.append(MemberFacts(name=name, weight=weight, valid=judge(outcomes[name].probabilities)[0], about=about))
    checkpoints = {name: job.checkpoint() for name, job in networks.items()}
    trained = Trained(checkpoints, threshold, survey, members, _saved_trees(first) if TREES in weights else {})
    lead = max(networks, key=lambda name: weights[name])
    history, execution = checkpoints[lead].history, outcomes[lead].execution
    assert execution is not None
    with closing(Curves(output.folder)) as curves:
        curves.update(history.epochs)
        curves.upload()
    memory = max(outcome.memory for outcome in outcomes.values())
    return Fitted(trained, score, memory, facts, networks[lead].settings, history, execution)
