"""source -> graph/"""

import hashlib
import json
import tempfile
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from jat_pipeline.artifacts.graph import label_column, save_topology, split_column
from jat_pipeline.artifacts.model import StoredModel
from jat_pipeline.features.matrix import column_scaling, sparse_scaling
from jat_pipeline.results import StageResult
from jat_pipeline.runtime.progress import Progress, log
from jat_pipeline.settings.choices import Choices
from jat_pipeline.settings.presets import GraphTraits
from jat_pipeline.settings.schema import PATH_KEYS
from jat_pipeline.sources.locate import locate
from jat_pipeline.sources.source import Reading
from jat_pipeline.stages.preparation import Prepared, add_spectral_features, prepare
from jat_pipeline.storage.encoding import save_array, write_rows
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.output import Output

# What a model passes on for reading a later graph. How a file happens to be saved is worked out afresh.
_CARRIED: tuple[str, ...] = ("source_column", "target_column", "id_column", "label_column", "split_column")
_CARRIED += ("label_separator", "multilabel", "missing_labels", "unknown_nodes")


def preview(source: str, choices: Choices) -> tuple[dict[str, Any], list[str], GraphTraits]:
    """(facts, notes, traits) of what `ingest` would store."""
    with tempfile.TemporaryDirectory(prefix="jat-") as scratch:
        settings = choices.given
        reading = Reading(settings.data)
        read = locate(source, settings.data, Path(scratch)).read(reading)
        prepared = prepare(read, reading, bool(settings.train.inductive), None)
        return _facts(prepared), reading.notes, prepared.traits()


def ingest(
    source: str,
    out: Folder,
    choices: Choices,
    overwrite: bool = False,
    model: StoredModel | None = None,
    check: Callable[[GraphTraits], Any] = lambda traits: None,
) -> StageResult:
    """`check` may refuse the graph before anything slow is done. With a `model`, its transforms are used."""
    carried = model.description["data_settings"] if model else {}
    optional = frozenset(key.removeprefix("data.") for key in carried if key not in choices.values)
    settings = choices.over(carried).given
    inductive = bool(settings.train.inductive) and model is None
    with tempfile.TemporaryDirectory(prefix="jat-") as scratch:
        located = locate(source, settings.data, Path(scratch))
        identity: dict[str, Any] = {f"input.{part}": content for part, content in located.fingerprints.items()}
        identity |= {key: value for key, value in settings.flat("data").items() if key not in PATH_KEYS}
        identity |= {"train.inductive": inductive or None} | ({"input.model": model.fingerprint()} if model else {})

        def only_the_model_changed(old: dict[str, Any]) -> bool:
            return model is not None and old | {"input.model": identity["input.model"]} == identity

        with Output(out, "graph", identity, overwrite, only_the_model_changed) as output:
            if output.finished:
                check(GraphTraits(**output.finished.facts["traits"]))
                return StageResult(out.location, True, output.finished)
            log(f"ingest: reading {source}")
            reading = Reading(settings.data, optional)
            with Progress("ingest", 10) as progress:
                read = located.read(reading)
                progress.reach(5)
                output.lease.progress = 0.5
                prepared = prepare(read, reading, inductive, model)
                del read
                check(prepared.traits())
                progress.reach(7)
                add_spectral_features(prepared, reading, model)
                progress.reach(8)
                with output.work.staging() as directory:
                    names = _write(prepared, reading, directory)
                    files = {name: Folder.at(directory).checksum(name) or {} for name in names}
            facts = _facts(prepared) | {
                "traits": asdict(prepared.traits()),
                "ids_fingerprint": _ids_fingerprint(prepared),
            }
            del prepared
            pa.default_memory_pool().release_unused()
            shown = {"source": source, "train.inductive": inductive} | settings.flat("data")
            return StageResult(out.location, False, output.commit(files, shown, facts, reading.notes))


def _facts(prepared: Prepared) -> dict[str, Any]:
    spectral = prepared.spectral_width or len(prepared.spectral["values"] if prepared.spectral else ())
    return prepared.facts | {
        "features": prepared.features.width + prepared.spectral_width,
        "spectral_features": spectral,
        "multilabel": prepared.labels.values.ndim == 2,
        "positive_label": None if prepared.positive is None else prepared.labels.names[prepared.positive],
    }


def _ids_fingerprint(prepared: Prepared) -> str:
    text = prepared.ids.cast(pa.large_string())
    offsets = np.frombuffer(text.buffers()[1], np.int64)[text.offset :][: len(text) + 1]
    return hashlib.sha256(
        np.diff(offsets).tobytes() + text.buffers()[2][offsets[0] : offsets[-1]].to_pybytes()
    ).hexdigest()[:16]


def _write(prepared: Prepared, reading: Reading, directory: Path) -> list[str]:
    """Returns the files' names."""
    for leftover in directory.glob("[!_]*"):
        leftover.unlink()
    count, features, labels = len(prepared.ids), prepared.features, prepared.labels
    for view, graph in prepared.views.items():
        save_topology(directory, view, graph)
    arrays = {"labels": labels.values, "split": prepared.split, "periods": prepared.periods}
    arrays["spectral"] = prepared.spectral_vectors
    if features.is_sparse():
        matrix = features.as_sparse()
        arrays |= {"features_indptr": matrix.indptr, "features_indices": matrix.indices, "features_values": matrix.data}
        arrays["scaling"] = sparse_scaling(matrix, prepared.seen)
    else:
        with (directory / "features.npy").open("wb") as stream:
            write_rows(stream, (count, features.width), np.float32, features.dense_blocks(count))
        arrays["scaling"] = column_scaling(features.dense_blocks(count), prepared.seen, features.width)
    for name, array in arrays.items():
        if array is not None:
            save_array(directory / f"{name}.npy", array)

    nodes = {
        "index": np.arange(count),
        "id": prepared.ids,
        "label": label_column(labels.names, labels.values),
        "split": split_column(prepared.split),
    }
    with (directory / "nodes.parquet").open("wb") as stream:
        pq.write_table(pa.table(nodes), stream)
    carried = {name: getattr(reading.data, name) for name in _CARRIED} | reading.used_columns
    spectral_width = len(prepared.spectral["values"]) if prepared.spectral else 0
    description = {
        "classes": labels.names,
        "positive": prepared.positive,
        "transforms": features.transforms,
        "spectral": prepared.spectral,
        "norm_width": features.transforms["matrix_width"] or features.width - spectral_width or features.width,
        "carried_settings": {
            f"data.{name}": v for name, v in carried.items() if v is not None and name != "time_column"
        },
    }
    (directory / "graph.json").write_text(json.dumps(description, indent=1))
    return [path.name for path in directory.glob("[!_]*")]
