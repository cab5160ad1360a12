"""From a source as read to a graph as it will be stored: split, views, features. Nothing is written here."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from jat.graph import spectral
from jat.graph.csr import Graph
from jat_pipeline.artifacts.graph import INDUCTIVE_VIEWS, WHOLE
from jat_pipeline.artifacts.model import StoredModel
from jat_pipeline.errors import InputError, listed, nearest
from jat_pipeline.features.matrix import Features, apply_features, fit_features
from jat_pipeline.runtime.limits import check_memory
from jat_pipeline.runtime.progress import log
from jat_pipeline.settings.presets import GraphTraits
from jat_pipeline.sources import splits
from jat_pipeline.sources.source import NO_SPLIT, SPLITS, Labels, Reading, Source
from jat_pipeline.tables.cells import places_in

_POSITIVE_WORDS = ("1", "true", "yes", "y", "t", "positive", "pos")
_SPECTRAL_WIDTH = 128


@dataclass
class Prepared:
    ids: pa.Array
    views: dict[str, Graph]
    labels: Labels
    split: np.ndarray
    periods: np.ndarray | None  # Set when training is inductive.
    features: Features
    spectral_width: int  # Eigenvectors still to be added.
    positive: int | None
    facts: dict[str, Any]
    spectral_vectors: np.ndarray | None = None
    spectral: dict[str, Any] | None = None

    @property
    def seen(self) -> np.ndarray:
        return np.ones(len(self.ids), bool) if self.periods is None else self.periods == 0

    def traits(self) -> GraphTraits:
        """Of the graph that training sees."""
        train = self.labels.values[self.labels.present & (self.split == 0)]
        single = self.labels.values.ndim == 1
        counts = np.bincount(train, minlength=len(self.labels.names)) if single else train.sum(0)
        return GraphTraits(
            nodes=int(self.seen.sum()),
            edges=self.views.get("train", self.views[WHOLE]).num_edges,
            features=self.features.width + self.spectral_width,
            classes=len(self.labels.names),
            train_nodes=len(train),
            train_classes=int(np.count_nonzero(counts)),
            feature_kind=self.features.kind(),
            multilabel=not single,
            rarest_share=float(counts.min() / len(train)) if len(train) else 0.0,
        )


def prepare(source: Source, reading: Reading, inductive: bool, model: StoredModel | None) -> Prepared:
    """With a `model`, its saved transforms are applied and none are fitted."""
    count, data = len(source.ids), reading.data
    if not count:
        raise InputError("The source has no nodes. Check that it is the right file.")
    labels = source.labels or Labels([], np.full(count, -1, np.int32))
    split, origin = _split(source, labels, reading, model)
    periods = None
    if inductive:
        periods = np.maximum(split, 0) if source.periods is None else source.periods
    seen = np.ones(count, bool) if periods is None else periods == 0
    if model is None:
        features = fit_features(source, data, seen, np.flatnonzero(labels.present & (split == 0)))
    else:
        features = apply_features(source, model.description["transforms"], data)

    whole, dropped = Graph.from_edges(source.first, source.second, count)
    views = {WHOLE: whole}
    for period, view in enumerate(INDUCTIVE_VIEWS if periods is not None else ()):
        assert periods is not None
        kept = np.maximum(periods[source.first], periods[source.second]) <= period
        kept &= True if source.edge_periods is None else source.edge_periods <= period
        views[view] = Graph.from_edges(source.first[kept], source.second[kept], count)[0]

    degrees = whole.degrees()
    facts = {
        "nodes": count,
        "edges": whole.num_edges,
        "self_loops_dropped": dropped.self_loops,
        "duplicates_dropped": dropped.duplicates,
        "isolated_nodes": int(np.count_nonzero(degrees == 0)),
        "largest_degree": int(degrees.max()),
        "classes": len(labels.names),
        "labelled_nodes": int(labels.present.sum()),
        "split": {name: int(np.count_nonzero(labels.present & (split == n))) for n, name in enumerate(SPLITS)},
        "protocol": f"{'inductive' if inductive else 'transductive'}, {origin}",
        "columns": features.treatments,
    }
    wanted = (
        data.spectral
        if data.spectral is not None
        else 0
        if features.width
        else min(_SPECTRAL_WIDTH, max(2, count // 20))
    )
    positive = None if model else _positive(labels, split, data.positive_label)
    prepared = Prepared(source.ids, views, labels, split, periods, features, 0 if model else wanted, positive, facts)
    _note_class_gaps(prepared, reading)
    return prepared


def _split(source: Source, labels: Labels, reading: Reading, model: StoredModel | None) -> tuple[np.ndarray, str]:
    data = reading.data
    if source.periods is not None:
        for number, name in enumerate(SPLITS[:2]):
            if labels.present.any() and not (labels.present & (source.periods == number)).any():
                raise InputError(
                    f"No labelled node falls in the {name} period. Move data.valid_from or data.test_from."
                )
        return (source.periods.copy(), f"split by time (valid from {data.valid_from}, test from {data.test_from})")
    if model is not None and source.split is None:
        # A fresh random split would call nodes "test" that the model was trained on.
        saved = places_in(model.nodes["split"].combine_chunks(), pa.array(SPLITS))
        places = model.places_of(source.ids)
        return np.where(places >= 0, saved[places], NO_SPLIT).astype(np.int8), "the model's split, by id"
    if source.split is None or data.train_per_class:
        if not labels.present.any():
            return np.full(len(source.ids), NO_SPLIT, np.int8), "no labels"
        kind = f"{data.train_per_class} a class" if data.train_per_class else "60/20/20"
        made = splits.make_split(labels, source.ids, data.split_seed, data.train_per_class)
        return made, f"stratified random split ({kind}, seed {data.split_seed})"
    split = source.split.copy()
    lacks_validation = model is None and not (labels.present & (split == 1)).any()
    if lacks_validation and (moved := splits.carve_validation(split, labels, source.ids, data.split_seed)):
        reading.note(f"The split has no validation nodes, so {moved:,} training nodes serve as those.")
    return split, "the source's split"


def _positive(labels: Labels, split: np.ndarray, chosen: str | None) -> int | None:
    if len(labels.names) != 2 or labels.values.ndim != 1:
        if chosen is not None and labels.names:
            raise InputError(f"data.positive_label is for two classes, and there are {len(labels.names)}. Remove it.")
        return None
    texts = [str(name) for name in labels.names]
    if chosen is not None:
        for spellings in (texts, [text.lower() for text in texts]):
            for wanted in (chosen, chosen.lower(), chosen.removesuffix(".0")):
                if wanted in spellings:
                    return spellings.index(wanted)
        raise InputError(f"data.positive_label {chosen!r} is not one of {listed(texts)}.{nearest(chosen, texts)}")
    named = [place for place, text in enumerate(texts) if text.lower() in _POSITIVE_WORDS]
    if named and texts != ["1", "2"]:
        return named[0]
    counts = np.bincount(labels.values[labels.present & (split == 0)], minlength=2)
    return int(counts[1] <= counts[0])


def _note_class_gaps(prepared: Prepared, reading: Reading) -> None:
    labels = prepared.labels
    train = labels.values[labels.present & (prepared.split == 0)]
    counts = train.sum(0) if train.ndim == 2 else np.bincount(train, minlength=len(labels.names))
    if len(train) and (absent := [name for name, n in zip(labels.names, counts, strict=True) if not n]):
        reading.note(f"No training node has the class {listed(absent)}, so it cannot be learned.")


def add_spectral_features(prepared: Prepared, reading: Reading, model: StoredModel | None) -> None:
    whole, features = prepared.views[WHOLE], prepared.features
    if model is not None and (saved := model.description["spectral"]):
        places = model.places_of(prepared.ids)
        vectors = _extended(whole, saved, model.per_node("spectral", places), places >= 0, reading)
    elif prepared.spectral_width:
        check_memory(16 * len(prepared.ids) * prepared.spectral_width, "The spectral features (see data.spectral)")
        log(f"ingest: computing {prepared.spectral_width} Laplacian eigenvectors")
        values, vectors, tau = spectral.eigenvectors(prepared.views.get("train", whole), prepared.spectral_width)
        # Beside other features, a row of unit length; alone, unit variance.
        saved = {
            "values": values.tolist(),
            "regularizer": tau,
            "scale": max(len(values), 1) ** -0.5 if features.width else 1.0,
        }
        if prepared.periods is not None:
            vectors = spectral.extend(prepared.views["valid"], values, vectors, prepared.periods == 0, tau)
            vectors = spectral.extend(whole, values, vectors, prepared.periods <= 1, tau)
    else:
        vectors, saved = np.empty((0, 0)), None
    prepared.spectral_width = 0
    if saved and vectors.shape[1]:
        prepared.spectral, prepared.spectral_vectors = saved, vectors
        features.parts.append(spectral.as_features(vectors) * np.float32(saved["scale"]))
    if not features.width:
        features.parts.append(np.ones((len(prepared.ids), 1), np.float32))  # A network needs some input.


def _extended(
    graph: Graph, saved: dict[str, Any], vectors: np.ndarray, known: np.ndarray, reading: Reading
) -> np.ndarray:
    if 2 * known.sum() < len(known):
        raise InputError(
            f"The model's features are eigenvectors of its training graph, and only {known.sum():,} of these "
            f"{len(known):,} nodes were in it. Fresh eigenvectors would be rotated and mean nothing to the model. "
            "Train on this graph instead."
        )
    if not known.all():
        reading.note(f"The model's eigenvectors were extended to {np.count_nonzero(~known):,} new nodes.")
    return spectral.extend(graph, np.array(saved["values"], np.float32), vectors, known, saved["regularizer"])
