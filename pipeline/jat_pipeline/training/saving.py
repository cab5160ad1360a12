"""Writing a trained model's files."""

import numpy as np
import pyarrow as pa
from safetensors.numpy import save

from jat.tasks.labels import Labels
from jat.tasks.splits import TRAIN
from jat_pipeline.artifacts.checkpoint import Checkpoint
from jat_pipeline.artifacts.graph import StoredGraph, label_column, split_column
from jat_pipeline.artifacts.kinds import kind_columns
from jat_pipeline.artifacts.landmarks import landmarks_of
from jat_pipeline.artifacts.model import PAST_CASES, TREES, WEIGHTS, ModelDescription, label_digests, lead_of
from jat_pipeline.artifacts.profile import LANDMARKS, PROFILE
from jat_pipeline.model.input_ranges import training_ranges
from jat_pipeline.model.setup import Setup
from jat_pipeline.runtime.arrow import as_column
from jat_pipeline.storage.bundle import Arrays
from jat_pipeline.storage.encoding import table_bytes
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.records import Checksum, json_bytes
from jat_pipeline.training.blending import Blended

_FIXED_BY_FITTING = ("data.directed", "data.edge_columns", "data.text_columns")


def save_model(
    work: Folder, setup: Setup, blended: Blended, networks: dict[str, Checkpoint], trees: Arrays
) -> dict[str, Checksum]:
    """Writes all that predictions depend on, from each network's best epoch. `setup` is the first network's."""
    graph = setup.graph
    lead = lead_of(blended.members)
    weights = {f"{TREES}/{name}": array for name, array in trees.items()}
    for member, checkpoint in networks.items():
        prefix = f"{member}/" if member else ""
        weights |= {prefix + name: array for name, array in checkpoint.best("network").items()}
    weights["input.shift"], weights["input.scale"] = map(np.array, setup.feature_scaling())
    learned = networks[lead].best("structure")

    latest = graph.latest.rows
    nodes = {"id": graph.ids} | kind_columns(graph.facts.kinds)
    if not graph.has_moments:
        nodes |= _label_columns(graph, latest)
    nodes |= {name: as_column(weights.pop(name)) for name in sorted(weights) if name.endswith("node_gate")}
    if (setup.shows_labels or lead) and not graph.has_moments:
        known = np.array(setup.task.as_inputs(graph.labels.of(latest)).values)
        known[graph.split[latest] != TRAIN] = -1
        nodes["train_label"] = label_column(Labels(list(range(setup.task.input_width)), known))
    if graph.description.spectral:
        nodes["spectral"] = as_column(graph.array("spectral"))
    if "factors" in learned:
        nodes["factors"] = as_column(learned["factors"])
        nodes["has_factors"] = as_column(graph.cases.seen[: graph.facts.nodes])

    files = {
        WEIGHTS: save(weights),
        "model.json": json_bytes(_description(setup, blended)),
        "nodes.parquet": table_bytes(pa.table(nodes)),
        LANDMARKS: json_bytes(landmarks_of(graph)),
        PROFILE: json_bytes(graph.profile),
    }
    if graph.cases.moments is not None:
        rows = graph.cases.scored_rows
        cases = {"node": graph.cases.node_of(rows), "moment": graph.cases.moments[rows]}
        cases |= graph.cases.edge_columns(rows) | _label_columns(graph, rows)
        files[PAST_CASES] = table_bytes(pa.table(cases | {"label": as_column(graph.labels.values[rows])}))
    if "values" in learned:
        edges = graph.topology(graph.facts.snapshots[0])
        pairs = {"source": graph.keys.take(edges.indices), "target": graph.keys.take(edges.rows())}
        files["structure.parquet"] = table_bytes(pa.table(pairs | {"value": learned["values"]}))
    return {name: work.write(name, data) for name, data in files.items()}


def _label_columns(graph: StoredGraph, rows: slice | np.ndarray) -> dict[str, pa.Array]:
    labels = graph.labels.of(rows)
    return {
        "split": split_column(graph.split[rows]),
        "labelled": pa.array(labels.present),
        "label_digest": pa.array(label_digests(labels, graph.facts.classes)),
    }


def _description(setup: Setup, blended: Blended) -> ModelDescription:
    graph = setup.graph
    fitted_with = {key: graph.manifest.settings.get(key) for key in _FIXED_BY_FITTING}
    return ModelDescription(
        **dict(graph.description),
        multilabel=graph.facts.multilabel,
        positive_is_unclear=graph.facts.traits.positive_is_unclear,
        labelled_kinds=graph.labelled_kinds(),
        features=graph.facts.features,
        data_settings=graph.description.carried_settings,
        fitted_with=fitted_with | {"data.task": graph.facts.task},
        settings=setup.settings.for_training(),
        structure=setup.coefficients.structure if setup.coefficients else {},
        class_weights=setup.task.class_weights,
        threshold=blended.threshold,
        members=blended.members,
        blend=blended.blend,
        out_of_reach=blended.out_of_reach,
        input_ranges=training_ranges(setup) if graph.target.scale else None,
    )
