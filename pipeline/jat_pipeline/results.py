"""What the Python functions return."""

from dataclasses import dataclass, field
from typing import Any, Self

import pyarrow as pa

from jat_pipeline.artifacts.model import StoredModel
from jat_pipeline.artifacts.predictions import StoredParts
from jat_pipeline.artifacts.recommender import RecommenderManifest
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.manifest import Manifest
from jat_pipeline.storage.output import Finished


@dataclass(frozen=True)
class StageResult:
    """A finished folder. It can be passed to a later stage in place of its path."""

    path: str
    skipped: bool  # It was already finished.
    _manifest: Manifest = field(repr=False)

    @classmethod
    def _of(cls, finished: Finished) -> Self:
        return cls(finished.folder.location, finished.skipped, finished.manifest)

    def __fspath__(self) -> str:
        return self.path

    @property
    def facts(self) -> dict[str, Any]:
        """The counts that the manifest records."""
        return self._manifest.facts.to_json()

    @property
    def notes(self) -> list[str]:
        return self._manifest.notes

    @property
    def seconds(self) -> float:
        return self._manifest.seconds

    @property
    def peak_memory_bytes(self) -> int:
        """The peak of the largest single process."""
        return self._manifest.peak_memory_bytes


class ModelResult(StageResult):
    def history(self) -> pa.Table:
        """Returns one row for each epoch or, for links, one for each mix that was tried."""
        if isinstance(self._manifest, RecommenderManifest):
            return pa.Table.from_pylist(self.facts["mixes"])
        return StoredModel(Folder.at(self.path)).history()


@dataclass(frozen=True)
class PredictionsResult(StageResult):
    graph: StageResult | None = None  # How the source was read, if `predict` was given one.

    @property
    def metrics(self) -> dict[str, dict[str, float | None]]:
        """The metrics by split (`train`, `valid`, `test`, `all`, and `new` if labels have arrived), then by name."""
        return self.facts["metrics"]

    def table(self) -> pa.Table:
        """Returns one row for each case or recommended link, or the ranked list if one was asked for."""
        stored = StoredParts(Folder.at(self.path), manifest=self._manifest)
        return stored.table() if (ranked := stored.ranked()) is None else ranked


@dataclass(frozen=True)
class RunResult:
    graph: StageResult
    coefficients: StageResult | None  # None when the attention reads no C.
    model: ModelResult
    predictions: PredictionsResult
    report: str  # Where report.html is.
