"""OGB's raw layouts, CSV and binary. OGB's own loaders prompt, unpickle and can delete the folder."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from jat.tasks.splits import SPLITS
from jat_pipeline.errors import InputError
from jat_pipeline.settings.schema import Data
from jat_pipeline.sources import labels, splits
from jat_pipeline.sources.arrays import Npz, checked_ends, checked_features
from jat_pipeline.sources.source import Source
from jat_pipeline.tables.reading import Reading
from jat_pipeline.tables.times import periods_of

_RAW = ("edge", "num-node-list", "num-edge-list", "node-feat", "node-label", "node_year")


def find_files(folder: Path, data: Data) -> dict[str, Path] | None:
    root = folder.parent if folder.name == "raw" else folder
    paths = {name: root / "raw" / f"{name}.csv.gz" for name in _RAW}
    paths |= {f"{name}.npz": root / "raw" / f"{name}.npz" for name in ("data", "node-label")}
    files = {name: path for name, path in paths.items() if path.exists()}
    if not {"edge", "data.npz", "num-node-list"} & set(files):
        return None
    if "data.npz" not in files:
        files |= {name: paths[name] for name in ("edge", "num-node-list")}
    kinds = sorted(path.parent for path in root.glob("split/*/train.csv.gz"))
    if kinds and data.split_index >= len(kinds):
        raise InputError(f"{root} has {len(kinds)} split(s), so data.split_index must be below that.")
    return files | ({split: kinds[data.split_index] / f"{split}.csv.gz" for split in SPLITS} if kinds else {})


def _read_csv(path: Path, dtype: type) -> np.ndarray:
    """[rows, columns] of a file with no header."""
    options = csv.ReadOptions(autogenerate_column_names=True, block_size=2**22)
    try:
        names = csv.open_csv(path, options).schema.names
        types = csv.ConvertOptions(column_types=dict.fromkeys(names, pa.from_numpy_dtype(dtype)))
        # An empty line is a missing value in a file of one column.
        parsing = csv.ParseOptions(ignore_empty_lines=len(names) > 1 or dtype is np.int64)
        reader = csv.open_csv(path, options, parsing, types)
        blocks = [np.stack([column.to_numpy(zero_copy_only=False) for column in batch], 1) for batch in reader]
    except (pa.ArrowInvalid, OSError) as error:
        if "Empty CSV file" in str(error):
            return np.empty((0, 2), dtype)
        raise InputError(f"{path} is truncated or damaged ({error}). Fetch it again.") from None
    whole = np.empty((sum(map(len, blocks)), len(names)), np.result_type(dtype, *{block.dtype for block in blocks}))
    end = len(whole)
    while blocks:  # Each block is freed as it is copied.
        block = blocks.pop()
        whole[end - len(block) : end] = block
        end -= len(block)
    return whole


def read(files: dict[str, Path], reading: Reading) -> Source:
    arrays: dict[str, np.ndarray] = {}
    if "data.npz" in files:
        where, binary = files["data.npz"], Npz(files["data.npz"])
        sizes, edges = binary["num_nodes_list"], binary.mapped("edge_index")
        arrays = {name: binary.mapped(name) for name in ("node_feat", "node_year") if name in binary.names}
    else:
        where = files["edge"]
        sizes, edges = _read_csv(files["num-node-list"], np.int64), _read_csv(where, np.int64).T
        if "num-edge-list" in files and (stated := _read_csv(files["num-edge-list"], np.int64).sum()) != edges.shape[1]:
            raise InputError(
                f"{where} has {edges.shape[1]:,} edges, but num-edge-list says {stated:,}. Fetch it again."
            )
    if sizes.size != 1 or edges.ndim != 2 or len(edges) != 2:
        raise InputError(f"{where.parent} is not one graph with two ends an edge. jat reads OGB's node data sets.")
    num_nodes = int(sizes.item())
    ends = checked_ends(edges, num_nodes, where)
    source = Source(pa.array(np.arange(num_nodes)), *ends)
    del edges

    if "node-feat" in files:
        arrays["node_feat"] = _read_csv(files["node-feat"], np.float32)
    if "node_feat" in arrays:
        source.matrix = checked_features(arrays["node_feat"], num_nodes, files.get("node-feat", where))
    if path := files.get("node-label.npz") or files.get("node-label"):
        classes = Npz(path)["node_label"] if path.suffix == ".npz" else _read_csv(path, np.float64)
        source.labels = labels.from_array(classes, num_nodes, path, reading)
    if "train" in files:
        masks = {
            name: splits.mask_of(_read_csv(files[name], np.int64).ravel(), num_nodes, files[name]) for name in SPLITS
        }
        source.split = splits.from_masks(masks, files["train"].parent, str, reading)

    data = reading.data
    if data.time_column and data.valid_from and data.test_from:
        years = _read_csv(files["node_year"], np.int64) if "node_year" in files else arrays.get("node_year")
        if years is None or years.size != num_nodes or data.time_column not in ("year", "node_year"):
            raise InputError(f"data.time_column can only be node_year here, with one year a node in {where.parent}.")
        source.periods = periods_of(years.ravel(), (data.valid_from, data.test_from))
    return source
