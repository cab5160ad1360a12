"""The user's own structural scores (Appendix E.2): a table of pairs, or vectors whose inner products they are."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from jat.graph.csr import Graph
from jat_pipeline.encoders import encoder_for
from jat_pipeline.encoders.dates import Age
from jat_pipeline.encoders.encoder import Cells
from jat_pipeline.encoders.levels import Category
from jat_pipeline.encoders.numeric import Number, Vector
from jat_pipeline.errors import InputError, listed
from jat_pipeline.runtime.arrow import TEXT
from jat_pipeline.sources.arrays import as_dense, checked_features
from jat_pipeline.sources.joining.edges import choose_ends
from jat_pipeline.sources.joining.ids import is_row_counter, require_ids
from jat_pipeline.sources.joining.keyed import JsonTable, join_table, open_keyed, read_array
from jat_pipeline.sources.joining.nodes import Nodes
from jat_pipeline.tables.cells import fold
from jat_pipeline.tables.numbers import as_numbers
from jat_pipeline.tables.opening import open_table
from jat_pipeline.tables.reading import Reading
from jat_pipeline.tables.table import Table

_SCORE_NAMES = ("score", "value", "weight", "similarity", "coefficient")


def _nodes(ids: pa.Array, reading: Reading) -> Nodes:
    return Nodes(ids.cast(TEXT), Path("the graph"), reading, can_grow=False)


def read_scores(path: Path, ids: pa.Array, pairs: Graph, reading: Reading) -> np.ndarray:
    """One value for each entry of `pairs`, the graph with its diagonal. A pair given one way counts both ways."""
    table, nodes = open_table(path, reading), _nodes(ids, reading)
    table.settle_header("edges_header", nodes.index.text)
    if len(table.names) < 3:
        raise InputError(f"{path} needs three columns: source id, target id and score.")
    ends = choose_ends(table, None, Reading(reading.data))
    others = [name for name in table.names if name not in ends and not is_row_counter(name)]
    named = [name for name in others if fold(name) in _SCORE_NAMES] if len(others) > 1 else others
    if len(named) != 1:
        raise InputError(f"{path}: cannot tell which of {listed(others)} holds the scores. Call that column `score`.")
    column = table.columns[named[0]]
    with np.errstate(over="ignore"):
        scores = np.asarray(as_numbers(column, reading.data.decimal, required=True)).astype(np.float32)
    column.refuse(~np.isfinite(scores), "is empty or infinite. Give a number.")

    def places(name: str) -> np.ndarray:
        end = table.columns[name]
        return nodes.join(require_ids(end, False), path, lambda unknown: (end.at(row := int(unknown.argmax())), row))

    source, target = map(places, ends)
    forward, backward = pairs.positions(target, source), pairs.positions(source, target)
    kept = forward >= 0
    if not kept.any():
        raise InputError(f"None of the pairs in {path} is an edge of the graph. Give scores for its edges.")
    values = np.zeros(len(pairs.indices), np.float32)
    values[backward[kept]] = scores[kept]
    values[forward[kept]] = scores[kept]
    if (clashes := kept & (values[forward] != scores)).any():
        raise InputError(f"{column.at(int(clashes.argmax()))}: this pair has another score further down. Keep one.")
    if not kept.all():
        reading.note(f"{np.count_nonzero(~kept):,} scored pairs are no edges of the graph, and were ignored.")
    return values


def read_embeddings(path: Path, ids: pa.Array, reading: Reading) -> np.ndarray:
    """[N, K] from an array in the graph's order, or from a table or JSON by id."""
    if (array := read_array(path)) is not None:
        return as_dense(checked_features(array, len(ids), path)).astype(np.float32)
    table = open_keyed(path, reading, [], "vector")
    keyed = join_table(table, _nodes(ids, reading), "nodes_header", [], unique=True)
    if isinstance(table, JsonTable):
        rows, are_indices = table.as_matrix()
        if are_indices:
            raise InputError(f"{path} must hold vectors of one length, written with decimal points.")
    else:
        rows = _numeric_columns(table, keyed.id_column, reading)
    vectors, known = np.zeros((len(ids), rows.shape[1]), np.float32), keyed.nodes >= 0
    vectors[keyed.nodes[known]] = np.asarray(checked_features(rows, len(known), path))[known]
    if known.sum() < len(ids):
        reading.note(f"{len(ids) - known.sum():,} node(s) have no embedding; their scores are 0.")
    return vectors


def _numeric_columns(table: Table, id_column: str, reading: Reading) -> np.ndarray:
    parts = []
    for name, column in table.columns.items():
        cells = Cells(column, reading.data.decimal, text=False)
        kind = None if name == id_column or is_row_counter(name) else encoder_for(cells)
        if kind in (Category, Age):
            reading.note(f"Column {name!r} of {table.path.name} holds no numbers, and was ignored.")
        elif kind is not None:
            parts.append((Vector if kind is Vector else Number).numbers(cells))
            column.refuse(np.isnan(parts[-1]).any(1), "is empty. Fill it in, or remove the row.")
    if not parts:
        raise InputError(f"{table.path} has no vectors. Add a list column, or one column for each dimension.")
    return np.hstack(parts)
