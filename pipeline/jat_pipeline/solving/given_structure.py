"""The user's own structural scores (Appendix E.2): a table of pairs, or vectors whose inner products they are."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from jat.graph.csr import Graph
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.errors import InputError, listed
from jat_pipeline.importers.arrays import checked_features
from jat_pipeline.ingestion.edge_ends import choose_ends
from jat_pipeline.ingestion.ids import require_ids
from jat_pipeline.ingestion.keyed import JsonTable, array_in, join_table, open_keyed
from jat_pipeline.ingestion.node_list import NodeList
from jat_pipeline.ingestion.typed_columns import exact_numbers, typed
from jat_pipeline.runtime.arrow import TEXT
from jat_pipeline.runtime.matrices import as_dense
from jat_pipeline.runtime.spelling import fold
from jat_pipeline.settings.schema import Data, Settings
from jat_pipeline.tables.context import Context
from jat_pipeline.tables.engine import Engine
from jat_pipeline.tables.inference import type_of
from jat_pipeline.tables.names import is_row_counter
from jat_pipeline.tables.opening import Input, open_table
from jat_pipeline.tables.table import Table

_SCORE_NAMES = ("score", "value", "weight", "similarity", "coefficient")


def read_given(file: Input, graph: StoredGraph, settings: Settings) -> tuple[np.ndarray, list[str]]:
    """Return the scores or the embeddings that the settings ask for, with any notes."""
    data = Data(
        unknown_nodes=settings.data.unknown_nodes, decimal=settings.data.decimal, encoding=settings.data.encoding
    )
    with Engine(settings.cluster) as engine:
        context = Context(data, engine)
        if settings.structure.scores:
            return _read_scores(file, graph.keys, graph.topology(graph.latest).with_diagonal(), context), context.notes
        vectors = _read_embeddings(file, graph.keys, context)
    if not np.isfinite(np.einsum("ij,ij->i", vectors, vectors)).all():
        raise InputError(f"The inner products of {file} overflow. Scale the vectors down.")
    return vectors, context.notes


def _nodes(ids: pa.Array, context: Context) -> NodeList:
    return NodeList(ids.cast(TEXT), Path("the graph"), context, can_grow=False)


def _read_scores(path: Input, ids: pa.Array, pairs: Graph, context: Context) -> np.ndarray:
    """One value for each entry of `pairs`, the graph with its diagonal. A pair given one way counts both ways."""
    table = open_table(path, context)
    nodes = _nodes(ids, context)
    table.settle_header("edges_header", nodes.ids)
    if len(table.names) < 3:
        raise InputError(f"{path} needs three columns: source id, target id and score.")
    ends = choose_ends(table, None)
    others = [name for name in table.names if name not in ends and not is_row_counter(name)]
    named = [name for name in others if fold(name) in _SCORE_NAMES] if len(others) > 1 else others
    if len(named) != 1:
        raise InputError(f"{path}: cannot tell which of {listed(others)} holds the scores. Call that column `score`.")
    column = table.columns[named[0]]
    with np.errstate(over="ignore"):
        scores = exact_numbers(column).astype(np.float32)
    column.refuse(~np.isfinite(scores), "is empty or infinite. Give a number.")

    for name in ends:
        require_ids(table.columns[name], unique=False)
    source, target = nodes.join([table.columns[name] for name in ends])
    forward = pairs.positions(target, source)
    backward = pairs.positions(source, target)
    kept = forward >= 0
    if not kept.any():
        raise InputError(f"None of the pairs in {path} is an edge of the graph. Give scores for its edges.")
    values = np.zeros(len(pairs.indices), np.float32)
    values[backward[kept]] = scores[kept]
    values[forward[kept]] = scores[kept]
    if (clashes := kept & (values[forward] != scores)).any():
        raise InputError(f"{column.at(int(clashes.argmax()))}: this pair has another score further down. Keep one.")
    if not kept.all():
        context.note(f"{np.count_nonzero(~kept):,} scored pairs are no edges of the graph, and were ignored.")
    return values


def _read_embeddings(path: Input, ids: pa.Array, context: Context) -> np.ndarray:
    """[N, K] from an array in the graph's order, or from a table or JSON by id."""
    if (array := array_in(path)) is not None:
        return as_dense(checked_features(array, len(ids), path)).astype(np.float32)
    table = open_keyed(path, context)
    keyed = join_table(table, _nodes(ids, context), "nodes_header", [], unique=True)
    if isinstance(table, JsonTable):
        rows, are_indices = table.as_matrix()
        if are_indices:
            raise InputError(f"{path} must hold vectors of one length, written with decimal points.")
    else:
        rows = _numeric_columns(table, keyed.id_column, context)
    vectors = np.zeros((len(ids), rows.shape[1]), np.float32)
    known = keyed.nodes >= 0
    vectors[keyed.nodes[known]] = np.asarray(checked_features(rows, len(known), path))[known]
    if known.sum() < len(ids):
        context.note(f"{len(ids) - known.sum():,} node(s) have no embedding; their scores are 0.")
    return vectors


def _numeric_columns(table: Table, id_column: str, context: Context) -> np.ndarray:
    parts = []
    for name, column in table.columns.items():
        if name == id_column or is_row_counter(name):
            continue
        if (kind := type_of(column)).type not in ("number", "boolean", "vector"):
            context.note(f"Column {name!r} of {table.path.name} holds no numbers, and was ignored.")
        else:
            parts.append(typed(column, kind).numbers)
            column.refuse(np.isnan(parts[-1]).any(1), "is empty or no number. Correct it, or remove the row.")
    if not parts:
        raise InputError(f"{table.path} has no vectors. Add a list column, or one column for each dimension.")
    return np.hstack(parts)
