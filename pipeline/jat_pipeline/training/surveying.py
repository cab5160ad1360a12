"""Making the survey. It reads training and validation labels, and the graph as each of those may see it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from jat.graph import spectral
from jat.shallow.judge import Gain
from jat.shallow.probe import Probe
from jat.structure.channels import standardizing
from jat.tasks import task_for
from jat.tasks.splits import sample
from jat.training.bins import Bins, fit_bins
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.graph_records import Spectrum
from jat_pipeline.artifacts.survey import Findings, Survey
from jat_pipeline.ingestion.spectral import fit_spectrum, is_too_large_for_eigenvectors, usual_width
from jat_pipeline.model.hardware import shallow_conditions
from jat_pipeline.model.setup import Setup
from jat_pipeline.model.trees import feature_projection, node_table
from jat_pipeline.storage.records import fingerprint
from jat_pipeline.training.train_loop import TrainJob

_LIGHT = 0.3  # The weight of node structure beside features that help, and of features that do not.
# Eigenvectors take long and tie a model to its graph's nodes, so they must remove this share of the loss.
_EIGENVECTORS_GAIN = 0.15
_MOST_BINS = 512
_MOST_CELLS = 2**26
_CELLS_TO_FIT_BINS = 2**24
_MOST_LABEL_CELLS = 2**31


def survey_task(job: TrainJob) -> None:
    with shallow_conditions(job.threads):
        make_survey(job.setup).save(job.work)


def make_survey(setup: Setup) -> Survey:
    graph = setup.graph
    model = setup.settings.model
    view = setup.view()
    edge_scaling = standardizing(view.measures.edges(graph.visible(), graph.training_rows))
    node_scaling = standardizing(iter([view.node_measures()[graph.visible()]]))
    channel_scaling = aggregate_scaling = np.empty((4, 0), np.float32)
    if model.edges:
        channel_scaling = view.fit_channel_scaling()
        aggregate_scaling = view.fit_aggregate_scaling()
    del view
    probe = _probe(setup, aggregate_scaling if model.edges else None)
    gains = probe.gains() if probe.can_judge else {}
    if gains and not graph.has_moments:
        gains["labels"] = probe.gain_of_labels(graph.cases.by_row(np.arange(graph.facts.nodes)))

    spectrum = None
    vectors = np.empty((graph.facts.nodes, 0), np.float32)
    wanted = model.eigenvectors
    if not graph.description.spectral and (wanted or (wanted is None and _worth_trying(graph, gains))):
        found, candidates, gain = _eigenvectors(graph, probe)
        if gain:
            gains["eigenvectors"] = gain
        if found.values and (wanted or (gain and _is_clear(gain, _EIGENVECTORS_GAIN))):
            spectrum = found
            vectors = candidates
            if gain and gain.share > gains["features"].share:
                spectrum = found.model_copy(update={"scale": 1.0})  # As for a graph without features.
    findings = _findings(graph, gains, spectrum)
    return Survey(findings, edge_scaling, node_scaling, *_bins(graph), vectors, channel_scaling, aggregate_scaling)


def _probe(setup: Setup, aggregate_scaling: np.ndarray | None) -> Probe:
    """The probe reads the structure even where the network will not."""
    graph = setup.graph
    setup = replace(setup, settings=setup.settings.but({"model.structure": "all"}))
    table = node_table(setup, feature_projection(setup), aggregate_scaling)
    return Probe(table, graph.labels, graph.cases.train, graph.cases.valid)


def _eigenvectors(graph: StoredGraph, probe: Probe) -> tuple[Spectrum, np.ndarray, Gain | None]:
    """Keeps as many of the leading ones as help most. With few labels, the later ones are mostly noise."""
    most = min(usual_width(len(graph.visible())), max(_MOST_CELLS // graph.facts.nodes, 8))
    spectrum, vectors = _spectrum(graph, most)
    if not (spectrum.values and probe.can_judge):
        return spectrum, vectors, None
    owners = graph.cases.by_row(np.arange(graph.facts.nodes))

    def judged(widths: list[int]) -> list[tuple[Gain, int]]:
        features = (partial(_eigenvector_features, vectors[:, :width], owners) for width in widths)
        return list(zip(probe.gains_of(*features), widths, strict=True))

    widths = sorted({min(width, len(spectrum.values)) for width in (8, 32, most)})
    gain, width = max(judged(widths[-2:]))
    # The narrowest set is tried only if the middle one beat the widest.
    if width < widths[-1] and widths[:-2]:
        gain, width = max((gain, width), *judged(widths[:-2]))
    kept = spectrum.model_copy(update={"values": spectrum.values[:width], "scale": width**-0.5})
    return kept, vectors[:, :width], gain


def _spectrum(graph: StoredGraph, width: int) -> tuple[Spectrum, np.ndarray]:
    """Computes a graph's eigenvectors once on each machine, for all the models that are trained on it there.

    The cached array's first row holds the regularizer, and its second the eigenvalues. The vectors follow.
    """

    def compute() -> Iterator[np.ndarray]:
        spectrum, vectors = fit_spectrum(
            graph.topology(), graph.cases, graph.facts.snapshots, width, stands_alone=False
        )
        missing = width - len(spectrum.values)
        yield np.array([[spectrum.regularizer] * width, spectrum.values + [0.0] * missing], np.float32)
        yield np.pad(vectors, ((0, 0), (0, missing))) if missing else vectors

    source = graph.manifest.content() if graph.is_inductive else graph.manifest.topology()
    stored = graph.cache.derive(f"eigenvectors-{fingerprint([source, width])}", (2 + graph.facts.nodes, width), compute)
    values = stored[1][stored[1] > 0].tolist()
    return Spectrum(values=values, regularizer=float(stored[0, 0]), scale=1.0), stored[2:, : len(values)]


def _eigenvector_features(vectors: np.ndarray, owners: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return spectral.as_features(vectors[owners[rows]], len(vectors))


def _worth_trying(graph: StoredGraph, gains: dict[str, Gain]) -> bool:
    """Eigenvectors can only help where nearby nodes share labels beyond what their features say."""
    if not gains or graph.manifest.settings.get("data.spectral") == 0:
        return False
    if is_too_large_for_eigenvectors(graph.facts.nodes, graph.facts.edges):
        return False
    may_be_too_few_to_tell = graph.facts.traits.has_few_labels and gains["features"].share < 0.3
    return gains["labels"].share >= 0.1 or may_be_too_few_to_tell


def _is_clear(gain: Gain, least: float = 0.0) -> bool:
    return gain.share > max(gain.error, least)


def _findings(graph: StoredGraph, gains: dict[str, Gain], spectrum: Spectrum | None) -> Findings:
    """With too few labels to judge by, features and labels both go in."""
    features_help = not gains or graph.facts.traits.has_few_labels or gains["features"].share > 0
    are_eigenvectors = graph.facts.traits.feature_kind == "none" and not graph.manifest.settings.get("data.spectral")
    edges_help = "edges" in gains and _is_clear(gains["edges"])
    if are_eigenvectors and edges_help:
        features_help = _is_clear(gains["features"])
    # A linear model sees what degrees say, but may miss what the deep network makes of columns.
    may_help_unseen = graph.facts.traits.edge_columns and not graph.facts.traits.suits_hops
    labels_fit = graph.facts.rows * task_for(graph.target).input_width <= _MOST_LABEL_CELLS
    return Findings(
        label_inputs=labels_fit and ("labels" not in gains or _is_clear(gains["labels"])),
        eigenvectors=spectrum is not None,
        feature_weight=1.0 if features_help else 0.0 if are_eigenvectors else _LIGHT,
        structure_weight=_LIGHT if features_help else 1.0,
        gains={name: round(gain.share, 4) for name, gain in gains.items()},
        spectrum=spectrum,
        aggregate_weight=1.0 if edges_help or not gains else _LIGHT if may_help_unseen else 0.0,
    )


def _bins(graph: StoredGraph) -> Bins:
    """Eigenvectors and words get none. Sparse features store their bins, so those must fit in memory."""
    nodes = sample(graph.visible(), max(_CELLS_TO_FIT_BINS // graph.facts.features, 1000))
    columns = np.flatnonzero(graph.narrow_columns())
    rows = graph.features()[nodes]
    most = min(_MOST_BINS, _MOST_CELLS // graph.training_rows if graph.is_sparse else _MOST_BINS)
    bins = fit_bins(rows if len(columns) == rows.shape[1] else rows[:, columns], most)
    return bins._replace(columns=columns[bins.columns])
