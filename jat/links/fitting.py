"""Fitting a mix to held-out links, with a score that the fit does not flatter."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from jat.links.metrics import ndcgs, recalls
from jat.links.mix import Mix
from jat.links.recommender import Recommender, best_first


class Fitted(NamedTuple):
    mix: Mix
    recalls: np.ndarray  # Each source's, under a mix that was fitted to the other half of the sources.
    ndcgs: np.ndarray


def fit_and_validate(recommender: Recommender, sources: np.ndarray, links: csr_array, length: int, seed: int) -> Fitted:
    """`links` has a row of held-out links for each of the `sources`."""
    candidates, examples = recommender.examples(sources, links)
    scores = np.empty(candidates.shape, np.float32)
    for half in (0, 1):
        mix = Mix.fit(examples.of(slice(1 - half, None, 2)), seed)
        scores[half::2] = mix.scores(examples.inputs[half::2], examples.is_candidate[half::2])
    lists = np.take_along_axis(candidates, best_first(scores, length), 1)
    return Fitted(Mix.fit(examples, seed), recalls(lists, links), ndcgs(lists, links))
