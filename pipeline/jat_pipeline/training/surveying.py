"""Making the survey. It reads training and validation labels, and the graph as each of those may see it."""

from dataclasses import dataclass

import numpy as np

from jat.graph import spectral
from jat.shallow.judge import Gain
from jat.shallow.probe import Probe
from jat.shallow.table import fit_projection
from jat.structure.channels import standardizing
from jat.tasks import task_for
from jat.tasks.splits import sample
from jat.training.bins import Bins, fit_bins
from jat_pipeline.artifacts.coefficients import StoredCoefficients
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.graph_records import Spectrum
from jat_pipeline.artifacts.survey import Findings, Survey
from jat_pipeline.ingestion.spectral import fit_spectrum, is_too_large_for_eigenvectors, usual_width
from jat_pipeline.model.derived import Derived, plain_inputs
from jat_pipeline.model.hardware import shallow_conditions
from jat_pipeline.settings.schema import Settings
from jat_pipeline.storage.folder import Folder

_LIGHT = 0.3  # The weight of node structure beside features that help, and of features that do not.
# Eigenvectors take long and tie a model to its graph's nodes, so they must remove this share of the loss.
_EIGENVECTORS_GAIN = 0.15
_MOST_BINS, _MOST_CELLS, _CELLS_TO_FIT_BINS = 512, 2**26, 2**24
_MOST_LABEL_CELLS = 2**31


@dataclass(frozen=True)
class SurveyJob:
    graph: StoredGraph
    coefficients: StoredCoefficients | None
    settings: Settings
    work: Folder
    threads: int


def survey_task(job: SurveyJob) -> None:
    with shallow_conditions(job.threads):
        make_survey(job.graph, job.coefficients, job.settings).save(job.work)


def make_survey(graph: StoredGraph, coefficients: StoredCoefficients | None, settings: Settings) -> Survey:
    train, visible = Derived(graph, coefficients, graph.training_views[0]), graph.visible()
    scalings = standardizing(train.measures.edges(visible)), standardizing(iter([train.node_measures()[visible]]))
    of_edges = (train.channel_scaling(), train.aggregate_scaling()) if settings.model.edges else ()
    del train
    probe, wanted = _probe(graph, coefficients, settings, *of_edges[1:]), settings.model.eigenvectors
    gains = probe.gains() if probe.can_judge else {}

    spectrum, vectors = None, np.empty((graph.facts.nodes, 0), np.float32)
    if not graph.has("spectral.npy") and (wanted or (wanted is None and _worth_trying(graph, gains))):
        found, candidates, gain = _eigenvectors(graph, probe)
        gains |= {"eigenvectors": gain} if gain else {}
        if found.values and (wanted or (gain and _is_clear(gain, _EIGENVECTORS_GAIN))):
            spectrum, vectors = found, candidates
            if gain and gain.share > gains["features"].share:
                spectrum = found.model_copy(update={"scale": 1.0})  # As for a graph without features.
    return Survey(_findings(graph, gains, spectrum), *scalings, *_bins(graph), vectors, *of_edges)


def _probe(
    graph: StoredGraph,
    coefficients: StoredCoefficients | None,
    settings: Settings,
    aggregates: np.ndarray | None = None,
) -> Probe:
    inputs = {view: plain_inputs(graph, settings, view=view) for view in graph.training_views}
    projection = fit_projection(inputs[graph.training_views[0]], graph.visible(), graph.named_columns())
    tables = {
        view: Derived(graph, coefficients, view).table(inputs[view], projection, True, aggregates) for view in inputs
    }
    train, valid = (tables[view] for view in graph.training_views)
    return Probe(graph.labels, (train, graph.labelled("train")), (valid, graph.labelled("valid")))


def _eigenvectors(graph: StoredGraph, probe: Probe) -> tuple[Spectrum, np.ndarray, Gain | None]:
    """As many of the leading ones as help most. With few labels, the later ones are mostly noise."""
    most = min(usual_width(len(graph.visible())), max(_MOST_CELLS // graph.facts.nodes, 8))
    spectrum, vectors = fit_spectrum(graph.content(), most, stands_alone=False)
    if not (spectrum.values and probe.can_judge):
        return spectrum, vectors, None
    widths = sorted({min(width, len(spectrum.values)) for width in (8, 32, most)})
    gain, width = max((probe.gain_of(spectral.as_features(vectors[:, :width])), width) for width in widths)
    kept = spectrum.model_copy(update={"values": spectrum.values[:width], "scale": width**-0.5})
    return kept, vectors[:, :width], gain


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
    labels_fit = graph.facts.nodes * task_for(graph.target).input_width <= _MOST_LABEL_CELLS
    return Findings(
        label_inputs=labels_fit and (not gains or _is_clear(gains["labels"])),
        eigenvectors=spectrum is not None,
        feature_weight=1.0 if features_help else 0.0 if are_eigenvectors else _LIGHT,
        structure_weight=_LIGHT if features_help else 1.0,
        gains={name: round(gain.share, 4) for name, gain in gains.items()},
        spectrum=spectrum,
        aggregate_weight=1.0 if edges_help or not gains else _LIGHT * may_help_unseen,
    )


def _bins(graph: StoredGraph) -> Bins:
    """Of the columns other than eigenvectors and words. Sparse features store their bins, so those must fit."""
    wanted = np.arange(graph.facts.features) < graph.facts.features - graph.facts.spectral_features
    for start, stop in graph.description.wide_columns or ():
        wanted[start:stop] = False
    nodes = sample(graph.visible(), max(_CELLS_TO_FIT_BINS // graph.facts.features, 1000))
    columns, rows = np.flatnonzero(wanted), graph.features(graph.training_views[0])[nodes]
    most = min(_MOST_BINS, _MOST_CELLS // graph.facts.nodes if graph.is_sparse else _MOST_BINS)
    bins = fit_bins(rows[:, columns], most)
    return bins._replace(columns=columns[bins.columns])
