"""Citation-like graphs of any size, for the demo, tests and benchmarks."""

from dataclasses import dataclass

import numpy as np

from jat.runtime.compiled import kernel
from jat.runtime.draws import derive, draw, draw_below, threshold

_BY_FAME = 0.3  # Citations that are not copied, but follow earlier ones: these make hubs.
_WITHIN_FIELD = 0.885
_SPREAD = 1.35  # Of the logarithm of a reference list's length.
_MOST_CITED = 14_000  # About the largest degree of ogbn-arxiv, and of ogbn-products.
_FEATURE_SIGNAL = 1.8


@dataclass(frozen=True)
class Citations:
    citing: np.ndarray
    cited: np.ndarray
    labels: np.ndarray


def citation_graph(
    num_nodes: int, citations: float, num_classes: int, seed: int = 0, copied: float = 0.75
) -> Citations:
    """Papers arrive in turn, and each cites about `citations` earlier ones, mostly in its own field.

    The share `copied` comes from a cited paper's own list. These close triangles, and feed the hubs.
    """
    random = np.random.default_rng(seed)
    shares = 1 / np.arange(2, num_classes + 2)
    labels = random.choice(num_classes, num_nodes, p=shares / shares.sum()).astype(np.int32)
    lengths = random.lognormal(np.log(citations) - _SPREAD**2 / 2, _SPREAD, num_nodes)
    counts = np.minimum(np.ceil(lengths - random.random(num_nodes)).clip(1), np.arange(num_nodes)).astype(np.int64)
    by_field = np.argsort(labels, kind="stable")
    field_starts = np.searchsorted(labels[by_field], np.arange(num_classes))
    chances = np.array([threshold(p) for p in (copied, _BY_FAME, _WITHIN_FIELD)])
    cited = _cite(np.concatenate([[0], np.cumsum(counts)]), labels, by_field, field_starts, chances, derive(seed))
    # Numbering by age would put all the hubs first, which no real file does.
    names = random.permutation(num_nodes).astype(np.int32)
    return Citations(np.repeat(names, counts), names[cited], labels[np.argsort(names)])


def dense_spot(members: np.ndarray, density: float = 1.0, seed: int = 0) -> np.ndarray:
    """[2, E]: each pair of `members` with probability `density`."""
    chosen = np.random.default_rng([seed, 2]).random((len(members), len(members))) < density
    return members[np.stack(np.nonzero(np.triu(chosen, 1)))]


def noisy_features(labels: np.ndarray, width: int, seed: int = 0) -> np.ndarray:
    """float32 [N, width]: each class's own direction in unit noise, too faint to classify well alone."""
    random = np.random.default_rng([seed, 1])
    centers = random.standard_normal((int(labels.max()) + 1, width), np.float32) * (_FEATURE_SIGNAL / width**0.5)
    features = random.standard_normal((len(labels), width), np.float32)
    for start in range(0, len(labels), 2**16):
        features[start : start + 2**16] += centers[labels[start : start + 2**16]]
    return features


@kernel
def _cite(
    starts: np.ndarray,
    labels: np.ndarray,
    by_field: np.ndarray,
    field_starts: np.ndarray,
    chances: np.ndarray,
    key: int,
) -> np.ndarray:
    cited = np.empty(starts[-1], np.int32)
    field_sizes, fame = np.zeros(len(field_starts), np.int64), np.zeros(len(labels), np.int32)
    for paper, field in enumerate(labels):
        for entry in range(starts[paper], starts[paper + 1]):
            for attempt in range(8):  # Again, if this one is already in the list or is famous enough.
                luck = draw(draw(key, entry), attempt)
                if entry > starts[paper] and draw(luck, 0) < chances[0]:
                    other, follows = cited[starts[paper] + draw_below(luck, 1, entry - starts[paper])], True
                else:
                    other, follows = draw_below(luck, 1, paper), draw(luck, 2) < chances[1]
                    if field_sizes[field] and draw(luck, 3) < chances[2]:
                        other = by_field[field_starts[field] + draw_below(luck, 1, field_sizes[field])]
                if follows and starts[other + 1] > starts[other]:
                    other = cited[starts[other] + draw_below(luck, 4, starts[other + 1] - starts[other])]
                cited[entry] = other
                repeated = fame[other] >= _MOST_CITED
                for earlier in range(starts[paper], entry):
                    repeated |= cited[earlier] == other
                if not repeated:
                    break
            fame[cited[entry]] += 1
        field_sizes[field] += 1
    return cited
