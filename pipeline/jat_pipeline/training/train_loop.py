"""Training one network from its last checkpoint on, and following its progress."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import torch

from jat.kernels import cpu_bfloat16
from jat.runtime.allocator import return_free_memory
from jat.training.history import Epoch
from jat.training.ranks import Ranks
from jat.training.trainer import DivergedError
from jat_pipeline.artifacts.checkpoint import Checkpoint
from jat_pipeline.artifacts.survey import Survey
from jat_pipeline.cluster.runner import Runner
from jat_pipeline.errors import RunError
from jat_pipeline.model.hardware import Hardware, hardware_of, network_conditions
from jat_pipeline.model.networks import build_trainer
from jat_pipeline.model.setup import Setup
from jat_pipeline.runtime.progress import log
from jat_pipeline.settings.schema import Settings
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.output import Output
from jat_pipeline.training.curves import Curves


@dataclass(frozen=True)
class TrainJob:
    """The work on one member. Its `setup` travels without the survey, which is large and lies in `work`."""

    setup: Setup
    work: Folder
    threads: int
    device: str
    member: str = ""

    def surveyed_setup(self) -> Setup:
        return replace(self.setup, survey=Survey.load(self.work))

    def checkpoint(self) -> Checkpoint:
        """Returns the checkpoint of the finished training."""
        if (checkpoint := Checkpoint.load(self.work, self.member)) is None:
            raise RunError(f"The checkpoint in {self.work} is damaged. Check the disk, and run again.")
        train = self.setup.settings.train
        if not checkpoint.history.has_ended(train.epochs or 0, train.patience or 0):
            raise RunError(f"A lost worker has put an earlier checkpoint in {self.work}. Run again to resume from it.")
        return checkpoint


@dataclass(frozen=True)
class Execution:
    hardware: Hardware
    placement: str
    step: str
    precision: str
    warnings: list[str]


@dataclass(frozen=True)
class TrainingStatus:
    execution: Execution
    epochs: Sequence[Epoch]  # The finished ones.
    share: float  # Of the next one's steps.


def _precision(settings: Settings, saved: Checkpoint | None, device: torch.device, ranks: Ranks) -> str:
    """Where `train.precision` is open, a new run multiplies in bfloat16 if every worker's processor can."""
    if settings.train.precision:
        return settings.train.precision
    if device.type != "cpu" or settings.model.backend == "reference":
        return "float32"
    if saved:
        return saved.precision
    able = ranks.sum_(torch.tensor(int(cpu_bfloat16.HAS_INSTRUCTIONS)))
    return "bf16" if able == ranks.count else "float32"


def training_loop(
    job: TrainJob, device: torch.device, ranks: Ranks, report: Callable[[TrainingStatus], None]
) -> Execution:
    """Every rank runs this."""
    with network_conditions(job.threads):
        setup = job.surveyed_setup()
        saved = Checkpoint.load(job.work, job.member)
        precision = _precision(setup.settings, saved, device, ranks)
        setup = replace(setup, settings=setup.settings.but({"train.precision": precision}))
        trainer = build_trainer(setup, device, ranks)
        del setup  # Its survey may hold eigenvectors.
        return_free_memory()  # Deriving a large graph's inputs takes more than the steps do.
        if saved:
            trainer.restore({name: torch.tensor(array) for name, array in saved.arrays.items()}, saved.history)
        hardware = hardware_of(device, job.setup.settings.model.backend)
        warnings = list(hardware.notes)
        if trainer.why_eager:
            warnings.append(f"Steps run eagerly, which is slower than a CUDA graph, because {trainer.why_eager}.")
        execution = Execution(hardware, trainer.placement, trainer.steps.name, precision, warnings)

        def report_share(share: float) -> None:
            report(TrainingStatus(execution, tuple(trainer.history.epochs), share))

        report_share(0)
        while not trainer.finished:
            try:
                trainer.run_epoch(report_share)
            except DivergedError as error:
                fix = "Lower train.lr, or set data.normalize to standard."
                raise RunError(f"Training diverged: {error}. {fix}") from None
            if ranks.rank == 0:
                tensors, history = trainer.state()
                arrays = {name: tensor.numpy() for name, tensor in tensors.items()}
                Checkpoint(arrays, history, precision).save(job.work, job.member)
            report_share(0)
        return execution


def train_on_all_ranks(job: TrainJob, runner: Runner, output: Output) -> tuple[Execution, int]:
    """Returns how it ran, and the peak memory of a remote worker."""
    executions: list[Execution] = []
    train = job.setup.settings.train
    saved = Checkpoint.load(job.work)
    done = len(saved.history.epochs) if saved else 0
    ranks = f"{job.setup.settings.cluster.workers} worker(s) of {job.threads} thread(s) on {job.device}"
    log(f"train: up to {train.epochs} epochs, {ranks}{f', resuming after epoch {done}' if done else ''}")
    with output.progress(train.epochs or 1, done) as progress, closing(Curves(output.folder)) as curves:

        def report(status: TrainingStatus) -> None:
            if not executions:
                for warning in status.execution.warnings:
                    log(f"train: {warning}")
            executions[:] = [status.execution]
            curves.update(status.epochs)
            detail = ""
            if status.epochs:
                last = status.epochs[-1]
                detail = f"epoch {last.number}, loss {last.loss:.3f}"
                if (score := last.valid[str(train.metric)]) is not None:
                    detail += f", valid {train.metric} {score:.4f}"
            progress.reach(len(status.epochs) + status.share, detail)

        memory = runner.train(training_loop, job, report)
        curves.upload()
    return executions[0], memory
