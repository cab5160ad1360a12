"""OGB's raw layouts: CSV, with one kind of node or several, and binary.

OGB's own loaders prompt, unpickle and can delete the folder, and importing the package starts a version check over
the network.
"""

import csv
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from jat.tasks.splits import SPLITS
from jat_pipeline.errors import InputError, refusing
from jat_pipeline.importers.arrays import Npz
from jat_pipeline.importers.formats.documents import decoded, unpacked
from jat_pipeline.importers.imported import GraphFiles, ImportedEdges, ImportedGraph, ImportedNodes
from jat_pipeline.importers.numbered import add_attributes, as_relation, mask_of, numbered_edges, numbered_nodes
from jat_pipeline.settings.schema import Data

_SIGNS = ("edge.csv.gz", "num-node-list.csv.gz", "num-node-dict.csv.gz", "data.npz")


def published_data_sets() -> dict[str, dict[str, str]]:
    """Reads the ogb package's table of its node data sets, which is empty if the package is not installed."""
    package = find_spec("ogb")
    if package is None or package.origin is None:
        return {}
    with (Path(package.origin).parent / "nodeproppred" / "master.csv").open() as file:
        fields, *columns = zip(*csv.reader(file), strict=True)
    return {column[0]: dict(zip(fields, column, strict=True)) for column in columns}


def find(folder: Path, data: Data) -> GraphFiles | None:
    root = folder.parent if folder.name == "raw" else folder
    if not any((root / "raw" / name).exists() for name in _SIGNS):
        return None
    lists = [*root.glob("split/*/train.csv.gz"), *root.glob("split/*/*/train.csv.gz")]
    splits = sorted({root / "split" / path.relative_to(root).parts[1] for path in lists})
    if splits and data.split_index >= len(splits):
        raise InputError(f"{root} has {len(splits)} split(s), so data.split_index must be below that.")
    split = splits[data.split_index] if splits else root / "split"
    paths = sorted([*root.glob("raw/**/*.csv.gz"), *root.glob("raw/*.npz"), *split.rglob("*.csv.gz")])
    return GraphFiles(paths, partial(_read, root, split, data))


def _read(root: Path, split: Path, data: Data) -> ImportedGraph:
    raw = root / "raw"
    notes: list[str] = []
    if (raw / "num-node-dict.csv.gz").exists():
        nodes, edges = _several_kinds(raw, split, data, notes)
    else:
        count = _node_count(_array(raw, "num_nodes_list", "num-node-list", np.int64, required=True), raw)
        nodes = {"": _nodes(count, raw, raw, split, data)}
        edges = [_edges(raw, (count, count), notes)]
    if _is_published_as_undirected(root):
        edges = [replace(table, directed=False) for table in edges]
    return ImportedGraph(nodes, edges, notes)


def _is_published_as_undirected(root: Path) -> bool:
    """The files do not say so. A published data set is known by the names of its folder and of its split."""
    return any(
        facts["download_name"] in root.resolve().name and (root / "split" / facts["split"]).is_dir()
        for facts in published_data_sets().values()
        if facts["add_inverse_edge"] == "True"
    )


def _several_kinds(
    raw: Path, split: Path, data: Data, notes: list[str]
) -> tuple[dict[str, ImportedNodes], list[ImportedEdges]]:
    def rows_of(name: str) -> list[list[str]]:
        path = raw / f"{name}.csv.gz"
        return list(csv.reader(decoded(unpacked(path), None, path, notes).splitlines()))

    with refusing(
        f"The kinds and relations that {raw} lists do not fit together", "Fetch it again.", ValueError, KeyError
    ):
        columns = zip(*rows_of("num-node-dict"), strict=True)
        counts = {kind: _node_count(np.array(sizes, np.int64), raw) for kind, *sizes in sorted(columns)}
        relations = {
            (source, name, target): (counts[source], counts[target])
            for source, name, target in sorted(rows_of("triplet-type-list"))
        }
    nodes = {
        kind: _nodes(count, raw / "node-feat" / kind, raw / "node-label" / kind, split / kind, data)
        for kind, count in counts.items()
    }
    edges = [
        as_relation(_edges(raw / "relations" / "___".join(relation), sizes, notes), *relation)
        for relation, sizes in relations.items()
    ]
    return nodes, edges


def _node_count(sizes: np.ndarray, raw: Path) -> int:
    if sizes.size != 1:
        raise InputError(f"{raw} is not one graph but {sizes.size:,}. jat reads OGB's node data sets.")
    return int(sizes.item())


def _nodes(count: int, folder: Path, label_folder: Path, split: Path, data: Data) -> ImportedNodes:
    features = _array(folder, "node_feat", "node-feat", np.float32)
    labels = _array(label_folder, "node_label", "node-label", np.float64, archive="node-label.npz")
    nodes = numbered_nodes(count, features, labels, folder)
    if (split / "train.csv.gz").exists():
        for name in SPLITS:
            path = split / f"{name}.csv.gz"
            nodes.masks[name] = mask_of(_read_csv(path, np.int64).ravel(), count, path)
    # An attribute would become a feature, and the published results read no years.
    time = (data.time_column or "").rpartition(".")[2]
    if time in ("year", "node_year") and (years := _array(folder, "node_year", "node_year", np.int64)) is not None:
        if years.size != count:
            raise InputError(f"{folder} has {years.size:,} years for {count:,} nodes. Fetch it again.")
        nodes.attributes[time] = pa.array(years.ravel())
    return nodes


def _edges(folder: Path, counts: tuple[int, int], notes: list[str]) -> ImportedEdges:
    is_binary = (folder / "data.npz").exists()
    index = _array(folder, "edge_index", "edge", np.int64, required=True)
    edges = numbered_edges(index if is_binary else index.T, counts, folder)
    stated = _array(folder, "num_edges_list", "num-edge-list", np.int64)
    if stated is not None and stated.sum() != len(edges.sources):
        raise InputError(
            f"{folder} has {len(edges.sources):,} edges, but num-edge-list says {stated.sum():,}. Fetch it again."
        )
    if (features := _array(folder, "edge_feat", "edge-feat", np.float32)) is not None:
        add_attributes(edges, {"edge_feat": features}, notes)
    return edges


def _array(folder: Path, entry: str, stem: str, dtype: type, required: bool = False, archive: str = "data.npz") -> Any:
    """Reads an `entry` of the binary layout, or else the CSV file `stem`. One that is absent gives None."""
    if (folder / archive).exists():
        file = Npz(folder / archive)
        return file.read(entry, may_map=True) if required or entry in file.names else None
    path = folder / f"{stem}.csv.gz"
    return _read_csv(path, dtype) if required or path.exists() else None


def _read_csv(path: Path, dtype: type) -> np.ndarray:
    """Reads a file with no header as [rows, columns]."""
    options = pyarrow.csv.ReadOptions(autogenerate_column_names=True, block_size=2**22)
    with refusing(f"{path} is missing, truncated or damaged", "Fetch it again.", pa.ArrowInvalid, OSError):
        with pa.input_stream(str(path)) as stream:
            if not stream.read(1):
                return np.empty((0, 2), dtype)
        names = pyarrow.csv.open_csv(path, options).schema.names
        types = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.from_numpy_dtype(dtype)))
        # An empty line is a missing value in a file of one column.
        parsing = pyarrow.csv.ParseOptions(ignore_empty_lines=len(names) > 1 or dtype is np.int64)
        reader = pyarrow.csv.open_csv(path, options, parsing, types)
        blocks = [np.stack([column.to_numpy(zero_copy_only=False) for column in batch], 1) for batch in reader]
    whole = np.empty((sum(map(len, blocks)), len(names)), np.result_type(dtype, *{block.dtype for block in blocks}))
    end = len(whole)
    while blocks:  # Each block is freed as it is copied.
        block = blocks.pop()
        whole[end - len(block) : end] = block
        end -= len(block)
    return whole
