"""One node's prediction, and the attention that its neighbours got in each layer."""

import numpy as np
import pyarrow as pa
from pydantic import Field

from jat.inference.attention import Neighborhood, neighborhoods
from jat.inference.evaluation import Evaluation
from jat.tasks.labels import ClassName
from jat_pipeline.artifacts.run import StoredRun
from jat_pipeline.errors import InputError, listed
from jat_pipeline.runtime.arrow import TEXT, places_in
from jat_pipeline.stages.builders import build_predictor
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.records import Record

_LIKELIEST = 3


class _Node(Record):
    id: int | str
    label: ClassName | list[ClassName] | None
    prediction: ClassName | list[ClassName]


class Neighbor(_Node):
    """`jat.inference.attention.Neighborhood` says what the scores are."""

    is_self: bool
    c: float | None
    feature_score: float | None
    structural_score: float | None
    attention: float


class Layer(Record):
    name: str
    feature_share: float | None
    neighbors: list[Neighbor]


class Likely(Record):
    name: ClassName = Field(serialization_alias="class")
    probability: float


class Explanation(_Node):
    split: str | None
    degree: int
    likeliest: list[Likely]
    layers: list[Layer]


def explain(root: Folder, node_id: str, top: int = 10) -> Explanation:
    if top < 1:
        raise InputError(f"--top must be at least 1, not {top}.")
    run = StoredRun.open(root)
    ids, names = run.graph.ids, run.model.description.classes
    node = int(places_in(pa.array([node_id], TEXT), ids.cast(TEXT))[0])
    if node < 0:
        raise InputError(f"{root} has no node {node_id!r}. Its ids look like {listed(ids[:3].to_pylist())}.")
    predictor = build_predictor(run.model, run.graph, run.coefficients)
    network, loader = predictor.network, predictor.loader
    table = run.predictions.table(["id", "label", "prediction", "split"])
    probabilities = run.model.task.probabilities(Evaluation(network, loader, np.array([node])).logits())[0]
    likeliest = np.argsort(-probabilities, kind="stable")[:_LIKELIEST]
    return Explanation(
        **table.slice(node, 1).to_pylist()[0],
        degree=int(loader.graph.degrees()[node]),
        likeliest=[Likely(name=names[k], probability=probabilities[k]) for k in likeliest],
        layers=[_layer(found, table, top) for found in neighborhoods(network, loader, node)],
    )


def _layer(found: Neighborhood, table: pa.Table, top: int) -> Layer:
    heaviest, neighbors = np.argsort(-found.attention, kind="stable")[:top], []
    for entry, row in zip(heaviest, table.take(found.nodes[heaviest]).to_pylist(), strict=True):
        for name in ("c", "feature_score", "structural_score", "attention"):
            row[name] = None if (values := getattr(found, name)) is None else values[entry]
        neighbors.append(Neighbor(**row, is_self=bool(entry == 0)))
    return Layer(name=found.title, feature_share=found.feature_share, neighbors=neighbors)
