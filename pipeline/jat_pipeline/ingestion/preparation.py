"""From a source as read to a graph as it will be stored: split, views, features. Nothing is written here."""

from typing import NamedTuple

import numpy as np

from jat.graph import spectral
from jat.graph.csr import Graph
from jat.tasks.labels import Labels, Quantities
from jat.tasks.splits import SPLITS, TRAIN
from jat.tasks.task import LabelScale
from jat_pipeline.artifacts.cases import Cases
from jat_pipeline.artifacts.graph import INDUCTIVE_VIEWS, WHOLE, GraphContent
from jat_pipeline.artifacts.graph_records import GraphSummary, Spectrum
from jat_pipeline.artifacts.kinds import kind_rows
from jat_pipeline.artifacts.model import StoredModel
from jat_pipeline.artifacts.profile import Profile
from jat_pipeline.encoders import profiles
from jat_pipeline.encoders.encoder import Moment
from jat_pipeline.errors import InputError, listed
from jat_pipeline.features.edge_evidence import EdgeEvidence
from jat_pipeline.features.edge_list import EdgeList
from jat_pipeline.features.edge_times import settle_periods
from jat_pipeline.features.edges import EdgeReader
from jat_pipeline.features.encoding import COPIES_LABELS, Encoding, EncodingHere, Moments
from jat_pipeline.features.held_edges import HeldEdges
from jat_pipeline.features.kinds import apply_kinds, fit_kinds
from jat_pipeline.features.matrix import Features, apply_features, fit_transforms
from jat_pipeline.features.positive_class import Positive, positive_class
from jat_pipeline.features.screening import check_named_columns
from jat_pipeline.features.splitting import split_nodes
from jat_pipeline.ingestion.spectral import extend_spectrum, fit_spectrum, spectral_width
from jat_pipeline.settings.presets import GraphTraits
from jat_pipeline.sources.source import Source
from jat_pipeline.tables.reading import Reading
from jat_pipeline.tables.times import cutoff_seconds


class Workshop(NamedTuple):
    """Where the heavy work is done."""

    edges: EdgeList
    encoding: Encoding


class Prepared:
    """With a `model`, its saved transforms are applied and none are fitted."""

    def __init__(
        self,
        source: Source,
        reading: Reading,
        inductive: bool,
        model: StoredModel | None,
        workshop: Workshop | None = None,
    ) -> None:
        count, data = len(source.ids), reading.data
        if not count:
            raise InputError("The source has no nodes. Check that it is the right file.")
        self.reading, self.model = reading, model
        labels = source.labels or Labels([], np.full(count, -1, np.int32))
        if labels.multilabel and data.task == "regression":
            raise InputError("data.task is regression, and these nodes have several labels. Remove the setting.")
        edges, encoding = workshop or Workshop(HeldEdges(source, data), EncodingHere())
        settle_periods(source, edges, reading, inductive)
        split, origin, distinct_train = split_nodes(source, labels, reading, model)
        self.protocol = f"{'inductive' if inductive else 'transductive'}, {origin}"
        self.split_origin = {"spl": "time", "the m": "model", "no ": "none", "str": "random"}.get(
            origin[: 5 if origin[:3] == "the" else 3], "source"
        )
        periods = None
        if inductive:
            periods = np.maximum(split, TRAIN) if source.periods is None else source.periods
            edges.hide_later(periods)
        self.graph = graph = GraphContent(source.ids, {}, Cases(labels, split, periods), kinds=source.kinds)
        if model is None:
            check_named_columns(source, data)
        graph.views[WHOLE], self.dropped = edges.topology()
        for last, view in enumerate(INDUCTIVE_VIEWS if inductive else ()):
            graph.views[view] = edges.topology(last)[0]
        self.features = self._features(source, encoding, distinct_train)

        evidence = EdgeEvidence(labels, distinct_train, graph.cases.valid, graph.views[WHOLE].degrees())
        pairs = graph.views.get("train", graph.views[WHOLE]).num_edges
        reader = EdgeReader(edges.tables, source.ids, reading, pairs, evidence)
        transforms = model.description.edges if model and model.reads_edges else None
        self.edge_tables = reader.apply(transforms) if transforms else [] if model else reader.fit()
        graph.edges = [table.arrays for table in self.edge_tables if table.arrays]
        has_times = any(column.kind == "time" for table in self.edge_tables for column in table.transform.columns)
        if has_times and model is None and inductive != bool(data.valid_from):
            fix = "leave out train.inductive false" if data.valid_from else "give data.valid_from and data.test_from"
            reading.note(f"Training sees edges of all times. To hide later ones, {fix}.")
        self._note_copies()
        self.positive = Positive(None)
        if model is None:
            column = reading.used_columns.get("label_column", "")
            self.positive = positive_class(labels.of(graph.cases.train), data.positive_label, column)
        self.label_scale = None
        if isinstance(labels, Quantities) and model is None:
            self.label_scale = (
                LabelScale.fit(labels.values[graph.cases.train]) if len(graph.cases.train) else LabelScale()
            )
        self.spectrum: Spectrum | None = None
        self.vectors_to_come = 0 if model else spectral_width(reading, self.features.width, graph.views[WHOLE])
        counts = labels.of(graph.cases.train).counts()
        if counts.any() and not counts.all():
            absent = [labels.names[number] for number in np.flatnonzero(counts == 0)]
            reading.note(f"No training node has the class {listed(absent)}, so it cannot be learned.")
        _note_isolation(graph.views[WHOLE], reading)

    def _features(self, source: Source, encoding: Encoding, distinct_train: np.ndarray) -> Features:
        graph, data, moments = self.graph, self.reading.data, Moments()
        if graph.cases.periods is not None:
            cutoffs = cutoff_seconds((data.valid_from, data.test_from)) if data.valid_from and data.test_from else None
            for last, view in enumerate(INDUCTIVE_VIEWS):
                moments[view] = Moment(graph.cases.periods <= last, None if cutoffs is None else cutoffs[last])
        if self.model:
            transforms, left_out = self.model.description.transforms, dict[str, str]()
        elif source.kinds:
            transforms, left_out = fit_kinds(source, data, encoding, graph, moments, distinct_train)
        else:
            transforms, left_out = fit_transforms(source, data, encoding, moments.get("train"), distinct_train)
        if source.kinds or transforms.kinds:
            features = apply_kinds(source, transforms, data, encoding, graph, moments)
        else:
            features = apply_features(source, transforms, data, encoding, moments)
        features.treatments |= left_out
        if data.text_model and not any(words.startswith("text: ") for words in features.treatments.values()):
            self.reading.note("data.text_model had no effect: no column is read as text. data.text_columns names some.")
        return features

    def _note_copies(self) -> None:
        of_edges = {name: words for table in self.edge_tables for name, words in table.facts.columns.items()}
        for treatments, setting in ((self.features.treatments, "feature_columns"), (of_edges, "edge_columns")):
            if copies := [name for name, words in treatments.items() if words.endswith(COPIES_LABELS)]:
                self.reading.note(
                    f"Left out as a copy of the label: {listed(copies)}. If that is known before the label is, name it "
                    f"among the columns to use in data.{setting}."
                )

    def add_spectral_features(self) -> None:
        """The slow part, which waits until the graph has passed its checks."""
        graph, features, spectrum = self.graph, self.features, None
        if self.model and (spectrum := self.model.description.spectral):
            vectors = extend_spectrum(graph, spectrum, self.model, self.reading)
        elif self.vectors_to_come:
            spectrum, vectors = fit_spectrum(graph, self.vectors_to_come, stands_alone=not features.width)
        self.vectors_to_come = 0
        if spectrum and spectrum.values:
            self.spectrum, graph.spectral = spectrum, vectors
            features.parts.append(spectral.as_features(vectors) * np.float32(spectrum.scale))
        if not features.width:
            features.parts.append(np.ones((len(graph.ids), 1), np.float32))  # A network needs some input.

    @property
    def spectral_features(self) -> int:
        return len(self.spectrum.values) if self.spectrum else self.vectors_to_come

    def summary(self) -> GraphSummary:
        graph, labels, degrees = self.graph, self.graph.cases.labels, self.graph.views[WHOLE].degrees()
        return GraphSummary(
            nodes=len(graph.ids),
            edges=graph.views[WHOLE].num_edges,
            self_loops_dropped=self.dropped.self_loops,
            duplicates_dropped=self.dropped.duplicates,
            isolated_nodes=int(np.count_nonzero(degrees == 0)),
            largest_degree=int(degrees.max()),
            classes=len(labels.names),
            labelled_nodes=int(labels.present.sum()),
            split={name: int(np.sum(graph.cases.split[labels.present] == n)) for n, name in enumerate(SPLITS)},
            protocol=self.protocol,
            split_origin=self.split_origin,
            columns=self.features.treatments,
            features=self.features.width + self.vectors_to_come,
            spectral_features=self.spectral_features,
            multilabel=labels.multilabel,
            positive_label=None if self.positive.number is None else labels.names[self.positive.number],
            task="regression" if isinstance(labels, Quantities) else self.reading.data.task or "classification",
            task_reason=next(iter(self.reading.task_reason), None),
            kinds=graph.kinds,
            edge_tables=[table.facts for table in self.edge_tables],
            period_edges=None
            if graph.cases.periods is None
            else {
                name: graph.views[view].num_edges for name, view in zip(SPLITS, (*INDUCTIVE_VIEWS, WHOLE), strict=True)
            },
        )

    def profile(self) -> Profile:
        columns = dict(self.features.profiles)
        for table in self.edge_tables:
            columns |= profiles.of_edges(table.transform, table.arrays.values) if table.arrays else {}
        return Profile(columns=columns)

    def traits(self) -> GraphTraits:
        """Of the graph that training sees."""
        graph, train = self.graph, self.graph.cases.train
        counts = graph.cases.labels.of(train).counts()
        regression = isinstance(graph.cases.labels, Quantities)
        labelled = [rows for rows in kind_rows(graph.kinds or {}).values() if graph.cases.labels.present[rows].any()]
        return GraphTraits(
            nodes=int(graph.cases.seen.sum()),
            edges=graph.views.get("train", graph.views[WHOLE]).num_edges,
            features=self.features.width + self.vectors_to_come,
            classes=len(counts),
            train_nodes=len(train),
            train_classes=len(np.unique(graph.cases.labels.values[train]))
            if regression
            else int(np.count_nonzero(counts)),
            feature_kind=self.features.kind(),
            multilabel=graph.cases.labels.multilabel,
            rarest_share=float(counts.min() / len(train)) if len(train) and len(counts) else 0.0,
            regression=regression,
            edge_attributes=bool(graph.edges),
            edge_columns=any(table.transform.columns for table in self.edge_tables),
            kinds=len(graph.kinds or ()) or 1,
            candidates=sum(int(graph.cases.seen[rows].sum()) for rows in labelled) or None,
            valid_nodes=len(graph.cases.valid),
            positive_is_unclear=self.positive.is_unclear,
        )


def _note_isolation(graph: Graph, reading: Reading) -> None:
    isolated = np.count_nonzero(graph.degrees() == 0)
    if 2 * isolated > graph.num_nodes and not any("has no edges" in note for note in reading.notes):
        reading.note(
            f"{isolated:,} of the {graph.num_nodes:,} nodes are isolated, so the graph can say little about them. "
            "Check that the edges are complete, and that each row is one edge with the right two columns as its ends."
        )
