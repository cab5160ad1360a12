"""Laplacian eigenvectors as features: computed for a new graph, or extended from a model's."""

import numpy as np

from jat.graph import spectral
from jat.tasks.splits import TRAIN, VALID
from jat_pipeline.artifacts.graph import WHOLE, GraphContent
from jat_pipeline.artifacts.graph_records import Spectrum
from jat_pipeline.artifacts.model import StoredModel
from jat_pipeline.errors import InputError
from jat_pipeline.runtime.limits import check_memory
from jat_pipeline.runtime.progress import log
from jat_pipeline.settings.schema import Data
from jat_pipeline.tables.reading import Reading

_MOST_WIDTH = 128


def spectral_width(data: Data, other_features: int, num_nodes: int) -> int:
    if data.spectral is not None:
        return data.spectral
    return 0 if other_features else usual_width(num_nodes)


def usual_width(num_nodes: int) -> int:
    return min(_MOST_WIDTH, max(2, num_nodes // 20))


def fit_spectrum(graph: GraphContent, width: int, stands_alone: bool) -> tuple[Spectrum, np.ndarray]:
    """Of the graph that training sees, extended to each later period in turn."""
    check_memory(16 * len(graph.ids) * width, "The spectral features (see data.spectral)")
    log(f"computing {width} Laplacian eigenvectors")
    values, vectors, tau = spectral.eigenvectors(graph.views.get("train", graph.views[WHOLE]), width)
    if graph.periods is not None:
        vectors = spectral.extend(graph.views["valid"], values, vectors, graph.periods == TRAIN, tau)
        vectors = spectral.extend(graph.views[WHOLE], values, vectors, graph.periods <= VALID, tau)
    # Alone, unit variance; beside other features, a row of unit length.
    scale = 1.0 if stands_alone else max(len(values), 1) ** -0.5
    return Spectrum(values=values.tolist(), regularizer=tau, scale=scale), vectors


def check_known(known: np.ndarray) -> list[str]:
    """Refuse a graph that has too few of the nodes that a model has eigenvectors for. Returns any note."""
    if 2 * known.sum() < len(known):
        raise InputError(
            f"The model's features are eigenvectors of its training graph, and only {known.sum():,} of these "
            f"{len(known):,} nodes were in it. Fresh eigenvectors would be rotated and mean nothing to the model. "
            "Train on this graph instead."
        )
    return [] if known.all() else [f"The model's eigenvectors were extended to {np.count_nonzero(~known):,} new nodes."]


def extend_spectrum(graph: GraphContent, spectrum: Spectrum, model: StoredModel, reading: Reading) -> np.ndarray:
    places = model.places_of(graph.keys)
    known = places >= 0
    for note in check_known(known) if model.reads_features else ():
        reading.note(note)
    values, vectors = np.array(spectrum.values, np.float32), model.per_node("spectral", places)
    return spectral.extend(graph.views[WHOLE], values, vectors, known, spectrum.regularizer)
