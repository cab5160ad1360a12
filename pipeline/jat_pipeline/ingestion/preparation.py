"""From a source as it was read to a graph as it will be stored: its cases, adjacency, features and edge values."""

from pathlib import Path

import numpy as np

from jat.graph import spectral
from jat.tasks.labels import Quantities
from jat.tasks.splits import SPLITS, TRAIN
from jat.tasks.task import LabelScale
from jat.training.scaling import column_scaling, sparse_scaling
from jat_pipeline.artifacts.cases import Cases
from jat_pipeline.artifacts.graph import GraphContent
from jat_pipeline.artifacts.graph_records import INDUCTIVE_VIEWS, WHOLE, GraphDescription, GraphSummary, Spectrum
from jat_pipeline.artifacts.model import StoredModel
from jat_pipeline.artifacts.profile import Profile
from jat_pipeline.encoders import profiles
from jat_pipeline.errors import InputError, listed
from jat_pipeline.ingestion import edge_times
from jat_pipeline.ingestion.adjacency import adjacency
from jat_pipeline.ingestion.edge_evidence import EdgeEvidence
from jat_pipeline.ingestion.edge_transforms import EdgeFitter, PreparedTable, apply_transforms
from jat_pipeline.ingestion.kind_features import node_features
from jat_pipeline.ingestion.positive_class import Positive, positive_class
from jat_pipeline.ingestion.quantities import task_reason
from jat_pipeline.ingestion.screening import check_named_columns
from jat_pipeline.ingestion.source import Source
from jat_pipeline.ingestion.spectral import extend_spectrum, fit_spectrum, spectral_width
from jat_pipeline.ingestion.splitting import split_nodes
from jat_pipeline.settings.presets import GraphTraits
from jat_pipeline.storage.records import Checksum
from jat_pipeline.tables.context import Context

# The settings that a model passes on for reading a later graph, besides its schema.
_CARRIED = (
    "source_column",
    "target_column",
    "id_column",
    "label_column",
    "split_column",
    "label_separator",
    "multilabel",
    "missing_labels",
    "unknown_nodes",
    "source_kind",
    "target_kind",
    "types",
)


class PreparedGraph:
    """With a `model`, its stored transforms are applied and none are fitted. Only `save` writes anything."""

    def __init__(self, source: Source, context: Context, inductive: bool, model: StoredModel | None) -> None:
        self.source = source
        self.context = context
        self.model = model
        data = context.data
        labels = source.labels
        if not len(source.ids):
            raise InputError("The source has no nodes. Check that it is the right file.")
        if labels.multilabel and data.task == "regression":
            raise InputError("data.task is regression, and these nodes have several labels. Remove the setting.")
        if model is None:
            check_named_columns(source, data)

        edge_times.drop_later_edges(source, context)
        periods = edge_times.node_periods(source, context, inductive)
        self.split = split_nodes(source, periods, context, model)
        if inductive:
            periods = np.maximum(self.split.of_nodes, TRAIN) if periods is None else periods
            edge_times.delay_until_both_ends(source.edges, periods)
        self.cases = Cases(labels, self.split.of_nodes, periods if inductive else None)

        views = {WHOLE: adjacency(context.engine, source.edges, len(source.ids))}
        for period, view in enumerate(INDUCTIVE_VIEWS if inductive else ()):
            views[view] = adjacency(context.engine, source.edges, len(source.ids), period)
        self.content = GraphContent(source.ids, views, self.cases, kinds=source.kinds)
        self.edge_tables = self._edge_tables(inductive)
        self.content.edges = [table.arrays for table in self.edge_tables if table.arrays]
        self.self_loops = sum(table.count("source = target") for table in source.edges)
        self.edge_rows = sum(table.count() for table in source.edges)
        for table in source.edges:  # The features need the memory more.
            table.drop()

        transforms = model.description.transforms if model else None
        self.features = node_features(source, self.content, self.split.distinct_train, transforms, context)
        self.spectrum: Spectrum | None = None
        self.vectors_to_come = 0 if model else spectral_width(context, self.features.width, views[WHOLE])
        self.positive = Positive(None)
        if model is None:
            column = source.claimed.get("label_column", "")
            self.positive = positive_class(labels.of(self.cases.train), data.positive_label, column)
        self._note_what_may_surprise(inductive)

    def _edge_tables(self, inductive: bool) -> list[PreparedTable]:
        if self.model:
            transforms = self.model.description.edges if self.model.reads_edges else None
            return apply_transforms(self.source, transforms) if transforms else []
        degrees = self.content.views[WHOLE].degrees()
        evidence = EdgeEvidence(self.cases.labels, self.split.distinct_train, self.cases.valid, degrees)
        fitter = EdgeFitter(self.source, evidence, self.content.training_topology.num_edges, inductive)
        return [fitter.fit(table) for table in self.source.edges if not table.is_adjacency]

    def _note_what_may_surprise(self, inductive: bool) -> None:
        note = self.context.note
        data = self.context.data
        labels = self.cases.labels
        has_times = any(column.kind == "time" for table in self.edge_tables for column in table.transform.columns)
        if has_times and self.model is None and inductive != bool(data.valid_from):
            fix = "leave out train.inductive false" if data.valid_from else "give data.valid_from and data.test_from"
            note(f"Training sees edges of all times. To hide later ones, {fix}.")
        of_edges = [name for table in self.edge_tables for name in table.copies]
        for copies, setting in ((self.features.copies, "feature_columns"), (of_edges, "edge_columns")):
            if copies:
                note(
                    f"Left out as a copy of the label: {listed(copies)}. If that is known before the label is, name it "
                    f"among the columns to use in data.{setting}."
                )
        counts = labels.of(self.cases.train).counts()
        if counts.any() and not counts.all():
            absent = [labels.names[number] for number in np.flatnonzero(counts == 0)]
            note(f"No training node has the class {listed(absent)}, so it cannot be learned.")
        degrees = self.content.views[WHOLE].degrees()
        if not self.edge_rows:
            note("The source has no edges, so each node is classified alone.")
        elif 2 * (isolated := np.count_nonzero(degrees == 0)) > len(degrees):
            note(
                f"{isolated:,} of the {len(degrees):,} nodes are isolated, so the graph can say little about them. "
                "Check that the edges are complete, and that each row is one edge with the right two columns as its "
                "ends."
            )

    def add_spectral_features(self) -> None:
        """This is the slow part, which waits until the graph has passed its checks."""
        spectrum = self.model.description.spectral if self.model else None
        if self.model and spectrum:
            vectors = extend_spectrum(self.content, spectrum, self.model, self.context)
        elif self.vectors_to_come:
            spectrum, vectors = fit_spectrum(self.content, self.vectors_to_come, stands_alone=not self.features.width)
        self.vectors_to_come = 0
        if spectrum and spectrum.values:
            self.spectrum = spectrum
            self.content.spectral = vectors
            self.features.add(spectral.as_features(vectors) * np.float32(spectrum.scale))
        if not self.features.width:
            self.features.add(np.ones((len(self.source.ids), 1), np.float32))  # A network needs some input.

    @property
    def spectral_features(self) -> int:
        return len(self.spectrum.values) if self.spectrum else self.vectors_to_come

    def summary(self) -> GraphSummary:
        views = self.content.views
        cases = self.cases
        labels = self.cases.labels
        degrees = views[WHOLE].degrees()
        period_edges = None
        if cases.periods is not None:
            period_edges = {name: views.get(name, views[WHOLE]).num_edges for name in SPLITS}
        return GraphSummary(
            nodes=len(degrees),
            edges=views[WHOLE].num_edges,
            self_loops_dropped=self.self_loops,
            duplicates_dropped=self.edge_rows - self.self_loops - views[WHOLE].num_edges,
            isolated_nodes=int(np.count_nonzero(degrees == 0)),
            largest_degree=int(degrees.max()),
            classes=len(labels.names),
            labelled_nodes=int(labels.present.sum()),
            split={name: int(np.sum(cases.split[labels.present] == number)) for number, name in enumerate(SPLITS)},
            split_origin=self.split.origin,
            protocol=f"{'transductive' if cases.periods is None else 'inductive'}, {self.split.words}",
            columns=self.features.treatments,
            features=self.features.width + self.vectors_to_come,
            spectral_features=self.spectral_features,
            multilabel=labels.multilabel,
            positive_label=None if self.positive.number is None else labels.names[self.positive.number],
            task="regression" if isinstance(labels, Quantities) else self.context.data.task or "classification",
            task_reason=task_reason(labels, self.source.claimed.get("label_column", ""), self.context),
            kinds=self.source.kinds,
            edge_tables=[table.facts for table in self.edge_tables],
            period_edges=period_edges,
        )

    def traits(self) -> GraphTraits:
        """The traits of the graph that training sees."""
        labels = self.cases.labels
        train = self.cases.train
        seen = self.cases.seen
        counts = labels.of(train).counts()
        regression = isinstance(labels, Quantities)
        labelled = [rows for kind, rows in self.source.rows.items() if kind and labels.present[rows].any()]
        return GraphTraits(
            nodes=int(seen.sum()),
            edges=self.content.training_topology.num_edges,
            features=self.features.width + self.vectors_to_come,
            classes=len(counts),
            train_nodes=len(train),
            train_classes=len(np.unique(labels.values[train])) if regression else int(np.count_nonzero(counts)),
            feature_kind=self.features.kind(),
            multilabel=labels.multilabel,
            rarest_share=float(counts.min() / len(train)) if len(train) and len(counts) else 0.0,
            regression=regression,
            edge_attributes=bool(self.content.edges),
            edge_columns=any(table.transform.columns for table in self.edge_tables),
            kinds=len(self.source.nodes),
            candidates=sum(int(seen[rows].sum()) for rows in labelled) or None,
            valid_nodes=len(self.cases.valid),
            positive_is_unclear=self.positive.is_unclear,
        )

    def _description(self) -> GraphDescription:
        features = self.features
        labels = self.cases.labels
        train = self.cases.train
        carried = {name: getattr(self.context.data, name) for name in _CARRIED} | self.source.claimed
        carried.pop("time_column", None)
        label_scale = None
        if isinstance(labels, Quantities) and self.model is None:
            label_scale = LabelScale.fit(labels.values[train]) if len(train) else LabelScale()
        return GraphDescription(
            classes=labels.names,
            positive=self.positive.number,
            transforms=features.transforms,
            spectral=self.spectrum,
            norm_width=features.transforms.matrix_width or features.width - self.spectral_features or features.width,
            carried_settings={f"data.{name}": value for name, value in carried.items() if value is not None},
            source_schema=self.source.schema(),
            as_of={table.transform.name: table.as_of for table in self.edge_tables if table.as_of},
            label_scale=label_scale,
            edges=[table.transform for table in self.edge_tables if table.arrays],
            wide_columns=features.wide_columns(),
        )

    def save(self, directory: Path) -> dict[str, Checksum]:
        features = self.features
        seen = self.cases.seen
        count = len(self.source.ids)
        columns = dict(features.profiles)
        for table in self.edge_tables:
            if table.arrays:
                columns |= profiles.of_edges(table.transform, table.arrays.values)
        profile = Profile(columns=columns)
        views = {view: features.in_view(view) for view in (WHOLE, *features.earlier)}
        if features.is_sparse():
            matrices = {view: each.as_sparse() for view, each in views.items()}
            scaling = sparse_scaling(matrices.get("train", matrices[WHOLE]), seen)
            return self.content.save(directory, self._description(), matrices.items(), scaling, profile)
        scaling = column_scaling(views.get("train", features).dense_blocks(count), seen, features.width)
        blocks = ((view, each.dense_blocks(count)) for view, each in views.items())
        return self.content.save(directory, self._description(), blocks, scaling, profile)
