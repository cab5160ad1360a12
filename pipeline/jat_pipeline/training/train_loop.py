"""Training one network from its last checkpoint on, and the news that it sends."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from jat.training.history import Epoch
from jat.training.ranks import Ranks
from jat.training.trainer import DivergedError, Trainer
from jat_pipeline.artifacts.checkpoint import Checkpoint
from jat_pipeline.artifacts.coefficients import StoredCoefficients
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.survey import Survey
from jat_pipeline.errors import RunError
from jat_pipeline.model.builders import build_trainer
from jat_pipeline.model.hardware import Hardware, hardware_of, network_conditions
from jat_pipeline.settings.schema import Settings
from jat_pipeline.storage.folder import Folder


@dataclass(frozen=True)
class TrainJob:
    """Any survey is in `work`, and has settled the `settings`."""

    graph: StoredGraph
    coefficients: StoredCoefficients | None
    settings: Settings
    work: Folder
    threads: int
    device: str
    member: str = ""

    def checkpoint(self) -> Checkpoint:
        """Once it has run."""
        if (checkpoint := Checkpoint.load(self.work, self.member)) is None:
            raise RunError(f"The checkpoint in {self.work} is damaged. Check the disk, and run again.")
        return checkpoint


@dataclass(frozen=True)
class Execution:
    hardware: Hardware
    placement: str
    step: str
    why_eager: str | None

    @classmethod
    def of(cls, trainer: Trainer, settings: Settings) -> "Execution":
        hardware = hardware_of(trainer.device, settings.model.backend)
        return cls(hardware, trainer.placement, trainer.steps.name, trainer.why_eager)

    def warnings(self) -> list[str]:
        eager = f"Steps run eagerly, which is slower than a CUDA graph, because {self.why_eager}."
        return self.hardware.notes + ([eager] if self.why_eager else [])


@dataclass(frozen=True)
class News:
    execution: Execution
    epochs: Sequence[Epoch]  # The finished ones.
    share: float  # Of the next one's steps.


def training_loop(job: TrainJob, device: torch.device, ranks: Ranks, report: Callable[[News], None]) -> None:
    """What every rank runs."""
    with network_conditions(job.threads):
        finished_trainer(job, device, ranks, report)


def finished_trainer(job: TrainJob, device: torch.device, ranks: Ranks, report: Callable[[News], None]) -> Trainer:
    trainer = build_trainer(job.graph, job.coefficients, job.settings, Survey.load(job.work), device, ranks)
    if saved := Checkpoint.load(job.work, job.member):
        trainer.restore({name: torch.tensor(array) for name, array in saved.arrays.items()}, saved.history)
    execution = Execution.of(trainer, job.settings)

    def report_share(share: float) -> None:
        report(News(execution, tuple(trainer.history.epochs), share))

    report_share(0)
    while not trainer.finished:
        try:
            trainer.run_epoch(report_share)
        except DivergedError as error:
            raise RunError(f"Training diverged: {error}. Lower train.lr, or set data.normalize to standard.") from None
        if ranks.rank == 0:
            tensors, history = trainer.state()
            Checkpoint({name: tensor.numpy() for name, tensor in tensors.items()}, history).save(job.work, job.member)
        report_share(0)
    return trainer
