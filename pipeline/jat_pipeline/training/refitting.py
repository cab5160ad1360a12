"""Training afresh on more labels, for as long as validation chose."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from jat.tasks.splits import NO_SPLIT, TRAIN, VALID
from jat_pipeline.artifacts.cases import ABSENT, Cases
from jat_pipeline.artifacts.checkpoint import Checkpoint
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.survey import Survey
from jat_pipeline.cluster.runner import Runner
from jat_pipeline.model.hardware import shallow_conditions
from jat_pipeline.model.trees import Trees, fit_trees
from jat_pipeline.runtime.progress import log
from jat_pipeline.storage.bundle import Arrays
from jat_pipeline.storage.output import Output
from jat_pipeline.storage.records import fingerprint
from jat_pipeline.training.members import train_alone
from jat_pipeline.training.train_loop import TrainJob, training_loop


class AllLabels(StoredGraph):
    """The graph with every labelled case in the train split."""

    @cached_property
    def cases(self) -> Cases:
        cases = StoredGraph(self.folder, self.cache, self.manifest).cases
        split = np.where(cases.labels.present, TRAIN, NO_SPLIT).astype(np.int8)
        if cases.periods is None or self.has_moments:
            return replace(cases, split=split, periods=None)
        return replace(cases, split=split, periods=np.where(cases.is_scored, TRAIN, ABSENT).astype(np.int8))


class LabelsBeforeTest(StoredGraph):
    """The graph with its validation cases in the train split. They are the latest, and so the most like the test."""

    @cached_property
    def cases(self) -> Cases:
        cases = StoredGraph(self.folder, self.cache, self.manifest).cases
        assert cases.periods is not None
        split, periods = (np.where(each == VALID, np.int8(TRAIN), each) for each in (cases.split, cases.periods))
        return replace(cases, split=split, periods=periods)


def refit_networks(
    jobs: list[TrainJob], survey: Survey | None, runner: Runner, output: Output
) -> dict[str, Checkpoint]:
    """The `jobs` are on the further labels, and their first fits are in the work folder."""
    if not jobs:
        return {}
    best = [job.checkpoint().history.best for job in jobs]
    count = len(jobs[0].setup.graph.cases.train)
    work = output.work / f"refit-{fingerprint([count, [[epoch.number, epoch.loss] for epoch in best]])}"
    if survey:
        survey.save(work)
    again = []
    for job, epoch in zip(jobs, best, strict=True):
        settings = job.setup.settings.but({"train.epochs": epoch.number, "train.patience": 0})
        again.append(replace(job, setup=replace(job.setup, settings=settings), work=work))
    which = f"all {count:,}" if count == jobs[0].setup.graph.facts.labelled_nodes else f"{count:,}"
    epochs = " and ".join(str(epoch.number) for epoch in best)
    log(f"train: refitting on {which} labels, for {epochs} epochs")
    if jobs[0].member:
        list(runner.map(train_alone, again, again[0].device))
    else:
        with output.progress(best[0].number) as progress:
            runner.train(training_loop, again[0], lambda status: progress.reach(len(status.epochs) + status.share))
    return {job.member: job.checkpoint() for job in again}


def refit_trees(job: TrainJob, first_fit: Arrays, effort: int, runner: Runner) -> tuple[Arrays, int]:
    """Returns the trees, and how many cases they were fitted on."""
    return runner.call(partial(_trees_task, first_fit=first_fit, effort=effort), job)


def _trees_task(job: TrainJob, first_fit: Arrays, effort: int) -> tuple[Arrays, int]:
    with shallow_conditions(job.threads):
        trees, fitted_on, _ = fit_trees(job.setup, effort, like=Trees.from_arrays(first_fit).forest)
    return trees.arrays(), fitted_on
