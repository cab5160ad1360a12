"""What the layouts of edges with and without times have in common."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from jat.tasks.labels import Labels, Quantities
from jat.tasks.splits import sample
from jat_pipeline.artifacts.graph import CARRIED_IDS
from jat_pipeline.artifacts.model import label_digests
from jat_pipeline.encoders.encoder import Moment
from jat_pipeline.encoders.profiles import Profiles
from jat_pipeline.ingestion.edge_cases.cases import EdgeCases
from jat_pipeline.ingestion.edge_cases.histories import EdgeHistoryMaker
from jat_pipeline.ingestion.edge_cases.own_columns import OwnColumns
from jat_pipeline.ingestion.edge_transforms import PreparedTable
from jat_pipeline.ingestion.features import Features
from jat_pipeline.ingestion.timed import known_labels
from jat_pipeline.ingestion.timed.events import Measure, measured
from jat_pipeline.ingestion.timed.histories import History, HistoryMaker
from jat_pipeline.ingestion.timed.layout import TimedLayout, labels_at
from jat_pipeline.runtime.arrow import as_array
from jat_pipeline.storage.encoding import table_bytes
from jat_pipeline.storage.folder import checksum_file
from jat_pipeline.storage.records import Checksum

_CASES_TO_PROFILE = 100_000


class EdgeLayout(TimedLayout):
    WHOSE_HISTORIES = "the edges and labels of each edge's ends and pair"

    def __init__(self, cases: EdgeCases) -> None:
        self._edges = cases
        self._own = OwnColumns(cases)
        super().__init__(cases)
        of_rows = self._case_of_row
        self.cases = replace(
            self.cases,
            targets=self._rows.targets,
            file_rows=np.append(cases.file_rows, -1)[of_rows],
            repeats=np.append(cases.repeats, np.int32(-1))[of_rows],
        )
        # The histories are made after the engine's tables have gone.
        prepared = self.tables[0]
        stored = cases.table.engine.query(f"SELECT {', '.join(prepared.values)} FROM {cases.table.name}")
        values = [column.cast("float64").to_numpy() for column in stored.columns]
        self._own_measures = measured(prepared.transform, values, cases.order[of_rows[self._rows.edges]])

    @abstractmethod
    def _moment_of_columns(self) -> Moment | None:
        """What training may know of the cases' own columns."""

    @abstractmethod
    def _label_histories(
        self, maker: EdgeHistoryMaker, values: np.ndarray, measures: list[Measure]
    ) -> Iterator[History]:
        """`values` are the `measures` of each case's label, and NaN where it has none."""

    @abstractmethod
    def _profiled_cases(self) -> np.ndarray:
        """Marks the cases on whose columns drift is measured."""

    def _fit_tables(self) -> list[PreparedTable]:
        edges = self._edges
        # An edge that is listed twice would vouch for itself in the check for leaks. So of a pair's edges at one
        # moment, the check reads one for each label that they have.
        digests = label_digests(edges.labels.of(self._train), len(edges.labels.names))
        moments = edges.moments[self._train]
        listings = np.stack([edges.pair_keys[self._train], moments.view(np.int64), digests.view(np.int64)])
        order = np.lexsort(listings)
        distinct = order[np.diff(listings[:, order], prepend=-1).any(0)]
        self._own.fit(np.sort(self._train[distinct]), self._moment_of_columns())
        first, *others = super()._fit_tables()
        return [replace(first, copies=self._own.copies), *others]

    def training_labels(self) -> tuple[Labels, np.ndarray]:
        """Each node has the mean or the rarest of its edges' labels, which a column such as `ever_fraud` would copy.

        Such a column knows the later labels too, so all of them count.
        """
        labels = self._given.labels
        known = np.flatnonzero(labels.present)
        count = self.whole.num_nodes
        nodes = self._edges.ends[:, known].ravel()
        cases = np.tile(known, 2)
        if isinstance(labels, Quantities):
            with np.errstate(invalid="ignore"):
                means = np.bincount(nodes, labels.values[cases], count) / np.bincount(nodes, minlength=count)
            return labels.like(means), np.unique(nodes)
        if not labels.multilabel:
            commonest_first = np.argsort(-labels.counts()[labels.values[cases]], kind="stable")
            nodes = nodes[commonest_first]
            cases = cases[commonest_first]
        chosen = np.full(count, -1)
        chosen[nodes] = cases
        return labels_at(labels, chosen), np.flatnonzero(chosen >= 0)

    def add_histories(self, features: Features) -> None:
        profiled = sample(np.flatnonzero(self._profiled_cases()), _CASES_TO_PROFILE)
        has_dates = self._log.dated and self._edges.table.time_column is not None
        self._own.add_to(features, self._case_of_row, profiled, has_dates)
        first = self.tables[0]
        facts = first.facts.model_copy(update={"columns": first.facts.columns | self._own.treatments})
        self.tables[0] = replace(first, facts=facts)
        super().add_histories(features)

    def _further_histories(self, classes: list[str]) -> tuple[HistoryMaker, Iterator[History]]:
        rows = self._rows
        transforms = [table.transform for table in self.tables]
        maker = EdgeHistoryMaker(
            self._log, self._rhythm.unit, rows.nodes, rows.moments, self._series, rows.targets, transforms[0]
        )
        is_number = known_labels.are_numbers(self._given.labels, self._edges.model)
        measures = known_labels.label_measures(classes, is_number)
        return maker, chain(
            *map(maker.of_pairs, transforms, self._events),
            maker.comparisons(self._events[0], self._own_measures),
            self._label_histories(maker, self._label_values(classes, is_number), measures),
        )

    def _label_values(self, classes: list[str], is_number: bool) -> np.ndarray:
        """An edge that has lost its label since training gets the one that the model has kept."""
        labels = self._given.labels
        values = known_labels.label_values(labels, classes, is_number)
        values[:, ~labels.present] = np.nan
        if model := self._edges.model:
            is_kept = model.had_labels(self._edges.past) & ~labels.present
            kept = Labels(model.description.classes, as_array(model.past_cases["label"])[self._edges.past[is_kept]])
            values[:, is_kept] = known_labels.label_values(kept, classes, is_number)
        return values

    def edge_profiles(self) -> Profiles:
        return self._recent_profiles(self.tables[1:]) | self._own.profiles

    def save_files(self, directory: Path) -> dict[str, Checksum]:
        files = super().save_files(directory)
        if (ids := self._own.carried_ids()).num_columns:
            (directory / CARRIED_IDS).write_bytes(table_bytes(ids))
            files[CARRIED_IDS] = checksum_file(directory / CARRIED_IDS)
        return files
