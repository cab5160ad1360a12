"""What `graph/` and `coefficients/` hold when the task is to recommend links.

Every edge has a period. The edges up to the training period are scored against the validation period's links, those
up to the validation period against the test's, and all of them together give the lists.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from jat.links.columns import as_marks
from jat.links.known import Description, Known, Relation
from jat.links.likeness import Likes
from jat.links.signals import Alike
from jat.links.sparse_rows import from_parts, without
from jat.tasks.splits import SPLITS, TEST
from jat_pipeline.artifacts.coefficients import StoredCoefficients, factors_name, part_prefix
from jat_pipeline.artifacts.edges import edge_array_name
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.graph_records import LinkRules
from jat_pipeline.artifacts.snapshots import LATEST
from jat_pipeline.errors import InputError
from jat_pipeline.storage.encoding import table_bytes

_PARTS = "ends", "values", "periods"


@dataclass(frozen=True)
class LinkGraph:
    stored: StoredGraph

    @property
    def rules(self) -> LinkRules:
        if (rules := self.stored.description.links) is None:
            raise InputError(f"{self.stored.folder} was not ingested for links. Ingest it with data.task links.")
        return rules

    @property
    def periods(self) -> list[int]:
        """Those up to which edges are read. A later graph holds nothing out, so it has only the last."""
        return list(range(len(SPLITS))) if self.rules.holds_out else [TEST]

    @property
    def kinds(self) -> tuple[str, str]:
        """Those at the two ends of the links."""
        return (self.stored.description.edges or [])[self.rules.table].kinds

    @property
    def sources_and_targets(self) -> tuple[range, range]:
        sources, targets = (range(self.stored.facts.nodes)[self.stored.kind_rows[kind]] for kind in self.kinds)
        return sources, targets

    def check_holds_out(self) -> None:
        if not self.rules.holds_out:
            raise InputError(f"{self.stored.folder} was read for `jat predict`, and holds out no link. Ingest it anew.")

    def known(self, period: int) -> Known:
        """Returns all that may be read up to the end of a period."""
        rules = self.rules
        tables = [self._relation(number, 0, period) for number in range(len(self.stored.description.edges or ()))]
        links = tables.pop(rules.table)
        return Known(links, tables, self._marks if self._has_columns() else None, rules.repeats, rules.reciprocates)

    def held_out(self, period: int) -> csr_array:
        """Returns the links of a period. Unless pairs recur, those that were known before do not count."""
        links = self._relation(self.rules.table, period, period).weights
        if self.rules.repeats:
            return links
        return without(links, self._relation(self.rules.table, 0, period - 1).weights)

    def _relation(self, number: int, first: int, last: int) -> Relation:
        """Returns the edges of a table from the period `first` to the period `last`."""
        transform = (self.stored.description.edges or [])[number]
        ends, times, periods = (self.stored.array(edge_array_name(number, part)) for part in _PARTS)
        kept = (periods >= first) & (periods <= last)
        ages = None
        if (times_of := self.rules.times) and len(times):
            ages = np.maximum(times_of.ends[last] - times[0, kept], 0) / times_of.horizon
        sources, targets = (self.stored.kind_rows[kind] for kind in transform.kinds)
        nodes = self.stored.facts.nodes
        return Relation(transform.name, nodes, sources, targets, transform.directed, ends[:, kept], ages)

    def _has_columns(self) -> bool:
        """Whether the kind at either end of the links has any."""
        transforms = self.stored.description.transforms
        by_kind = transforms.kinds or {"": transforms}
        return any(by_kind[kind].matrix_width or by_kind[kind].columns for kind in self.kinds)

    def _marks(self) -> csr_array:
        return as_marks(self.stored.features(), self.stored.kind_rows.values())


def _period_name(period: int) -> str:
    return LATEST if period == TEST else SPLITS[period]


def eigenvectors_name(period: int) -> str:
    return factors_name(_period_name(period))


def column_vectors_name(period: int) -> str:
    return f"{eigenvectors_name(period)}-of-columns"


def likes_prefix(period: int, number: int, description: Description) -> str:
    """Returns how the files of one description's likes begin. Only the final C of the links is not hidden."""
    name = _period_name(TEST if description.is_constant else period)
    return part_prefix(f"{name}{number}" if number else name)


def likes_bytes(likes: Likes) -> bytes:
    columns = {"row": likes.row.astype(np.int64), "col": likes.col.astype(np.int64)}
    table = pa.table(columns | {"value": likes.value, "cosine": likes.cosine})
    packing = {"row": "snappy", "col": "snappy", "value": "snappy", "cosine": "none"}
    return table_bytes(table, use_dictionary=["row"], write_statistics=["row"], compression=packing)


@dataclass(frozen=True)
class SolvedLinks:
    """A graph with its C. It pickles as just their places, so that a Ray task can take it along."""

    graph: LinkGraph
    coefficients: StoredCoefficients

    def check_matches(self) -> None:
        if self.coefficients.manifest.identity.get("input.graph") != self.graph.stored.manifest.content():
            raise InputError(
                f"{self.coefficients.folder} was solved for another graph than {self.graph.stored.folder}. "
                "Run `jat solve` on this graph."
            )

    def alike(self, prefix: str) -> Alike:
        """Reads one description's parts, which follow each other in the order of their rows."""
        nodes = self.graph.stored.facts.nodes
        counts = np.zeros(nodes + 1, np.int64)
        parts = []
        for name in (name for name in self.coefficients.manifest.files if name.startswith(prefix)):
            row, col, value, cosine = (column.to_numpy() for column in self.coefficients.load(name).columns)
            rows, found = np.unique(row, return_counts=True)
            counts[rows + 1] = found
            parts.append((col.astype(np.int32), value.copy(), cosine.copy()))
        columns, values, cosines = map(np.concatenate, zip(*parts, strict=True))
        return Alike(*(from_parts(counts.cumsum(), columns, data, nodes) for data in (values, cosines)))
