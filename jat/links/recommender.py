"""From signals to lists. The signals propose a shortlist for each source, and the mix puts it in order."""

from collections.abc import Collection, Iterator
from typing import NamedTuple, Protocol

import numpy as np
from scipy.sparse import csr_array

from jat.graph.csr import cut_by_cost
from jat.links.known import Known
from jat.links.mix import Examples, Mix
from jat.links.signals import C, Signal
from jat.links.sparse_rows import heaviest, lengths, padded, scaled, values_at, with_values, without

SHORTLIST = 150  # Or twice the list's length, if that is more.
_LEADERS = 20  # A signal is measured against the mean of so many of its largest values for the source.
_WEIGHT_BESIDE_C = 0.3  # Of any other signal, in choosing the shortlist.
_TERMS_AT_ONCE = 4e6
_TERMS_A_NODE = 16  # A block clears scratch space for every node, which must stay a small part of its work.
_TERMS_A_SLOT = 128  # So much memory as a shortlist's slot takes, mostly for its eigenvectors.
_POPULARITY_SPANS = (0.25, 4.0)  # In horizons, beside the popularity of about one horizon.


class Embedding(Protocol):
    """Dense vectors of the nodes. To search them would cost nodes x nodes, so they only judge the shortlist."""

    group: str  # As `Signal.group`.

    def inputs(self, sources: np.ndarray, candidates: np.ndarray) -> list[np.ndarray]:
        """Each array has the shape of `candidates`, which is [sources, slots]."""


class Lists(NamedTuple):
    """Each array is [sources, length], best first. A short list ends in the candidate -1."""

    candidates: np.ndarray
    scores: np.ndarray


class Recommender:
    def __init__(
        self, known: Known, signals: list[Signal], embeddings: list[Embedding], groups: Collection[str]
    ) -> None:
        """It reads only the signals and embeddings of these `groups`."""
        self.known = known
        self.signals = [signal for signal in signals if signal.group in groups]
        self._embeddings = [embedding for embedding in embeddings if embedding.group in groups]
        links = known.links
        degrees = lengths(links.weights)
        sharers = np.bincount(links.weights.indices, minlength=links.num_nodes)
        # A target with no link counts as having one, since in a held-out graph its lack of links hints at a hidden one.
        self._of_targets = [np.log(np.maximum(sharers, 1))]
        self._of_sources = [np.log1p(degrees), degrees == 0]
        if known.has_times:
            counts = [known.popularity, *(links.recent(span).sum(0) for span in _POPULARITY_SPANS)]
            self._of_targets += [np.log(count / (count[links.targets].mean() + 1e-30) + 0.1) for count in counts]
            activity = links.recent(1.0).sum(1)
            self._of_sources.append(np.log1p(activity))
            if links.joins_one_kind:
                self._of_targets.append(np.log1p(activity))
        self._costs = sum(signal.costs() for signal in self.signals) + 2 * lengths(known.barred)

    def examples(self, sources: np.ndarray, links: csr_array) -> tuple[np.ndarray, Examples]:
        """Returns the shortlists, and what a mix is fitted to. `links` has a row of held-out links for each source."""
        blocks = [self._shortlist(sources[block], SHORTLIST) for block in self._blocks(sources, SHORTLIST)]
        candidates, inputs = (np.concatenate(part) for part in zip(*blocks, strict=True))
        return candidates, Examples(inputs, candidates >= 0, values_at(links, candidates) > 0)

    def lists(self, sources: np.ndarray, mix: Mix, length: int) -> Lists:
        found = Lists(np.empty((len(sources), length), np.int32), np.empty((len(sources), length), np.float32))
        width = max(SHORTLIST, 2 * length)
        for block in self._blocks(sources, width):
            candidates, inputs = self._shortlist(sources[block], width)
            scores = mix.scores(inputs, candidates >= 0)
            order = best_first(scores, length)
            found.candidates[block] = np.take_along_axis(candidates, order, 1)
            found.scores[block] = np.take_along_axis(scores, order, 1)
        return found

    def _blocks(self, sources: np.ndarray, width: int) -> Iterator[slice]:
        """Even no sources make one block, so that the results have their shape."""
        budget = max(_TERMS_AT_ONCE, _TERMS_A_NODE * self.known.links.num_nodes)
        for start, stop in cut_by_cost(self._costs[sources] + _TERMS_A_SLOT * width, budget) or [(0, 0)]:
            yield slice(start, stop)

    def _shortlist(self, sources: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns the candidates [sources, width], and the mix's inputs for each. The first input is their vote."""
        barred = self.known.barred[sources]
        popular = self._relative(self.known.most_popular(sources, width), barred, width)[1]
        votes = _WEIGHT_BESIDE_C * popular
        scores = []
        for signal in self.signals:
            every, leading = self._relative(signal.scores(sources), barred, width)
            votes = votes + (1.0 if signal.group == C else _WEIGHT_BESIDE_C) * leading
            scores.append(every)
        candidates = padded(heaviest(votes, width), width)

        inputs = [np.log(np.maximum(values_at(votes, candidates), 0.01))]
        for every in scores:
            values = values_at(every, candidates)
            inputs += [np.arcsinh(values), np.arcsinh(10 * values)]
        for embedding in self._embeddings:
            inputs += embedding.inputs(sources, candidates)
        inputs += [values[candidates] for values in self._of_targets]
        inputs += [np.broadcast_to(values[sources, None], candidates.shape) for values in self._of_sources]
        return candidates, np.stack(inputs, 2, dtype=np.float32)

    def _relative(self, scores: csr_array, barred: csr_array, width: int) -> tuple[csr_array, csr_array]:
        """Returns the allowed scores over the mean of each source's leaders: all of them, and the largest."""
        scores = without(scores, barred, ~self.known.exists)
        leading = heaviest(scores, width)
        leaders = heaviest(leading, _LEADERS)
        factors = _LEADERS / np.maximum(with_values(leaders, np.abs(leaders.data)).sum(1), 1e-6)
        return scaled(scores, rows=factors), scaled(leading, rows=factors)


def best_first(scores: np.ndarray, length: int) -> np.ndarray:
    """Returns the slots of each row's highest scores. Of equal ones the earlier comes first, so padding comes last."""
    return np.argsort(-scores, axis=1, kind="stable")[:, :length]
