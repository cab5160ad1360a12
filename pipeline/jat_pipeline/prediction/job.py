"""What every task of the predict stage is given."""

from dataclasses import dataclass

from jat_pipeline.artifacts.scored_graph import ScoredGraph
from jat_pipeline.settings.schema import Settings
from jat_pipeline.storage.folder import Folder


@dataclass(frozen=True)
class PredictJob:
    graph: ScoredGraph
    settings: Settings
    work: Folder
    device: str
    threads: int
