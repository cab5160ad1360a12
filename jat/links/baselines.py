"""The simple lists that a recommender must beat. Both are exact, over all targets."""

import numpy as np

from jat.links.known import Known
from jat.links.recommender import best_first
from jat.links.sparse_rows import heaviest, padded, values_at, with_values, without

_CELLS_AT_ONCE = 2**24
_FEWEST_AT_ONCE = 16


def by_popularity(known: Known, sources: np.ndarray, length: int) -> np.ndarray:
    scores = without(known.most_popular(sources, length), known.barred[sources])
    candidates = padded(heaviest(scores, length), length)
    return np.take_along_axis(candidates, best_first(values_at(scores, candidates), length), 1)


def by_common_neighbours(known: Known, sources: np.ndarray, length: int) -> np.ndarray:
    """Counts the paths of two steps or, since two kinds have none, of three. Popularity breaks the ties."""
    links = known.links
    adjacency = with_values(links.both_ways(loops=False), 1.0)
    into_targets = adjacency[links.targets]
    into_sources = adjacency[links.sources][:, links.targets]
    last_step = into_targets[:, links.sources]
    tie_breaks = known.popularity[links.targets] / (2 * known.popularity.max() + 1)
    found = np.full((len(sources), length), -1, np.int32)
    count = min(length, len(tie_breaks))
    step = max(_CELLS_AT_ONCE // links.num_nodes, _FEWEST_AT_ONCE)
    for start in range(0, len(sources), step):
        block = sources[start : start + step]
        paths = adjacency[block][:, links.targets].T.toarray(order="C")
        paths = last_step @ (paths if links.joins_one_kind else into_sources @ paths)
        scores = np.add(paths.T, tie_breaks, order="C", dtype=np.float64)
        scores[known.barred[block][:, links.targets].nonzero()] = 0
        best = np.argpartition(-scores, count - 1, axis=1)[:, :count]
        best = np.take_along_axis(best, best_first(np.take_along_axis(scores, best, 1), count), 1)
        found[start : start + step, :count] = np.where(
            np.take_along_axis(scores, best, 1) > 0, links.targets.start + best, -1
        )
    return found
