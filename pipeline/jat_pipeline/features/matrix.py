"""The whole feature matrix: [the source's matrix | its columns | spectral features]."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from jat_pipeline.errors import InputError, nearest
from jat_pipeline.features import columns, screening
from jat_pipeline.runtime.limits import check_limit
from jat_pipeline.settings.schema import Data
from jat_pipeline.sources.source import Matrix, Source
from jat_pipeline.tables.cells import fold

_SPARSE_BELOW = 0.15  # Share of non-zeros.
_SPARSE_FROM_WIDTH = 64
_CELLS_A_BLOCK = 2**22


@dataclass
class Features:
    """`transforms` is all that a later graph needs to get the same columns, spectral ones apart."""

    parts: list[Matrix]
    transforms: dict[str, Any]
    treatments: dict[str, str]  # By column, in words.

    @property
    def width(self) -> int:
        return sum(part.shape[1] for part in self.parts)

    def is_sparse(self) -> bool:
        return _is_sparse(self.parts)

    def kind(self) -> str:
        if self.transforms["matrix_width"]:
            return "sparse" if _is_sparse(self.parts[:1]) else "dense"
        kinds = {transform["kind"] for transform in self.transforms["columns"]}
        return "none" if not kinds else "sparse" if kinds <= {"boolean", "tags"} and self.is_sparse() else "columns"

    def dense_blocks(self, count: int) -> Iterator[np.ndarray]:
        step = max(1, _CELLS_A_BLOCK // max(self.width, 1))
        for start in range(0, count, step):
            blocks = [part[start : start + step] for part in self.parts] or [np.empty((min(step, count - start), 0))]
            yield np.hstack([b if isinstance(b, np.ndarray) else b.toarray() for b in blocks], dtype=np.float32)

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
    chosen, ignored, categorical = (
        screening.named_columns(source, data, f"{name}_columns") for name in ("feature", "ignore", "categorical")
    )
    transforms, left_out = [], {}
    for column in source.columns:
        name, reason = column.name, None
        if name in ignored or (data.feature_columns is not None and name not in chosen):
            left_out[name] = "left out: by the settings"
            continue
        kind = screening.kind_of(column, name in categorical, data.decimal)
        if kind is None:
            reason = f"its type, {column.values.type}, cannot be a feature"
            if name in chosen:
                raise InputError(f"Column {name!r}: {reason}. Remove it from data.feature_columns.")
        elif name not in chosen:
            reason = None if name in categorical else screening.objection(column, kind, seen, data.decimal)
            labels = source.labels
            if not reason and labels and screening.gives_label_away(column, kind, labels.values, train, data.decimal):
                reason = "gives the label away"
        if reason or kind is None:
            left_out[name] = f"left out: {reason}"
        else:
            transforms.append(columns.fit(column, kind, seen, data.decimal))
    width = 0 if source.matrix is None else source.matrix.shape[1]
    if source.matrix_is_indices and source.matrix is not None:
        width = int(source.matrix[seen].nonzero()[1].max(initial=0)) + 1
    # By name, so that the order of a file's columns changes nothing.
    transforms.sort(key=lambda transform: fold(transform["column"]))
    features = apply_features(source, {"matrix_width": width, "columns": transforms}, data)
    features.treatments |= left_out
    return features


def apply_features(source: Source, transforms: dict[str, Any], data: Data) -> Features:
    parts, matrix, width = [], source.matrix, transforms["matrix_width"]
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
    for transform in transforms["columns"]:
        name = transform["column"]
        column = by_name.get(name) or by_name.get(fold(name))
        if column is None:
            hint = nearest(name, [column.name for column in source.columns]) if source.columns else " Set data.nodes."
            raise InputError(f"The model uses the column {name!r}, which this source lacks.{hint}")
        part, treatments[column.name] = columns.apply(transform, column, data.decimal)
        parts.append(part)
    features = Features(parts, transforms, treatments)
    check_limit("feature columns", features.width, "The source", "Leave some columns out.")
    return features


def column_scaling(blocks: Iterator[np.ndarray], seen: np.ndarray, width: int) -> np.ndarray:
    """float32 [2, F]: the shift and scale that standardise each column. 0/1 columns stay as they are."""
    sums, squares, binary = np.zeros(width), np.zeros(width), np.ones(width, bool)
    origin, start = None, 0
    for block in blocks:
        rows, start = block[seen[start : start + len(block)]], start + len(block)
        if len(rows):
            origin = rows[0].copy() if origin is None else origin  # Keeps the variance exact for large means.
            binary[binary] = ((rows[:, binary] == 0) | (rows[:, binary] == 1)).all(0)
            rows -= origin
            sums += rows.sum(0, dtype=np.float64)
            squares += np.einsum("ij,ij->j", rows, rows, dtype=np.float64)
    mean = sums / max(seen.sum(), 1)
    deviation = np.sqrt(np.maximum(squares / max(seen.sum(), 1) - mean**2, 0))
    shift = np.where(binary, 0, mean + (0 if origin is None else origin))
    return np.stack([shift, 1 / np.where(binary | (deviation < 1e-30), 1, deviation)]).astype(np.float32)


def sparse_scaling(matrix: sparse.csr_array, seen: np.ndarray) -> np.ndarray:
    """The same without a shift, which would fill the matrix: each column's non-zeros get a mean square of one."""
    rows = matrix[seen]
    squares = np.bincount(rows.indices, rows.data.astype(np.float64) ** 2, matrix.shape[1])
    counts = np.bincount(rows.indices, minlength=matrix.shape[1])
    return np.stack([np.zeros(len(counts)), np.sqrt(np.maximum(counts, 1) / np.where(squares, squares, 1))]).astype(
        np.float32
    )
