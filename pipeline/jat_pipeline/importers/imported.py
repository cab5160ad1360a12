"""What every importer gives: a table for each kind of node and each relation, with what the format says about them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

from jat_pipeline.runtime.matrices import Matrix


@dataclass(frozen=True)
class ImportedNodes:
    """The nodes of one kind. Every array has one row for each node."""

    count: int
    ids: pa.Array | None = None  # Without ids, the nodes are numbered from 0.
    attributes: dict[str, pa.Array] = field(default_factory=dict)  # These are read as a node table's columns are.
    features: Matrix | None = None
    labels: np.ndarray | None = None  # As the format has them: numbers, names, or a matrix of zeros and ones.
    masks: dict[str, np.ndarray] = field(default_factory=dict)  # Boolean, under the names in `SPLITS`.


@dataclass(frozen=True)
class ImportedEdges:
    """The edges of one relation.

    NumPy ends are indices among the nodes of their kinds, and the importer has checked their range. Arrow ends are
    ids, which ingest looks up.
    """

    sources: np.ndarray | pa.Array
    targets: np.ndarray | pa.Array
    attributes: dict[str, pa.Array] = field(default_factory=dict)
    types: dict[str, str] = field(default_factory=dict)  # Of the attributes that the format declares, as `data.types`.
    name: str = ""
    kinds: tuple[str, str] = ("", "")
    directed: bool | None = None  # None leaves it to the edges themselves.
    are_adjacency: bool = False  # The format lists neighbours, so that a repeated pair means nothing.


@dataclass(frozen=True)
class ImportedGraph:
    nodes: dict[str, ImportedNodes]  # By kind. A graph without kinds has the one kind "".
    edges: list[ImportedEdges]
    notes: list[str] = field(default_factory=list)  # For the summary, such as what was left out.


@dataclass(frozen=True)
class GraphFiles:
    """A graph on disk that an importer has recognised, and not yet read."""

    paths: list[Path]  # All the files that `read` opens. Their content is the source's fingerprint.
    read: Callable[[], ImportedGraph]
