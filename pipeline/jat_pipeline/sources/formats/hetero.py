"""PyG's `HeteroData`, as `in_memory` saves it: `node/NUMBER/NAME` and `edge/NUMBER/NAME`, with their kinds' names."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from jat_pipeline.errors import InputError, listed
from jat_pipeline.settings.schema import Data
from jat_pipeline.settings.tables import EdgeSettings
from jat_pipeline.sources.arrays import Npz, checked_ends
from jat_pipeline.sources.formats.npz import Entries, edge_columns, nodes_in
from jat_pipeline.sources.kinds import combined
from jat_pipeline.sources.source import EdgeRows, Source
from jat_pipeline.tables.reading import Reading

SUFFIX = ".hetero.npz"


def find_files(path: Path, data: Data) -> dict[str, Path] | None:
    return {"graph": path} if path.name.endswith(SUFFIX) else None


def read(files: dict[str, Path], reading: Reading) -> Source:
    file, chosen = Npz(files["graph"]), reading.data.label_kind
    kinds, parts = file["kinds"].tolist(), {}
    if chosen is not None and chosen not in kinds:
        raise InputError(f"data.label_kind is {chosen!r}, and the kinds are {listed(kinds)}. Choose one of those.")
    for kind in sorted(kinds):
        entries = Entries(file, f"node/{kinds.index(kind)}/")
        parts[kind] = nodes_in(entries, None, 0, reading, labelled=chosen in (None, kind))
    tables = []
    for number, (source, relation, target) in enumerate(file["relations"].tolist()):
        entries, where = Entries(file, f"edge/{number}/"), f"The edges {source} {relation} {target}"
        edges = np.asarray(entries.array("edgeindex"))
        first, second = (
            checked_ends(edges[[side, side]], len(parts[kind].ids), f"{where}, at their {kind} end")[0]
            for side, kind in enumerate((source, target))
        )
        data = replace(reading.data, source_kind=source, target_kind=target)
        settings = EdgeSettings(f"{source}-{relation}-{target}", None, data)
        tables.append((EdgeRows(settings, slice(0), edge_columns(entries, len(first), reading)), first, second))
    return combined(parts, tables)
