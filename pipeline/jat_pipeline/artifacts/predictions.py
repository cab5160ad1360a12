"""`predictions/`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from jat.tasks.labels import ClassName, Labels
from jat.tasks.task import Decisions
from jat_pipeline.artifacts.artifact import Artifact
from jat_pipeline.artifacts.graph import StoredGraph, label_column, split_column
from jat_pipeline.runtime.arrow import as_column, places_in
from jat_pipeline.storage.manifest import Manifest, facts_were_added
from jat_pipeline.storage.records import Record

METRICS, BASELINES = "_metrics.json", "_baselines.safetensors"


class BaselineFacts(Record):
    """The model and the baselines on the same nodes: those of one split, or a sample of them."""

    split: str
    nodes: int
    metric: str
    scores: dict[str, dict[str, float | None]]  # The model's first.
    fitted_on: dict[str, int]  # Training nodes.
    winners: list[str]  # The baselines that beat the model, the best first.

    @property
    def verdict(self) -> str:
        (_, ours), *others = ((name, row[self.metric] or 0.0) for name, row in self.scores.items())
        name, best = max(others, key=lambda other: other[1])
        if self.winners:
            return f"The model loses to a baseline: {name.lower()}, {self.metric} {best:.4f} against {ours:.4f}."
        if round(best, 4) == round(ours, 4):
            return f"The model does no better than a baseline: {name.lower()}, {self.metric} {best:.4f}."
        return f"The model is ahead of the best baseline, {name.lower()}, by {ours - best:.4f} {self.metric}."


class PredictionFacts(Record):
    nodes: int
    metrics: dict[str, dict[str, int | float | None]]  # By split and then by name; `nodes` counts those scored.
    # These three are None in format 1.
    device: str | None = None
    gpu: str | None = None
    backend: str | None = None
    baselines: BaselineFacts | None = None  # From format 3, on the graph that the model was trained on.


class PredictionsManifest(Manifest):
    STAGE, COMMAND = "predictions", "predict"
    MIGRATIONS = (facts_were_added, facts_were_added)
    facts: PredictionFacts


def part_name(number: int, hidden: bool) -> str:
    """Beside a CSV file the parts are `hidden`, so that the folder shows one thing to open."""
    return f"{'_' if hidden else ''}part-{number:05d}.parquet"


def prediction_table(graph: StoredGraph, nodes: slice, predictions: Labels, outputs: dict[str, np.ndarray]) -> pa.Table:
    """`outputs` follow the split, but for `confidence`."""
    predicted = label_column(predictions)
    known = label_column(graph.labels.of(nodes)) if graph.labels.names else pa.nulls(len(predicted), predicted.type)
    columns = {"id": graph.ids[nodes], "prediction": predicted, "confidence": None, "label": known}
    columns |= {"split": split_column(graph.split[nodes])} | {name: as_column(v) for name, v in outputs.items()}
    return pa.table({name: column for name, column in columns.items() if column is not None})


class StoredPredictions(Artifact[PredictionsManifest]):
    manifest_type = PredictionsManifest

    def _parts(self) -> Iterator[Path]:
        return (self.file(name) for name in self.manifest.files if name.lstrip("_").startswith("part-"))

    def table(self, columns: list[str] | None = None) -> pa.Table:
        """One row for each node, in the graph's order."""
        return pa.concat_tables(pq.read_table(part, columns=columns, partitioning=None) for part in self._parts())

    def decisions(self, nodes: np.ndarray, classes: list[ClassName]) -> Decisions:
        """What was written for these nodes, in class numbers again."""
        wanted = [name for name in pq.read_schema(next(self._parts())).names if name in ("prediction", "score")]
        rows = self.table(wanted).take(nodes)
        cells, names = rows["prediction"].combine_chunks(), pa.array(classes)
        if not pa.types.is_list(cells.type):
            return Decisions(places_in(cells, names), rows["score"].to_numpy() if "score" in wanted else None)
        matrix = np.zeros((len(nodes), len(names)), np.int8)
        matrix[pc.list_parent_indices(cells).to_numpy(), places_in(cells.flatten(), names)] = 1
        return Decisions(matrix)
