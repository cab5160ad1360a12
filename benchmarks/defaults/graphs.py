"""The real graphs, as they lie under JAT_DATA, and how each gets its three runs."""

import os
from dataclasses import dataclass
from pathlib import Path

from jat_pipeline.settings.schema import Values


@dataclass(frozen=True)
class Case:
    source: str
    varied: str  # The setting that differs between its runs.
    labels: str | None = None

    def path(self) -> Path:
        return Path(os.environ.get("JAT_DATA", "."), self.source)

    def settings(self, run: int) -> Values:
        return {self.varied: run} | ({"data.labels": str(self.path().with_name(self.labels))} if self.labels else {})


GRAPHS = {
    "tolokers": Case("tolokers/tolokers.npz", "data.split_index"),
    "minesweeper": Case("minesweeper/minesweeper.npz", "data.split_index"),
    "squirrel_filtered": Case("squirrel_filtered/squirrel_filtered.npz", "data.split_index"),
    "Photo": Case("Photo", "data.split_seed"),
    "actor": Case("actor/actor.npz", "data.split_index"),
    "ogbn-arxiv": Case("ogbn_arxiv", "train.seed"),
    "Cora": Case("Cora", "train.seed"),
    "CiteSeer": Case("CiteSeer", "train.seed"),
    "PubMed": Case("PubMed", "train.seed"),
    "CS": Case("CS", "data.split_seed"),
    "blogcatalog": Case("blogcatalog/edges.csv", "data.split_seed", "group-edges.csv"),
}
