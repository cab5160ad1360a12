"""A network's inputs and edge values, made from a stored graph, its C and a survey."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jat.graph import spectral
from jat.graph.csr import Graph
from jat.graph.indicators import indicators
from jat.shallow.table import NodeTable
from jat.structure.channels import CHANNELS, FROM_C, NODE_MEASURES, Measures, standardized
from jat.training.bins import Bins
from jat.training.inputs import Inputs
from jat_pipeline.artifacts.coefficients import StoredCoefficients
from jat_pipeline.artifacts.graph import WHOLE, StoredGraph
from jat_pipeline.artifacts.survey import Survey
from jat_pipeline.settings.schema import Settings
from jat_pipeline.storage.records import fingerprint

Shown = tuple[np.ndarray, np.ndarray]  # (node, class) for each label that is an input.


def plain_inputs(graph: StoredGraph, settings: Settings, scaling: np.ndarray | None = None) -> Inputs:
    """The stored features alone, normalised; by default with the graph's own `scaling`."""
    return Inputs(graph.features(), **_normalizing(graph, settings, scaling, 1.0))


def _normalizing(graph: StoredGraph, settings: Settings, scaling: np.ndarray | None, weight: float) -> dict:
    """`Inputs`' arguments."""
    normalize, shift, scale = settings.data.normalize, None, None
    if normalize == "standard":
        shift, scale = graph.array("scaling") if scaling is None else scaling
    if weight != 1:
        ones = np.ones(graph.facts.features, np.float32)
        shift, scale = 0 * ones if shift is None else shift, np.float32(weight) * (ones if scale is None else scale)
    row_norm = {"l1": 1, "l2": 2}.get(normalize or "")
    return {"row_norm": row_norm, "shift": shift, "scale": scale, "norm_width": graph.description.norm_width}


def input_width(settings: Settings, survey: Survey | None, features: int, classes: int) -> int:
    """Of what `Derived.inputs` gives."""
    model, width = settings.model, features + classes * bool(settings.model.label_inputs)
    if survey is not None:
        width += len(NODE_MEASURES) * _reads_structure(settings) + len(survey.bin_columns) * bool(model.bins)
        width += survey.vectors.shape[1] * bool(model.eigenvectors)
    return width


def _reads_structure(settings: Settings) -> bool:
    return settings.model.structure in ("all", "without-c")


def _for(settings: Settings, scaling: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
    """`scaling`, with a scale of zero for what the network is not to read."""
    return scaling * np.array([settings.model.structure == "all" or name not in FROM_C for name in names], np.float32)


@dataclass
class Derived:
    """Of one view of a graph. Large arrays are made once on each machine. Drop it soon: it holds a count an edge."""

    graph: StoredGraph
    coefficients: StoredCoefficients | None
    view: str = WHOLE

    @cached_property
    def topology(self) -> Graph:
        return self.graph.topology(self.view)

    @cached_property
    def measures(self) -> Measures:
        return Measures(self.topology, self._c())

    def node_measures(self) -> np.ndarray:
        shape = self.topology.num_nodes, len(NODE_MEASURES)
        return self.graph.cache.derive(self._key("nodes"), shape, lambda: [self.measures.nodes()])

    def table(self, inputs: Inputs, projection: np.ndarray | None, with_structure: bool = True) -> NodeTable:
        structure = self.node_measures() if with_structure else np.empty((inputs.num_nodes, 0), np.float32)
        return NodeTable(self.topology, inputs, projection, structure)

    def edge_values(self, settings: Settings, survey: Survey | None) -> np.ndarray | None:
        """C, or the deep network's channels."""
        if survey is None or not settings.model.blocks:
            return self._c()
        if not _reads_structure(settings):
            return None
        scaling = _for(settings, survey.edge_scaling, CHANNELS)
        return self.graph.cache.derive(
            self._key("channels", scaling.tolist()),
            (len(self.topology.indices) + self.topology.num_nodes, len(CHANNELS)),
            lambda: (standardized(block, scaling, np.float16) for block in self.measures.edges()),
            np.float16,
        )

    def inputs(
        self, settings: Settings, survey: Survey | None, shown: Shown | None, classes: int, scaling: np.ndarray
    ) -> Inputs:
        """The survey's `vectors` must be this graph's."""
        graph, model, extra, bins = self.graph, settings.model, [], None
        if survey and _reads_structure(settings):
            structure = standardized(self.node_measures(), _for(settings, survey.node_scaling, NODE_MEASURES))
            extra.append(structure * np.float32(survey.findings.structure_weight))
        if survey and model.eigenvectors and (spectrum := survey.findings.spectrum):
            extra.append(spectral.as_features(survey.vectors) * np.float32(spectrum.scale))
        if survey and model.bins and len(survey.bin_columns):
            bins = Bins(survey.bin_columns, survey.bin_lows, survey.bin_widths)
        return Inputs(
            graph.features(),
            **_normalizing(graph, settings, scaling, 1.0 if model.feature_weight is None else model.feature_weight),
            known_labels=indicators(*shown, (graph.facts.nodes, classes)) if shown and model.label_inputs else None,
            extra=np.hstack(extra) if extra else None,
            bins=bins,
        )

    def _c(self) -> np.ndarray | None:
        return self.coefficients.aligned(self.topology, self.view) if self.coefficients else None

    def _key(self, name: str, *more: object) -> str:
        solved = self.coefficients and self.coefficients.manifest.content()
        return f"{name}-{fingerprint([self.graph.topology_fingerprint(), self.view, solved, *more])}"
