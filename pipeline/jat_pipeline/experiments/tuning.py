"""A sweep's trials on Ray Tune, with successive halving."""

import io
import logging
import math
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any

from ray import tune

from jat.tasks.task import merit
from jat.training.trainer import DivergedError, Trainer
from jat_pipeline.cluster.connect import environment
from jat_pipeline.cluster.gpus import local_device
from jat_pipeline.cluster.ray_checks import require_same_code, timed_out
from jat_pipeline.cluster.ray_runner import RayRunner
from jat_pipeline.errors import RunError
from jat_pipeline.experiments.statistics import spread
from jat_pipeline.model.hardware import network_conditions
from jat_pipeline.model.networks import build_trainer
from jat_pipeline.model.setup import Setup
from jat_pipeline.runtime import progress
from jat_pipeline.runtime.code import code_hash
from jat_pipeline.storage.records import Record

COMPLETE = "complete"
STOPPED = "stopped"
DIVERGED = "diverged"
# A trial reports after each eighth of its epochs. The worse half stops at a quarter, and again at a half.
_REPORTS = 8
_GRACE = 2
_SECONDS_TO_START = 60
_QUIET_TUNE = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
}


class Outcome(Record):
    valid: float | None  # The mean over the seeds.
    deviation: float | None
    epochs: int
    state: str


OnEnd = Callable[[int, Outcome], None]


def _trial(config: dict[str, int], trials: dict[int, list[Setup]], device: str, threads: int, code: str) -> None:
    """The seeds advance together, so that it is their mean that is judged."""
    require_same_code(code)
    setups = trials[config["number"]]
    train = setups[0].settings.train
    metric = str(train.metric)
    with network_conditions(threads):
        trainers = [build_trainer(setup, local_device(device)) for setup in setups]
        for report in range(1, _REPORTS + 1):
            outcome = _advance(trainers, (train.epochs or 1) * report / _REPORTS)
            signed = -1e30 if outcome.valid is None else merit({metric: outcome.valid}, metric)
            tune.report(outcome.to_json() | {"merit": signed})
            if outcome.state != STOPPED:
                return


def _advance(trainers: list[Trainer], epochs: float) -> Outcome:
    state = STOPPED
    scores = []
    try:
        for trainer in trainers:
            while not trainer.finished and len(trainer.history.epochs) < epochs:
                trainer.run_epoch()
            scores.append(trainer.history.best.valid[trainer.hyper.metric])
        if all(trainer.finished for trainer in trainers):
            state = COMPLETE
    except DivergedError:
        state = DIVERGED
    done = max(len(trainer.history.epochs) for trainer in trainers)
    defined = [score for score in scores if score is not None and math.isfinite(score)]
    if len(defined) < len(trainers):
        return Outcome(valid=None, deviation=None, epochs=done, state=state)
    over_seeds = spread(defined)
    return Outcome(valid=over_seeds.mean, deviation=over_seeds.deviation, epochs=done, state=state)


class _Recorder(tune.Callback):
    def __init__(self, runner: RayRunner, record: OnEnd) -> None:
        self.runner = runner
        self.record = record
        self.ended: set[int] = set()
        self.last_active = time.monotonic()

    def __getstate__(self) -> dict[str, object]:
        return {}  # Tune pickles its callbacks, for a way of resuming that is not used here.

    def on_trial_complete(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        self.ended.add(number := trial.config["number"])
        self.record(number, Outcome.model_validate(trial.last_result))

    def on_step_end(self, iteration: int, trials: list[Any], **info: Any) -> None:
        if any(trial.status == "RUNNING" for trial in trials):
            self.last_active = time.monotonic()
        elif time.monotonic() - self.last_active > self.runner.settings.wait_timeout + _SECONDS_TO_START:
            raise timed_out(self.runner.settings, "room for a trial")


def run_on_tune(runner: RayRunner, trials: dict[int, list[Setup]], record: OnEnd) -> None:
    """Calls `record` as each trial ends. Tune's own state is pickled, so it is never kept or read back."""
    recorder = _Recorder(runner, record)
    runner.check_gpu()
    device = runner.device()
    threads = runner.threads()
    verbose = progress.verbosity > 1
    trainable = tune.with_parameters(_trial, trials=trials, device=device, threads=threads, code=code_hash())
    logging.getLogger("ray.tune").setLevel(logging.INFO if verbose else logging.CRITICAL)
    with (
        tempfile.TemporaryDirectory(prefix="jat-tune-") as scratch,
        environment(_QUIET_TUNE),
        redirect_stdout(sys.stderr if verbose else io.StringIO()),  # Tune prints even when told to be silent.
    ):
        results = tune.Tuner(
            tune.with_resources(trainable, {"cpu": threads, "gpu": int(device == "cuda")}),
            param_space={"number": tune.grid_search(list(trials))},
            tune_config=tune.TuneConfig(
                scheduler=tune.schedulers.ASHAScheduler(
                    metric="merit", mode="max", max_t=_REPORTS, grace_period=_GRACE, reduction_factor=2
                ),
                max_concurrent_trials=runner.settings.tasks,
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(
                storage_path=scratch,
                verbose=int(verbose),
                callbacks=[recorder],
                failure_config=tune.FailureConfig(max_failures=runner.settings.retries),
            ),
        ).fit()
        if failed := set(trials) - recorder.ended:
            reason = str(results.errors[0])[-1000:] if results.errors else ""
            raise RunError(f"{len(failed)} trial(s) did not finish. Run again to resume. {reason}")
