"""Fitting one network, on all the training ranks."""

from contextlib import closing

from jat_pipeline.artifacts.checkpoint import Checkpoint
from jat_pipeline.cluster.runner import Runner
from jat_pipeline.runtime.progress import log
from jat_pipeline.storage.output import Output
from jat_pipeline.training.curves import Curves
from jat_pipeline.training.train_loop import Execution, News, TrainJob, training_loop


def train_on_all_ranks(job: TrainJob, runner: Runner, output: Output) -> tuple[Execution, int]:
    """(how it ran, the peak memory of a remote worker)"""
    executions: list[Execution] = []
    train, saved = job.settings.train, Checkpoint.load(job.work)
    metric, done = str(train.metric), len(saved.history.epochs) if saved else 0
    ranks = f"{job.settings.cluster.workers} worker(s) of {job.threads} thread(s) on {job.device}"
    log(f"train: up to {train.epochs} epochs, {ranks}{f', resuming after epoch {done}' if done else ''}")
    with output.progress(train.epochs or 1, done) as progress, closing(Curves(output.folder)) as curves:

        def report(news: News) -> None:
            if not executions:
                for warning in news.execution.warnings():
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
    return executions[0], memory
