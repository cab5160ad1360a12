"""Whether a node's numbers lie outside those that were trained on. Neither networks nor trees extrapolate well."""

from collections.abc import Iterator

import numpy as np

from jat_pipeline.artifacts.edges import EdgeTransform
from jat_pipeline.artifacts.graph import WHOLE, StoredGraph
from jat_pipeline.artifacts.kinds import kind_rows
from jat_pipeline.artifacts.model import InputRanges
from jat_pipeline.artifacts.scored_graph import ScoredGraph
from jat_pipeline.model.derived import Derived
from jat_pipeline.model.input_titles import aggregate_titles, feature_titles
from jat_pipeline.runtime.matrices import as_dense

_MOST_COLUMNS, _MOST_NAMED, _NODES_AT_ONCE = 256, 3, 2**15


def training_ranges(graph: StoredGraph, reads_edges: bool) -> InputRanges:
    """Of the labelled training nodes."""
    edges = graph.description.edges if reads_edges else None
    _, blocks = _numbers(graph, edges, graph.training_views[0], graph.labelled("train"))
    extremes = np.array([(np.fmin.reduce(block), np.fmax.reduce(block)) for block in blocks])
    least, most = np.fmin.reduce(extremes[:, 0]), np.fmax.reduce(extremes[:, 1])
    return [None if np.isnan(low) else (float(low), float(high)) for low, high in zip(least, most, strict=True)]


def outside_range(graph: ScoredGraph) -> str | None:
    """A note that counts the predicted nodes which lie outside, if any do."""
    stored = graph.model.description
    if not stored.input_ranges:
        return None
    by_kind = kind_rows(graph.facts.kinds or {"": graph.facts.nodes})
    nodes = np.concatenate(
        [np.arange(by_kind[kind].start, by_kind[kind].stop) for kind in stored.labelled_kinds or [""]]
    )
    names, blocks = _numbers(graph, stored.edges if graph.model.reads_edges else None, WHOLE, nodes)
    least, most = np.array([each or (-np.inf, np.inf) for each in stored.input_ranges]).T
    count, by_input = 0, np.zeros(len(names), int)
    for block in blocks:
        outside = (block < least) | (block > most)
        count += int(outside.any(1).sum())
        by_input += outside.sum(0)
    if not count:
        return None
    worst = [
        f"{names[k]!r} ({by_input[k]:,})" for k in np.argsort(-by_input, kind="stable")[:_MOST_NAMED] if by_input[k]
    ]
    return (
        f"{count:,} of the {len(nodes):,} nodes lie outside training's range, most often in {', '.join(worst)}. "
        "The model does not extrapolate, so their predictions and intervals may fall short."
    )


def _numbers(
    graph: StoredGraph, edges: list[EdgeTransform] | None, view: str, nodes: np.ndarray
) -> tuple[list[str], Iterator[np.ndarray]]:
    """(the names of the inputs that can be high or low, their values for a block of the nodes at a time)"""
    titles = feature_titles(graph)
    columns = [k for k, title in enumerate(titles) if title.below not in ("", title.above)][:_MOST_COLUMNS]
    names, features = [titles[k].group for k in columns], graph.features(view)
    aggregates = np.empty((graph.facts.nodes, 0), np.float32)
    if edges:
        aggregates = Derived(graph, None, view, edges).aggregates()
        names += [title.group for title in aggregate_titles(graph, edges)]
    parts = np.array_split(nodes, 1 + len(nodes) // _NODES_AT_ONCE)
    return names, (np.hstack([as_dense(features[part][:, columns]), aggregates[part]]) for part in parts)
