"""LINQS: NAME.content (id, features, label), NAME.cites, and optional split files of row numbers."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy import sparse

from jat.tasks.splits import SPLITS
from jat_pipeline.errors import InputError
from jat_pipeline.settings.schema import Data
from jat_pipeline.settings.tables import EdgeSettings
from jat_pipeline.sources import labels, splits
from jat_pipeline.sources.arrays import checked_features
from jat_pipeline.sources.joining.edges import read_edges
from jat_pipeline.sources.joining.ids import require_ids
from jat_pipeline.sources.joining.nodes import Nodes
from jat_pipeline.sources.source import Source
from jat_pipeline.tables.numbers import as_numbers
from jat_pipeline.tables.reading import Reading
from jat_pipeline.tables.text import TextTable

_SUFFIXES = {"content": "content", "cites": "cites", "train": "trainids", "valid": "validids", "test": "testids"}


def find_files(path: Path, data: Data) -> dict[str, Path] | None:
    """From the folder, or from either of the two main files."""
    if path.suffix == ".cites" and data.nodes:
        return None  # An edge table, with the user's own node table.
    found = sorted(path.glob("*.content*")) if path.is_dir() else [path]
    names = {file.with_name(file.name.removesuffix(".gz")) for file in found}
    stems = {name.with_suffix("") for name in names if name.suffix in (".content", ".cites")}
    if len(stems) > 1:
        raise InputError(f"{path} holds several .content files. Give one of them as the source.")
    files = {
        part: file
        for stem in stems
        for part, suffix in _SUFFIXES.items()
        for file in (Path(f"{stem}.{suffix}.gz"), Path(f"{stem}.{suffix}"))
        if file.exists()
    }
    if "content" in files and "cites" not in files:
        raise InputError(f"{files['content']} has no .cites file beside it. Put the two together.")
    return files if "content" in files else None


def _open(path: Path, reading: Reading) -> TextTable:
    table = TextTable(path, reading)
    table.use_header(False)
    return table


def read(files: dict[str, Path], reading: Reading) -> Source:
    columns = [c for c in _open(files["content"], reading).columns.values() if c.values.null_count < len(c.values)]
    if len(columns) < 2:
        raise InputError(f"{files['content']} must hold an id, any features and a label on each line.")
    ids, *features, classes = columns
    nodes = Nodes(require_ids(ids, unique=True), files["content"], reading)
    rows = len(nodes.index.text)
    edges = read_edges(_open(files["cites"], reading), None)
    places = nodes.join(edges.ids, edges.table.path, edges.first_use)
    table, first, second = edges.joined(EdgeSettings("", None, reading.data), places, places)
    source = Source(nodes.stored_ids(False), first, second, edge_tables=[table])
    source.labels = labels.from_cells(classes, np.arange(rows), len(source.ids), reading)

    if features:
        numbers = np.empty((len(features), rows), np.float32)
        for place, column in enumerate(features):
            try:
                numbers[place] = column.values.cast(pa.float32()).to_numpy(zero_copy_only=False)
            except pa.ArrowInvalid:
                numbers[place] = as_numbers(column, reading.data.decimal, required=True)
        matrix = sparse.csr_array(checked_features(numbers.T, rows, files["content"]))
        matrix.resize(len(source.ids), len(features))
        source.matrix = matrix
    masks = {name: _mask(files[name], rows, len(source.ids), reading) for name in SPLITS if name in files}
    if masks:
        source.split = splits.from_masks(masks, files["content"].parent, lambda row: f"in row {row}", reading)
    return source


def _mask(path: Path, rows: int, num_nodes: int, reading: Reading) -> np.ndarray:
    cells = [cell for column in _open(path, reading).columns.values() for cell in column.values.drop_null().to_pylist()]
    places = np.array([int(cell) if cell.isdecimal() and len(cell) < 18 else -1 for cell in cells])
    return np.pad(splits.mask_of(places, rows, path), (0, num_nodes - rows))
