"""LINQS: NAME.content (id, features, label), NAME.cites, and optional split files of row numbers."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy import sparse

from jat.tasks.splits import SPLITS
from jat_pipeline.errors import InputError, refusing
from jat_pipeline.importers.arrays import checked_features
from jat_pipeline.importers.formats.documents import decoded, unpacked
from jat_pipeline.importers.imported import GraphFiles, ImportedEdges, ImportedGraph, ImportedNodes
from jat_pipeline.importers.numbered import mask_of
from jat_pipeline.settings.schema import Data

_SUFFIXES = {"content": "content", "cites": "cites", "train": "trainids", "valid": "validids", "test": "testids"}
_MEMORY_A_BYTE = 6  # The text, its lines, and twice a float32 for each "0" with its tab.


def find(path: Path, data: Data) -> GraphFiles | None:
    """`path` is the folder, or either of the two main files."""
    if path.suffix == ".cites" and data.nodes:
        return None  # An edge table, with the user's own node table.
    found = path.glob("*.content*") if path.is_dir() else [path]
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
    if "content" not in files:
        return None
    if "cites" not in files:
        raise InputError(f"{files['content']} has no .cites file beside it. Put the two together.")
    return GraphFiles(list(files.values()), partial(_read, files, data))


def _read(files: dict[str, Path], data: Data) -> ImportedGraph:
    notes: list[str] = []
    rows_of = partial(_rows, encoding=data.encoding, notes=notes)
    ids = []
    vectors = []
    labels = []
    for where, cells in rows_of(files["content"], least=2):
        ids.append(cells[0])
        labels.append(cells[-1])
        with refusing(f"{where} has a feature that is not a number", "Correct it.", ValueError):
            vectors.append(np.array(cells[1:-1], np.float32))
    if not ids:
        raise InputError(f"{files['content']} must hold an id, any features and a label on each line.")
    features = checked_features(np.stack(vectors), len(ids), files["content"])
    matrix = sparse.csr_array(features) if features.size else None
    nodes = ImportedNodes(len(ids), pa.array(ids), features=matrix, labels=_as_labels(labels))

    for split in filter(files.__contains__, SPLITS):
        cells = [cell for _, row in rows_of(files[split], least=1) for cell in row]
        indices = np.array([int(cell) if cell.isdecimal() and len(cell) < 18 else -1 for cell in cells], np.int64)
        nodes.masks[split] = mask_of(indices, nodes.count, files[split])

    columns = list(zip(*(cells for _, cells in rows_of(files["cites"], least=2)), strict=True)) or [(), ()]
    sources, targets, *others = (pa.array(column, pa.string()) for column in columns)
    attributes = {str(number): column for number, column in enumerate(others, start=2)}
    return ImportedGraph({"": nodes}, [ImportedEdges(sources, targets, attributes)], notes)


def _rows(path: Path, least: int, encoding: str | None, notes: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Yields each line's place and its cells, of which every line has as many as the first, and at least `least`."""
    text = decoded(unpacked(path, _MEMORY_A_BYTE), encoding, path, notes)
    filled = {number: line for number, line in enumerate(text.splitlines(), start=1) if line.strip()}
    lines = {number: line for number, line in filled.items() if not line.startswith(("# ", "% "))}
    if len(lines) < len(filled):
        notes.append(f"{len(filled) - len(lines):,} lines of {path.name} were taken for comments.")
    first = next(iter(lines.values()), "")
    delimiter = next((mark for mark in "\t,;" if mark in first), None)
    ends_every_line = delimiter and all(line.endswith(delimiter) for line in lines.values())
    width = 0
    for number, line in lines.items():
        cells = (line[:-1] if ends_every_line else line).split(delimiter)
        width = width or max(len(cells), least)
        if len(cells) != width:
            raise InputError(f"{path}, line {number} has {len(cells)} cell(s), and should have {width}. Correct it.")
        yield f"{path}, line {number}", list(map(str.strip, cells))


def _as_labels(cells: list[str]) -> np.ndarray:
    """Gives numbers where the cells are numbers. Codes with leading zeros stay names."""
    names = np.array(cells)
    if not any(name[:1] == "0" and name[1:2].isdecimal() for name in names):
        with suppress(ValueError):
            return np.where(names == "", "nan", names).astype(np.float64)
    return names
