"""Kinds of node. A graph's nodes stand kind by kind, so their counts say which is which."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat_pipeline.runtime.arrow import TEXT

Kinds = dict[str, int]


def kind_rows(kinds: Kinds) -> dict[str, slice]:
    starts = np.cumsum([0, *kinds.values()]).tolist()
    return {name: slice(start, stop) for name, start, stop in zip(kinds, starts, starts[1:], strict=False)}


def kind_numbers(kinds: Kinds) -> np.ndarray:
    return np.repeat(np.arange(len(kinds), dtype=np.int32), list(kinds.values()))


def kind_columns(kinds: Kinds | None, nodes: slice | np.ndarray = slice(None)) -> dict[str, pa.Array]:
    """Returns the columns that a table of nodes has beside `id`."""
    return {"kind": pa.array(list(kinds)).take(kind_numbers(kinds)[nodes])} if kinds else {}


def node_keys(ids: pa.Array, kinds: Kinds | None) -> pa.Array:
    """A key tells a node from all others. It is the id or, with kinds, `kind:id`."""
    return joined_keys(kind_columns(kinds)["kind"], ids) if kinds else ids


def joined_keys(kinds: pa.Array, ids: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(kinds.cast(TEXT), ids.cast(TEXT), pa.scalar(":", TEXT))
