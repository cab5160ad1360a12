"""`train.refit`: training afresh on all labels, for as long as validation chose."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from jat.tasks.splits import NO_SPLIT, TRAIN
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.model import TREES, Trained
from jat_pipeline.cluster.runner import Runner
from jat_pipeline.model.boosting import Trees, fit_trees
from jat_pipeline.model.builders import build_task
from jat_pipeline.model.hardware import shallow_conditions
from jat_pipeline.runtime.progress import log
from jat_pipeline.storage.bundle import Arrays
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.output import Output
from jat_pipeline.storage.records import fingerprint
from jat_pipeline.training.blending import trees_effort
from jat_pipeline.training.members import MemberJob, member_task
from jat_pipeline.training.train_loop import TrainJob, training_loop


class AllLabels(StoredGraph):
    """The whole graph, with every labelled node in the train split."""

    @property
    def is_inductive(self) -> bool:
        return False

    @cached_property
    def split(self) -> np.ndarray:
        return np.where(self.labels.present, TRAIN, NO_SPLIT).astype(np.int8)


def refit(graph: AllLabels, jobs: list[TrainJob], trained: Trained, runner: Runner, output: Output) -> Trained:
    """The survey, the threshold, the calibration and a blend's weights stay as validation chose them."""
    best = {name: checkpoint.history.best for name, checkpoint in trained.checkpoints.items()}
    work = output.work / f"refit-{fingerprint([[epoch.number, epoch.loss] for epoch in best.values()])}"
    if trained.survey:
        trained.survey.save(work)
    used = {name for blend in (trained.blend, trained.out_of_reach) if blend for name in blend.members}
    again = []
    for job in (job for job in jobs if job.member == trained.lead or job.member in used):
        train = replace(job.settings.train, epochs=best[job.member].number, patience=0)
        again.append(replace(job, graph=graph, work=work, settings=replace(job.settings, train=train)))
    epochs = " and ".join(str(job.settings.train.epochs) for job in again)
    log(f"train: refitting on all {graph.facts.labelled_nodes:,} labels, for {epochs} epochs")
    if trained.lead:
        list(runner.map(member_task, [MemberJob(job) for job in again], uses_torch=True))
    else:
        with output.progress(best[""].number) as progress:
            runner.train(training_loop, again[0], lambda news: progress.reach(len(news.epochs) + news.share))
    trees = trained.trees
    if TREES in used:
        trees_job = _TreesJob(replace(jobs[0], graph=graph), trees, trees_effort(jobs))
        ((_, trees),) = runner.map(_trees_task, [trees_job], uses_torch=True)
    return replace(trained, refitted={job.member: job.checkpoint() for job in again}, trees=trees)


@dataclass(frozen=True)
class _TreesJob:
    job: TrainJob
    first: Arrays
    effort: int

    @property
    def work(self) -> Folder:
        return self.job.work


def _trees_task(given: _TreesJob) -> Arrays:
    job, like = given.job, Trees.from_arrays(given.first).forest
    with shallow_conditions(job.threads):
        task, with_structure = build_task(job.graph, job.settings), job.settings.model.structure != "none"
        return fit_trees(job.graph, job.coefficients, job.settings, task, given.effort, with_structure, like)[
            0
        ].arrays()
