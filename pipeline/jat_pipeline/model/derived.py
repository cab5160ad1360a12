"""A network's inputs and edge values, made from a stored graph, its C and a survey."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jat.graph import spectral
from jat.graph.csr import Graph
from jat.graph.indicators import indicators
from jat.shallow.table import NodeTable
from jat.structure.attributes import EdgeSummaries
from jat.structure.channels import CHANNELS, FROM_C, NODE_MEASURES, Measures, standardized
from jat.tasks.splits import sample
from jat.tasks.task import MANY_CLASSES
from jat.training.bins import Bins
from jat.training.inputs import Inputs
from jat.training.scaling import squeezed, squeezing
from jat_pipeline.artifacts.coefficients import StoredCoefficients
from jat_pipeline.artifacts.edges import EdgeTransform
from jat_pipeline.artifacts.graph import WHOLE, StoredGraph
from jat_pipeline.artifacts.survey import Survey
from jat_pipeline.settings.schema import Settings
from jat_pipeline.storage.records import fingerprint

Shown = tuple[np.ndarray, np.ndarray]  # (node, class) for each label that is an input.
_ROWS_TO_FIT = 100_000


def plain_inputs(
    graph: StoredGraph, settings: Settings, scaling: np.ndarray | None = None, view: str = WHOLE
) -> Inputs:
    """The stored features alone, normalised; by default with the graph's own `scaling`."""
    return Inputs(graph.features(view), **_normalizing(graph, settings, scaling, 1.0))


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


def has_sparse_inputs(graph: StoredGraph, settings: Settings, classes: int) -> bool:
    return graph.is_sparse or (bool(settings.model.label_inputs) and classes > MANY_CLASSES)


def input_width(settings: Settings, survey: Survey | None, features: int, classes: int) -> int:
    """Of what `Derived.inputs` gives."""
    model, width = settings.model, features + classes * bool(settings.model.label_inputs)
    if survey is not None:
        width += len(NODE_MEASURES) * reads_structure(settings) + len(survey.bin_columns) * bool(model.bins)
        width += survey.vectors.shape[1] * bool(model.eigenvectors) + aggregate_width(settings, survey)
    return width


def aggregate_width(settings: Settings, survey: Survey | None) -> int:
    return survey.aggregate_scaling.shape[1] if survey and settings.model.edges else 0


def channel_width(settings: Settings, survey: Survey | None) -> int:
    """Of what `Derived.edge_values` gives, where that is not C."""
    if survey and settings.model.edges:
        return len(CHANNELS) + survey.channel_scaling.shape[1]
    return len(CHANNELS) * reads_structure(settings)


def reads_structure(settings: Settings) -> bool:
    return settings.model.structure in ("all", "without-c")


def _for(settings: Settings, scaling: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
    """`scaling`, with a scale of zero for what the network is not to read."""
    unread = {"without-c": FROM_C, "none": set(names) - {"self-loop"}}.get(settings.model.structure or "all", ())
    return scaling * np.array([name not in unread for name in names], np.float32)


@dataclass
class Derived:
    """Of one view of a graph. Large arrays are made once on each machine. Drop it soon: it holds a count an edge."""

    graph: StoredGraph
    coefficients: StoredCoefficients | None
    view: str = WHOLE
    edges: list[EdgeTransform] | None = None  # A model's, if not the graph's own.

    @cached_property
    def topology(self) -> Graph:
        return self.graph.topology(self.view)

    @cached_property
    def measures(self) -> Measures:
        return Measures(self.topology, self._c())

    def node_measures(self) -> np.ndarray:
        """Zero for the graph's `unplaced` nodes."""
        shape, unplaced = (self.topology.num_nodes, len(NODE_MEASURES)), self.graph.unplaced
        if unplaced is not None and unplaced.all():
            return np.zeros(shape, np.float32)
        measures = self.graph.cache.derive(self._key("nodes"), shape, lambda: [self.measures.nodes()])
        return measures if unplaced is None else measures * ~unplaced[:, None]

    @cached_property
    def summaries(self) -> EdgeSummaries:
        return EdgeSummaries(self.topology, self.graph.edge_tables(self.view, self.edges))

    def channel_names(self, settings: Settings) -> list[str]:
        return [*CHANNELS, *(self.summaries.channel_names() if settings.model.edges else ())]

    def aggregates(self) -> np.ndarray:
        """Unscaled. The graph's `unplaced` nodes have no counts of their edges."""
        shape = self.topology.num_nodes, len(self.summaries.aggregate_names())
        key = self._key("aggregates", self.graph.manifest.content())
        found = self.graph.cache.derive(key, shape, lambda: [np.ascontiguousarray(self.summaries.aggregates())])
        if (unplaced := self.graph.unplaced) is None:
            return found
        return np.where(np.outer(unplaced, self.summaries.are_counts()), np.float32(np.nan), found)

    def aggregate_scaling(self) -> np.ndarray:
        """Call this on the view that training sees."""
        return squeezing(self.aggregates()[sample(self.graph.visible(), _ROWS_TO_FIT)])

    def channel_scaling(self) -> np.ndarray:
        """The same."""
        entries, stride = len(self.topology.indices), 1 + len(self.topology.indices) // _ROWS_TO_FIT
        ranges = ((start, min(start + 2**20, entries)) for start in range(0, max(entries, 1), 2**20))
        return squeezing(np.concatenate([self.summaries.channels(*each)[::stride].copy() for each in ranges]))

    def table(
        self,
        inputs: Inputs,
        projection: np.ndarray | None,
        with_structure: bool = True,
        aggregate_scaling: np.ndarray | None = None,
        with_c: bool = True,
    ) -> NodeTable:
        """Without C, the columns that come from it are zero."""
        structure = self.node_measures() if with_structure else np.empty((inputs.num_nodes, 0), np.float32)
        if with_structure and not with_c:
            structure = structure * np.isin(NODE_MEASURES, FROM_C, invert=True)
        aggregates = None if aggregate_scaling is None else squeezed(self.aggregates(), aggregate_scaling)
        return NodeTable(self.topology, inputs, projection, structure, aggregates)

    def edge_values(self, settings: Settings, survey: Survey | None) -> np.ndarray | None:
        """C, or the channels: those of the structure, then the edges' own."""
        if survey is None or not (settings.model.blocks or settings.model.edges):
            return self._c()
        if not (width := channel_width(settings, survey)):
            return None
        scaling, own = _for(settings, survey.edge_scaling, CHANNELS), survey.channel_scaling

        def blocks() -> Iterator[np.ndarray]:
            start = 0
            for block in self.measures.edges():
                parts = [standardized(block, scaling, np.float16)]
                if settings.model.edges:
                    parts.append(squeezed(self.summaries.channels(start, start := start + len(block)), own))
                yield np.ascontiguousarray(np.hstack(parts, dtype=np.float16))

        more = [own.tolist(), self.graph.manifest.content()] if settings.model.edges else []
        shape = len(self.topology.indices) + self.topology.num_nodes, width
        return self.graph.cache.derive(self._key("channels", scaling.tolist(), *more), shape, blocks, np.float16)

    def inputs(
        self, settings: Settings, survey: Survey | None, shown: Shown | None, classes: int, scaling: np.ndarray
    ) -> Inputs:
        """The survey's `vectors` must be this graph's."""
        graph, model, extra, bins = self.graph, settings.model, [], None
        if survey and model.edges:
            aggregates = squeezed(self.aggregates(), survey.aggregate_scaling)
            extra.append(aggregates * np.float32(survey.findings.aggregate_weight))
        if survey and reads_structure(settings):
            structure = standardized(self.node_measures(), _for(settings, survey.node_scaling, NODE_MEASURES))
            if graph.unplaced is not None:
                structure[graph.unplaced] = 0  # The mean.
            extra.append(structure * np.float32(survey.findings.structure_weight))
        if survey and model.eigenvectors and (spectrum := survey.findings.spectrum):
            extra.append(spectral.as_features(survey.vectors) * np.float32(spectrum.scale))
        if survey and model.bins and len(survey.bin_columns):
            bins = Bins(survey.bin_columns, survey.bin_lows, survey.bin_widths)
        known = indicators(*shown, (graph.facts.nodes, classes)) if shown and model.label_inputs else None
        turns_sparse = known is not None and not graph.is_sparse and has_sparse_inputs(graph, settings, classes)
        inputs = Inputs(
            graph.features(self.view),
            **_normalizing(graph, settings, scaling, 1.0 if model.feature_weight is None else model.feature_weight),
            known_labels=None if turns_sparse else known,
            extra=np.hstack(extra) if extra else None,
            bins=bins,
        )
        return inputs.with_sparse_labels(known) if turns_sparse and known is not None else inputs

    def _c(self) -> np.ndarray | None:
        return self.coefficients.aligned(self.topology, self.view) if self.coefficients else None

    def _key(self, name: str, *more: object) -> str:
        solved = self.coefficients and self.coefficients.manifest.content()
        return f"{name}-{fingerprint([self.graph.topology_fingerprint(), self.view, solved, self.edges, *more])}"
