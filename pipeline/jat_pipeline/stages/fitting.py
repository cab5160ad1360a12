"""The two things that `jat train` can fit, one network or a blend, have this in common."""

from dataclasses import dataclass
from typing import Protocol

from jat.training.history import History
from jat_pipeline.artifacts.model import MemberFacts, Trained
from jat_pipeline.artifacts.survey import Survey
from jat_pipeline.cluster.runner import Runner
from jat_pipeline.settings.schema import Settings
from jat_pipeline.stages.train_loop import Execution, TrainJob
from jat_pipeline.storage.output import Output


@dataclass(frozen=True)
class Fitted:
    trained: Trained
    valid: float | None
    memory: int  # The peak of a remote worker.
    members: list[MemberFacts] | None
    # Of the heaviest network:
    settings: Settings
    history: History
    execution: Execution


class Fit(Protocol):
    def __call__(self, jobs: list[TrainJob], survey: Survey | None, runner: Runner, output: Output) -> Fitted:
        """One job for each network. Whatever can be resumed is already in the work folder."""


def in_words(settings: Settings, survey: Survey | None) -> str:
    """A network and its inputs."""
    model = settings.model
    depth = f"{model.blocks} block(s)" if model.blocks else f"{model.hops} hop(s)" if model.hops else None
    parts = {
        "features" if model.feature_weight == 1 else f"features x {model.feature_weight:g}": model.feature_weight,
        "bins": model.bins and survey and len(survey.bin_columns),
        "edge attributes": model.edges,
        "training labels": model.label_inputs,
        "eigenvectors": model.eigenvectors and survey and survey.findings.spectrum,
        "structure" if model.structure == "all" else "structure without C": model.structure in ("all", "without-c"),
    }
    shape = f"{depth or f'{model.layers} layer(s)'} of {model.heads} x {model.hidden}, dropout {model.dropout:g}"
    reads = ", ".join(name for name, used in parts.items() if used) or "nothing"
    return f"{model.network}, {shape}; reads {reads}" + "; NOT the edge attributes" * (model.edges is False)
