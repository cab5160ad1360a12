"""The whole feature matrix: [the source's matrix | its columns | spectral features or histories]."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from jat.runtime.mapped import let_go
from jat_pipeline.artifacts.cases import Cases
from jat_pipeline.artifacts.graph_records import ColumnTransform, Transforms
from jat_pipeline.encoders import restored
from jat_pipeline.encoders.encoder import Cells, Encoder, Moment
from jat_pipeline.encoders.profiles import Profiles, of_matrix
from jat_pipeline.errors import InputError, nearest
from jat_pipeline.ingestion.screening import Screened
from jat_pipeline.ingestion.source import NodeSet
from jat_pipeline.ingestion.typed_columns import typed
from jat_pipeline.runtime.limits import check_limit
from jat_pipeline.runtime.matrices import Matrix, as_dense
from jat_pipeline.runtime.memory import rows_of
from jat_pipeline.runtime.spelling import fold
from jat_pipeline.tables.inference import type_of
from jat_pipeline.tables.table import Column

_SPARSE_BELOW = 0.15  # Share of non-zeros.
_SPARSE_FROM_WIDTH = 64
_CELLS_A_BLOCK = 2**22


@dataclass
class Features:
    """`transforms` is all that a later graph needs to get the same columns, spectral ones apart."""

    parts: list[Matrix]
    transforms: Transforms
    treatments: dict[str, str]  # By column, in words.
    wide: set[int] = field(default_factory=set)  # Indices into `parts`; see `Encoder.IS_WIDE`.
    # The parts that change with time, and so have a row for each row of the graph. The others have one for each node.
    changing: set[int] = field(default_factory=set)
    profiles: Profiles = field(default_factory=dict)
    copies: list[str] = field(default_factory=list)  # The columns that were left out as copies of the label.

    def add(self, part: Matrix, is_wide: bool = False, changes: bool = False) -> None:
        if changes:
            self.changing.add(len(self.parts))
        if is_wide and part.shape[1]:
            self.wide.add(len(self.parts))
        self.parts.append(part)

    def wide_columns(self) -> list[tuple[int, int]]:
        starts = np.cumsum([0, *(part.shape[1] for part in self.parts)]).tolist()
        return [(starts[number], starts[number + 1]) for number in sorted(self.wide)]

    @property
    def width(self) -> int:
        return sum(part.shape[1] for part in self.parts)

    def is_sparse(self) -> bool:
        return is_sparse(self.parts)

    def kind(self) -> str:
        if self.transforms.matrix_width:
            return "sparse" if is_sparse(self.parts[:1]) else "dense"
        if self.wide or self.transforms.kinds or self.transforms.histories:
            return "words" if self.wide else "columns"
        if not self.transforms.columns:
            return "none"
        are_marks = all(restored(transform).MARKS_PRESENCE for transform in self.transforms.columns)
        return "sparse" if are_marks and self.is_sparse() else "columns"

    def _rows(self, cases: Cases, rows: slice) -> Iterator[Matrix]:
        for number, part in enumerate(self.parts):
            yield part[rows] if number in self.changing or cases.nodes is None else part[cases.nodes[rows]]

    def dense_blocks(self, cases: Cases) -> Iterator[np.ndarray]:
        step = max(1, _CELLS_A_BLOCK // max(self.width, 1))
        for start in range(0, len(cases.split), step):
            yield np.hstack(list(map(as_dense, self._rows(cases, slice(start, start + step)))), dtype=np.float32)
            for part in self.parts:
                let_go(part)

    def as_sparse(self, cases: Cases) -> sparse.csr_array:
        parts = self.parts if cases.nodes is None else self._rows(cases, slice(None))
        parts = [part.astype(np.float32) if part.dtype == np.float16 else part for part in parts]
        matrix = sparse.hstack([sparse.csr_array(part) for part in parts], format="csr", dtype=np.float32)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return matrix


def is_sparse(parts: list[Matrix]) -> bool:
    width = sum(part.shape[1] for part in parts)
    samples = [
        rows_of(part, np.arange(0, len(part), max(1, len(part) // 5000))) if isinstance(part, np.ndarray) else part
        for part in parts
    ]
    filled = sum((np.count_nonzero(s) if isinstance(s, np.ndarray) else s.nnz) / s.shape[0] for s in samples)
    return width >= _SPARSE_FROM_WIDTH and filled < _SPARSE_BELOW * width


def fit_transforms(nodes: NodeSet, screened: Screened, moment: Moment | None) -> Transforms:
    columns = [ColumnTransform(**encoder.to_json()) for encoder in screened.encoders.values()]
    columns.sort(key=lambda transform: fold(transform.column))  # So that the file's own order changes nothing.
    width = 0 if nodes.matrix is None else nodes.matrix.shape[1]
    if nodes.matrix_is_indices and nodes.matrix is not None:
        width = int((nodes.matrix[moment.seen] if moment else nodes.matrix).nonzero()[1].max(initial=0)) + 1
    return Transforms(matrix_width=width, columns=columns)


def apply_transforms(
    nodes: NodeSet, transforms: Transforms, screened: Screened, by_row: Callable[[Encoder, Cells], Matrix]
) -> Features:
    """Encode one kind's matrix and columns. `by_row` encodes a column as it stood for each row of the graph."""
    matrix = nodes.matrix
    width = transforms.matrix_width
    treatments = nodes.roles | {column.name: "left out: not used in training" for column in nodes.columns}
    features = Features([], transforms, treatments)
    if width and nodes.matrix_is_indices and isinstance(matrix, sparse.csr_array):
        if later := matrix[:, width:].nnz:
            treatments["(feature indices)"] = f"{later:,} unseen in training, dropped"
        matrix = matrix.copy()
        matrix.resize(matrix.shape[0], width)
    if width and (matrix is None or matrix.shape[1] != width):
        found = "none" if matrix is None else f"{matrix.shape[1]:,}"
        raise InputError(
            f"The model takes a matrix of {width:,} features, and this source has {found}. Set data.features."
        )
    if width and matrix is not None:
        features.add(matrix)
        features.profiles |= of_matrix("the feature matrix", matrix)
    elif matrix is not None:
        treatments["(feature matrix)"] = "left out: not used in training"

    by_name = {fold(column.name): column for column in nodes.columns} | {c.name: c for c in nodes.columns}
    for transform in transforms.columns:
        column = model_column(transform.column, by_name, nodes.context.owner)
        encoder = restored(transform)
        cells = screened.cells.pop(column.name, None) or typed(column, type_of(column))
        part, treatments[column.name] = encoder.transform(cells)
        features.profiles |= encoder.profiles(f"column {encoder.column!r}", cells, part)
        changes = encoder.DEPENDS_ON_MOMENT
        features.add(by_row(encoder, cells) if changes else part, encoder.IS_WIDE, changes)
    treatments |= {name: f"left out: {reason}" for name, reason in screened.left_out.items()}
    features.copies = screened.copies
    check_limit("feature columns", features.width, "The source", "Leave some columns out.")
    return features


def model_column(
    name: str, by_name: dict[str, Column], owner: str, without_columns: str = " Give its node table."
) -> Column:
    """Finds a column that a model reads. `by_name` has each column under its name, and under that folded."""
    if (column := by_name.get(name) or by_name.get(fold(name))) is None:
        hint = nearest(name, list({each.name: None for each in by_name.values()})) if by_name else without_columns
        raise InputError(f"The model uses the column {name!r}, which {owner} lacks.{hint}")
    return column
