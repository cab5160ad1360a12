"""The whole feature matrix: [the source's matrix | its columns | spectral features]."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from jat_pipeline.artifacts.graph import ColumnTransform, Transforms
from jat_pipeline.errors import InputError, nearest
from jat_pipeline.features.encoders import restored
from jat_pipeline.features.encoders.encoder import Cells, Encoder
from jat_pipeline.features.screening import screen
from jat_pipeline.runtime.limits import check_limit
from jat_pipeline.settings.schema import Data
from jat_pipeline.sources.arrays import as_dense
from jat_pipeline.sources.source import Matrix, Source
from jat_pipeline.tables.cells import fold

_SPARSE_BELOW = 0.15  # Share of non-zeros.
_SPARSE_FROM_WIDTH = 64
_CELLS_A_BLOCK = 2**22


@dataclass
class Features:
    """`transforms` is all that a later graph needs to get the same columns, spectral ones apart."""

    parts: list[Matrix]
    transforms: Transforms
    treatments: dict[str, str]  # By column, in words.

    @property
    def width(self) -> int:
        return sum(part.shape[1] for part in self.parts)

    def is_sparse(self) -> bool:
        return _is_sparse(self.parts)

    def kind(self) -> str:
        if self.transforms.matrix_width:
            return "sparse" if _is_sparse(self.parts[:1]) else "dense"
        if not self.transforms.columns:
            return "none"
        are_marks = all(restored(transform).MARKS_PRESENCE for transform in self.transforms.columns)
        return "sparse" if are_marks and self.is_sparse() else "columns"

    def dense_blocks(self, count: int) -> Iterator[np.ndarray]:
        step = max(1, _CELLS_A_BLOCK // max(self.width, 1))
        for start in range(0, count, step):
            yield np.hstack([as_dense(part[start : start + step]) for part in self.parts], dtype=np.float32)

    def as_sparse(self) -> sparse.csr_array:
        parts = [part.astype(np.float32) if part.dtype == np.float16 else part for part in self.parts]
        matrix = sparse.hstack([sparse.csr_array(part) for part in parts], format="csr", dtype=np.float32)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return matrix


def _is_sparse(parts: list[Matrix]) -> bool:
    width = sum(part.shape[1] for part in parts)
    samples = [part[:: max(1, len(part) // 5000)] if isinstance(part, np.ndarray) else part for part in parts]
    filled = sum((np.count_nonzero(s) if isinstance(s, np.ndarray) else s.nnz) / s.shape[0] for s in samples)
    return width >= _SPARSE_FROM_WIDTH and filled < _SPARSE_BELOW * width


def fit_features(source: Source, data: Data, seen: np.ndarray, train: np.ndarray) -> Features:
    """Transforms fitted on the nodes marked `seen`. Only the labels of the `train` nodes are looked at."""
    screened = dict(screen(source, data, seen, train))
    columns = [ColumnTransform(**found.to_json()) for found in screened.values() if isinstance(found, Encoder)]
    columns.sort(key=lambda transform: fold(transform.column))  # So that the file's own order changes nothing.
    width = 0 if source.matrix is None else source.matrix.shape[1]
    if source.matrix_is_indices and source.matrix is not None:
        width = int(source.matrix[seen].nonzero()[1].max(initial=0)) + 1
    features = apply_features(source, Transforms(matrix_width=width, columns=columns), data)
    features.treatments |= {name: f"left out: {found}" for name, found in screened.items() if isinstance(found, str)}
    return features


def apply_features(source: Source, transforms: Transforms, data: Data) -> Features:
    parts, matrix, width = [], source.matrix, transforms.matrix_width
    treatments = source.roles | {column.name: "left out: not used in training" for column in source.columns}
    if width and source.matrix_is_indices and isinstance(matrix, sparse.csr_array):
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
        parts.append(matrix)
    elif matrix is not None:
        treatments["(feature matrix)"] = "left out: not used in training"

    by_name = {fold(column.name): column for column in source.columns} | {c.name: c for c in source.columns}
    for transform in transforms.columns:
        name = transform.column
        column = by_name.get(name) or by_name.get(fold(name))
        if column is None:
            hint = nearest(name, [column.name for column in source.columns]) if source.columns else " Set data.nodes."
            raise InputError(f"The model uses the column {name!r}, which this source lacks.{hint}")
        part, treatments[column.name] = restored(transform).transform(Cells(column, data.decimal))
        parts.append(part)
    features = Features(parts, transforms, treatments)
    check_limit("feature columns", features.width, "The source", "Leave some columns out.")
    return features
