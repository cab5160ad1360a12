"""The profiles of a feature matrix and of edge columns. Each encoder makes its own column's."""

import numpy as np

from jat_pipeline.artifacts.edges import EdgeColumn, EdgeTransform
from jat_pipeline.artifacts.profile import ColumnProfile, sample_of
from jat_pipeline.runtime.matrices import Matrix
from jat_pipeline.runtime.memory import in_blocks, rows_of
from jat_pipeline.tables.present import DAY

Profiles = dict[str, ColumnProfile]
_MOST_COLUMNS = 256
_MOST_CELLS = 2**22


def of_matrix(title: str, matrix: Matrix) -> Profiles:
    """The rows' lengths and, for a narrow dense matrix, each column too. A row with a NaN is blank."""
    count, width = matrix.shape
    cells = count * width if isinstance(matrix, np.ndarray) else matrix.nnz
    if cells > _MOST_CELLS:
        rows = np.sort(np.random.default_rng(0).integers(count, size=1 + count * _MOST_CELLS // cells))
        matrix = rows_of(matrix, rows) if isinstance(matrix, np.ndarray) else matrix[rows]
    matrix = matrix.astype(np.float64)
    if isinstance(matrix, np.ndarray) and width == 1:
        return {title: ColumnProfile.of_numbers(matrix[:, 0])}
    lengths = np.sqrt((matrix * matrix).sum(1)).clip(max=np.finfo(np.float32).max)
    profiles = {title: ColumnProfile.of_numbers(lengths.astype(np.float32), "length")}
    if isinstance(matrix, np.ndarray) and width <= _MOST_COLUMNS:
        filled = matrix[~np.isnan(matrix).any(1)]
        profiles |= {f"{title}[{number}]": ColumnProfile.of_numbers(filled[:, number]) for number in range(width)}
    return profiles


def of_edges(transform: EdgeTransform, values: np.ndarray) -> Profiles:
    """`values` is [attributes, E]."""
    profiles = Profiles()
    start = 0
    for column in transform.columns:
        title = f"edge column {column.column!r}"
        if transform.name:
            title += f" of {transform.name}"
        profiles |= _of_edge_column(title, column, values[start : start + column.width])
        start += column.width
    return profiles


def _of_edge_column(title: str, column: EdgeColumn, values: np.ndarray) -> Profiles:
    if column.kind == "category":
        return {title: ColumnProfile.of_names(list(column.levels), values[0], values.shape[1], 0)}
    if column.kind == "time":
        latest = np.fmax.reduce([np.fmax.reduce(block) for block in in_blocks(values[0])], initial=-np.inf)
        ages = (latest - sample_of(values[0])) / (DAY if column.dated else 1)
        return {title: ColumnProfile.of_numbers(ages, "age in days" if column.dated else "age")}
    return of_matrix(title, values.T)
