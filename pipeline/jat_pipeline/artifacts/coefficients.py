"""`coefficients/`."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from jat.graph.csr import Graph
from jat.structure.rows import Rows, align
from jat_pipeline.artifacts.artifact import Artifact
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.snapshots import LATEST, Snapshot
from jat_pipeline.errors import InputError
from jat_pipeline.settings.choices import Choices
from jat_pipeline.settings.schema import Values
from jat_pipeline.storage.encoding import table_bytes
from jat_pipeline.storage.manifest import Manifest
from jat_pipeline.storage.pieces import Receipt
from jat_pipeline.storage.records import Record, fingerprint


class PartReceipt(Receipt):
    nonzeros: int = 0
    filled_rows: int = 0
    objective: float | None = None  # These three are the lasso's.
    worst_violation: float = 0.0
    unsolved_rows: int = 0


class CoefficientFacts(Record):
    nonzeros: int
    empty_row_share: float
    objective: float | None = None
    worst_violation: float = 0.0
    unsolved_rows: int = 0
    pieces: dict[str, PartReceipt]  # So that a repair solves only the damaged ones.


class CoefficientsManifest(Manifest):
    STAGE = "coefficients"
    COMMAND = "solve"
    facts: CoefficientFacts


def part_prefix(snapshot: str) -> str:
    """Parquet readers skip names that start with `_`, so the folder reads as the latest snapshot's C."""
    return "part-" if snapshot == LATEST else f"_{snapshot}-part-"


def factors_name(snapshot: str) -> str:
    return "_factors" if snapshot == LATEST else f"_{snapshot}-factors"


def part_bytes(rows: Rows) -> bytes:
    columns = {"row": rows.row.astype(np.int64), "col": rows.col.astype(np.int64), "value": rows.value}
    # Only `row` repeats. A dictionary for the others would triple the time, and make the file larger.
    packing = {"row": "snappy", "col": "snappy", "value": "none"}
    return table_bytes(pa.table(columns), use_dictionary=["row"], write_statistics=["row"], compression=packing)


class StoredCoefficients(Artifact[CoefficientsManifest]):
    manifest_type = CoefficientsManifest

    def check_matches(self, graph: StoredGraph) -> None:
        identity = self.manifest.identity
        same_ids = identity.get("input.node_ids") in (None, graph.facts.ids_fingerprint)
        if identity.get("input.topology") != graph.manifest.topology() or not same_ids:
            raise InputError(
                f"{self.folder} was solved for another graph than {graph.folder}: the edges or the order of the "
                "nodes differ. Run `jat solve` on this graph."
            )

    @property
    def structure(self) -> Values:
        """The settings that shaped C."""
        return {key: value for key, value in self.manifest.identity.items() if key.startswith("structure.")}

    def settle(self, choices: Choices) -> Choices:
        """Adds what solve fixed to a later stage's choices. A choice that says otherwise is refused."""
        self.refuse_other("solved", self.structure, choices.section(*self.structure, "structure.max_neighbors"))
        return choices.over(self.manifest.settings)

    def parts(self, snapshot: str = LATEST, start: int = 0) -> Iterator[Rows]:
        """A snapshot's rows are stored as numbered from 0, and are given as numbered from `start`."""
        for name in self.manifest.files:
            if name.startswith(part_prefix(snapshot)):
                row, col, value = (column.to_numpy() for column in self.load(name).select(["row", "col", "value"]))
                yield Rows(row + start, col + start, value)

    def aligned(self, graph: Graph, snapshots: Sequence[Snapshot] = ()) -> np.ndarray:
        """The `graph` holds the first few `snapshots` side by side, or else just the latest."""
        starts = {each.name: each.start for each in snapshots} or {LATEST: 0}
        parts = (part for name, start in starts.items() for part in self.parts(name, start))
        key = f"c-{fingerprint([self.manifest.identity['input.topology'], starts, self.manifest.content()])}"
        return self.cache.derive(key, (len(graph.indices) + graph.num_nodes,), lambda: [align(graph, parts)])

    def factors(self, snapshot: str = LATEST) -> np.ndarray:
        return self.array(factors_name(snapshot))
