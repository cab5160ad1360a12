"""Laplacian eigenvectors as features: computed for a new graph, or extended from a model's."""

from itertools import pairwise

import numpy as np
import pyarrow as pa

from jat.graph import spectral
from jat.graph.csr import Graph
from jat_pipeline.artifacts.cases import ABSENT, Cases
from jat_pipeline.artifacts.graph_records import Spectrum
from jat_pipeline.artifacts.model import StoredModel
from jat_pipeline.artifacts.snapshots import Snapshot
from jat_pipeline.errors import InputError
from jat_pipeline.runtime.limits import check_memory
from jat_pipeline.runtime.progress import log
from jat_pipeline.tables.context import Context

_MOST_WIDTH = 128
# One process computes the eigenvectors, in about 8 GB at these sizes.
_MOST_NODES = 4_000_000
_MOST_EDGES = 64_000_000


def spectral_width(context: Context, other_features: int, graph: Graph) -> int:
    if context.data.spectral is not None:
        return context.data.spectral
    if other_features:
        return 0
    if is_too_large_for_eigenvectors(graph.num_nodes, graph.num_edges):
        context.note(
            f"The nodes have no features, and eigenvectors were skipped: one process computes them, by default up to "
            f"{_MOST_NODES:,} nodes and {_MOST_EDGES:,} edges. The model reads structure and labels alone. "
            "Set data.spectral to a number to compute that many."
        )
        return 0
    return usual_width(graph.num_nodes)


def is_too_large_for_eigenvectors(nodes: int, edges: int) -> bool:
    return nodes > _MOST_NODES or edges > _MOST_EDGES


def usual_width(num_nodes: int) -> int:
    return min(_MOST_WIDTH, max(2, num_nodes // 20))


def fit_spectrum(
    graph: Graph, cases: Cases, snapshots: list[Snapshot], width: int, stands_alone: bool
) -> tuple[Spectrum, np.ndarray]:
    """Compute the eigenvectors of the graph that training sees, and extend them to each later period in turn."""
    first = snapshots[0]
    check_memory(16 * first.stop * width, "The spectral features (see data.spectral)")
    log(f"computing {width} Laplacian eigenvectors")
    values, vectors, tau = spectral.eigenvectors(graph.part(first.start, first.stop), width)
    for earlier, later in pairwise(snapshots):
        assert cases.periods is not None
        known = cases.periods[earlier.rows] != ABSENT
        vectors = spectral.extend(graph.part(later.start, later.stop), values, vectors, known, tau)
    # Alone, unit variance; beside other features, a row of unit length.
    scale = 1.0 if stands_alone else max(len(values), 1) ** -0.5
    return Spectrum(values=values.tolist(), regularizer=tau, scale=scale), vectors


def check_known(graph: Graph, known: np.ndarray, model: StoredModel) -> list[str]:
    """Refuse a graph that the model's eigenvectors say nothing about. Returns any note."""
    reached = spectral.within_reach(graph, known)
    has_grown = 2 * known.sum() >= len(model.nodes) and model.description.out_of_reach is not None
    if 2 * reached.sum() < len(known) and not has_grown:
        raise InputError(
            f"The model's features are eigenvectors of its training graph, and only {reached.sum():,} of these "
            f"{len(known):,} nodes were in it or lie near one that was. Fresh eigenvectors would be rotated and mean "
            "nothing to the model. Train on this graph instead."
        )
    extended = np.count_nonzero(reached & ~known)
    return [f"The model's eigenvectors were extended to {extended:,} new nodes."] if extended else []


def extend_spectrum(
    graph: Graph, keys: pa.Array, spectrum: Spectrum, model: StoredModel, context: Context
) -> np.ndarray:
    rows = model.rows_of_keys(keys)
    known = rows >= 0
    for note in check_known(graph, known, model) if model.reads_features else ():
        context.note(note)
    values = np.array(spectrum.values, np.float32)
    vectors = model.per_node("spectral", rows)
    return spectral.extend(graph, values, vectors, known, spectrum.regularizer)
