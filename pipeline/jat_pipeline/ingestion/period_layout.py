"""The layout of cases without moments: the whole graph or, if training is inductive, one snapshot for each period."""

from dataclasses import replace

import numpy as np

from jat.tasks.labels import Labels
from jat.tasks.splits import TEST, TRAIN, VALID
from jat_pipeline.artifacts.cases import Cases
from jat_pipeline.artifacts.model import StoredModel
from jat_pipeline.artifacts.snapshots import whole_graph_snapshots
from jat_pipeline.encoders import profiles
from jat_pipeline.encoders.encoder import Cells, Encoder, Moment
from jat_pipeline.ingestion import edge_times
from jat_pipeline.ingestion.adjacency import adjacency
from jat_pipeline.ingestion.edge_evidence import EdgeEvidence
from jat_pipeline.ingestion.edge_table import EdgeTable
from jat_pipeline.ingestion.edge_transforms import EdgeFitter, apply_transforms
from jat_pipeline.ingestion.hindsight import hindsight_checks
from jat_pipeline.ingestion.layout import Layout
from jat_pipeline.ingestion.newcomers import unlabel_newcomers
from jat_pipeline.ingestion.source import Source
from jat_pipeline.ingestion.splitting import split_nodes
from jat_pipeline.runtime.matrices import Matrix
from jat_pipeline.tables.context import Context
from jat_pipeline.tables.times import read_moment


class PeriodLayout(Layout):
    def __init__(self, source: Source, context: Context, inductive: bool, model: StoredModel | None) -> None:
        self._source = source
        self._context = context
        count = len(source.ids)
        unlabel_newcomers(source, context)
        by_time = edge_times.node_periods(source, context, inductive)
        self._split = split_nodes(source, by_time, context, model)
        self.split_origin = self._split.origin
        self.protocol = f"{'inductive' if inductive else 'transductive'}, {self._split.words}"
        self.cases = of_nodes = Cases(source.labels, self._split.of_nodes)
        self._periods = None
        if inductive:
            self._periods = np.maximum(of_nodes.split, TRAIN) if by_time is None else by_time
            edge_times.delay_until_both_ends(source.edges, self._periods)
            # A dated node is scored at the end of its own period. Any other is scored on the whole graph.
            self.cases = of_nodes.in_each_period(self._periods, scored_in=TEST if by_time is None else by_time)
        self.snapshots = whole_graph_snapshots(count, inductive)
        last_periods = (TRAIN, VALID, TEST) if inductive else (TEST,)
        self.whole_graphs = [adjacency(context.engine, source.edges, count, period) for period in last_periods]
        self.whole = self.whole_graphs[-1]
        self.training_edges = self.whole_graphs[0].num_edges

        if model:
            transforms = model.description.edges if model.reads_edges else None
            self.tables = apply_transforms(source, transforms) if transforms else []
        else:
            evidence = EdgeEvidence(source.labels, self._split.distinct_train, of_nodes.valid, self.whole.degrees())
            fitter = EdgeFitter(source, evidence, self.training_edges, inductive)
            read = [table for table in source.edges if not table.is_adjacency]
            self.tables = [fitter.fit(table) for table in read]
            self._check_times(read, inductive and by_time is not None)
        self.edges = [table.transform for table in self.tables if table.arrays]
        self.edge_arrays = [table.arrays for table in self.tables if table.arrays]

    def _check_times(self, tables: list[EdgeTable], hides_later: bool) -> None:
        """Refuses labels that timed edges give away, or else says what the score assumes of them."""
        labels = self._source.labels
        checks = hindsight_checks(tables) if labels.present.any() else []
        for check in checks:
            if found := check.find(labels):
                raise check.refusal(found)
        if checks:
            last = max(checks, key=lambda check: check.latest)
            until = "the end of its period" if hides_later else last.in_words(last.latest)
            self._context.note(
                f"The labels have no time, so the score assumes that a node's edges up to {until} came before its "
                "label. To predict what happens next, set data.outcome and data.horizon."
            )

    def training_labels(self) -> tuple[Labels, np.ndarray]:
        return self._source.labels, self._split.distinct_train

    def training_moment(self, kind: slice) -> Moment | None:
        return self._ends_of_periods(kind)[0]

    def _ends_of_periods(self, kind: slice) -> list[Moment | None]:
        """One for each snapshot. The last is the present."""
        if self._periods is None:
            return [None]
        context = self._context
        cutoffs = context.data.valid_from, context.data.test_from
        earlier = [
            Moment(self._periods[kind] <= period, read_moment(cutoff, context) if cutoff else None)
            for period, cutoff in enumerate(cutoffs, TRAIN)
        ]
        return [*earlier, None]

    def encoded_by_row(self, kind: slice, encoder: Encoder, cells: Cells) -> Matrix:
        around = (kind.start, self.whole.num_nodes - kind.stop), (0, 0)
        parts = (encoder.transform(replace(cells, moment=moment))[0] for moment in self._ends_of_periods(kind))
        return np.vstack([np.pad(part, around) for part in parts])

    def edge_profiles(self) -> profiles.Profiles:
        found = profiles.Profiles()
        for transform, arrays in zip(self.edges, self.edge_arrays, strict=True):
            found |= profiles.of_edges(transform, arrays.values)
        return found
