"""Finding the node that a user names on the command line."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.errors import InputError, listed
from jat_pipeline.runtime.arrow import TEXT, indices_in
from jat_pipeline.storage.folder import Folder
from jat_pipeline.tables.spreadsheet import unguarded


def find_node(graph: StoredGraph, node_id: str, root: Folder, preferred: Sequence[str]) -> int:
    """With kinds, a node is found by `kind:id`, or by an id that only one kind, or one `preferred` kind, has."""
    keys = graph.keys.cast(TEXT)
    kinds = graph.facts.kinds or {}
    node_id = unguarded(pa.array([node_id], TEXT), graph.ids.cast(TEXT))[0].as_py()
    for tried in ([node_id], *([f"{kind}:{node_id}" for kind in some] for some in (kinds, preferred))):
        found = indices_in(pa.array(tried, TEXT), keys)
        if np.count_nonzero(found >= 0) == 1:
            return int(found.max())
    named = pa.array([f"{kind}:{node_id}" for kind in kinds], TEXT)
    if several := named.filter(indices_in(named, keys) >= 0).to_pylist():
        raise InputError(f"{root} has the nodes {listed(several)}. Name one of those.")
    raise InputError(f"{root} has no node {node_id!r}. Its ids look like {listed(graph.keys[:3].to_pylist())}.")


def check_top(top: int) -> None:
    if top < 1:
        raise InputError(f"--top must be at least 1, not {top}.")
