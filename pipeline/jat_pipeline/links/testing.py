"""Scoring lists on the test's links: the model's, and those that it is compared with."""

from dataclasses import dataclass

import numpy as np
from safetensors.numpy import load, save

from jat.links import baselines
from jat.links.metrics import ndcgs, recalls, standard_error
from jat.tasks.splits import TEST, VALID
from jat_pipeline.artifacts.links import SolvedLinks
from jat_pipeline.artifacts.predictions import shown
from jat_pipeline.artifacts.recommender import MODEL, WITHOUT_C, ListScore, StoredRecommender
from jat_pipeline.links.tasks import Evidence, Piece, sources_of
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.pieces import Receipt

_BASELINES = {"popularity": baselines.by_popularity, "common neighbours": baselines.by_common_neighbours}
_MOST_SOURCES = 5000
_SOURCES_A_SHARD = 1250
_NORMAL_95 = 1.96


@dataclass(frozen=True)
class _TestLists(Piece[Receipt]):
    solved: SolvedLinks
    model: StoredRecommender
    methods: list[str]
    sources: np.ndarray
    length: int

    def make(self) -> tuple[dict[str, bytes], Receipt]:
        return {f"{self.name}.safetensors": save({name: self._lists(name) for name in self.methods})}, Receipt()

    def _lists(self, method: str) -> np.ndarray:
        evidence = Evidence.at(self.solved, VALID)
        if method in _BASELINES:
            return _BASELINES[method](evidence.known, self.sources, self.length)
        recommender = evidence.recommender(self.model.description.groups[method])
        return recommender.lists(self.sources, self.model.mix(method), self.length).candidates


class Test:
    """It scores the sources that have a link in the test, and that were there before it."""

    def __init__(
        self, solved: SolvedLinks, model: StoredRecommender, work: Folder, length: int, compares: bool
    ) -> None:
        known = solved.graph.known(VALID)
        links = solved.graph.held_out(TEST)
        self.sources = sources_of(links, _MOST_SOURCES, known.exists)
        self._links = links[self.sources]
        self._targets = np.count_nonzero(known.exists[known.links.targets])
        self._methods = [MODEL, WITHOUT_C, *_BASELINES] if compares else [MODEL]
        self.pieces: list[_TestLists] = []
        for start in range(0, len(self.sources), _SOURCES_A_SHARD):
            shard = self.sources[start : start + _SOURCES_A_SHARD]
            self.pieces.append(_TestLists(work, f"_test-{start:05d}", solved, model, self._methods, shard, length))

    def results(self) -> tuple[dict[str, ListScore], str | None]:
        """Returns each method's scores and a verdict, once the pieces are made."""
        shards = [load(piece.work.read(f"{piece.name}.safetensors")) for piece in self.pieces]
        scores = {}
        found = {}
        for method in self._methods if shards else ():
            lists = np.concatenate([shard[method] for shard in shards])
            found[method] = recalls(lists, self._links)
            recall = float(found[method].mean())
            margin = _NORMAL_95 * standard_error(found[method])
            scores[method] = ListScore(
                recall=recall,
                interval=(max(recall - margin, 0), min(recall + margin, 1)) if 0 < margin < np.inf else None,
                ndcg=float(ndcgs(lists, self._links).mean()),
                coverage=len(np.unique(lists[lists >= 0])) / self._targets,
            )
        if WITHOUT_C not in found:
            return scores, None
        best = max(_BASELINES, key=lambda method: scores[method].recall)
        against_baseline = _comparison(found[MODEL] - found[best], f"the best baseline, {best}")
        against_itself = _comparison(found[MODEL] - found[WITHOUT_C], "the same mix without C")
        return scores, f"In recall the model is {against_baseline}, and {against_itself}."


def _comparison(differences: np.ndarray, other: str) -> str:
    lead = float(differences.mean())
    if abs(lead) <= _NORMAL_95 * standard_error(differences):
        return f"within noise of {other}"
    return f"{shown(abs(lead))} {'ahead of' if lead > 0 else 'behind'} {other}"
