"""`coefficients/`."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from jat.graph.csr import Graph
from jat.structure.rows import Rows, align
from jat_pipeline.artifacts.artifact import Stored
from jat_pipeline.artifacts.graph import WHOLE, StoredGraph
from jat_pipeline.errors import InputError
from jat_pipeline.settings.choices import Choices
from jat_pipeline.settings.values import show
from jat_pipeline.storage.encoding import table_bytes


def view_prefix(view: str) -> str:
    """Parquet readers skip names that start with `_`, so the folder reads as the whole graph's C."""
    return f"_{view}-" if view else ""


def factors_name(view: str) -> str:
    return f"_{view}-factors" if view else "_factors"


def part_bytes(rows: Rows) -> bytes:
    columns = {"row": rows.row.astype(np.int64), "col": rows.col.astype(np.int64), "value": rows.value}
    return table_bytes(pa.table(columns))


class StoredCoefficients(Stored):
    stage = "coefficients"

    def check_matches(self, graph: StoredGraph) -> None:
        identity = self.manifest.identity
        same_ids = identity.get("input.node_ids") in (None, graph.facts["ids_fingerprint"])
        if identity["input.topology"] != graph.topology_fingerprint() or not same_ids:
            raise InputError(
                f"{self.folder} was solved for another graph than {graph.folder}: the edges or the order of the "
                "nodes differ. Run `jat solve` on this graph."
            )

    @property
    def structure(self) -> dict[str, object]:
        """The settings that shaped C."""
        return {key: value for key, value in self.manifest.identity.items() if key.startswith("structure.")}

    def settle(self, choices: Choices) -> Choices:
        """A later stage's choices, with what solve fixed. One that says otherwise is refused."""
        for key, made in self.structure.items():
            if choices.values.get(key, made) != made:
                raise InputError(
                    f"{self.folder} was solved with {key} {show(made)}, not {show(choices.values[key])}. "
                    "Run `jat solve` with that setting, or leave it out here."
                )
        return choices.over(
            {key: value for key, value in self.manifest.settings.items() if key.startswith("structure.")}
        )

    def parts(self, view: str = WHOLE) -> Iterator[Rows]:
        for name in self.manifest.files:
            if name.startswith(f"{view_prefix(view)}part-"):
                table = pq.read_table(self.file(name))
                yield Rows(*(table[column].to_numpy() for column in ("row", "col", "value")))

    def aligned(self, graph: Graph, view: str = WHOLE) -> np.ndarray:
        key = f"c-{self.manifest.identity['input.topology']}-{view}-{self.manifest.content()}".replace("/", "")
        return self.cache.derive(key, (len(graph.indices) + graph.num_nodes,), lambda: [align(graph, self.parts(view))])

    def factors(self, view: str = WHOLE) -> np.ndarray:
        return self.array(factors_name(view))
