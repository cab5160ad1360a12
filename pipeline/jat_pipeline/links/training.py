"""graph/ and coefficients/ -> model/: the mix, fitted to the validation links."""

from dataclasses import dataclass

import numpy as np
from safetensors.numpy import load, save

from jat.links.fitting import fit_and_validate
from jat.links.metrics import standard_error
from jat.links.signals import EDGES, C
from jat.tasks.splits import TEST, TRAIN, VALID
from jat_pipeline.artifacts.links import SolvedLinks
from jat_pipeline.artifacts.model import WEIGHTS
from jat_pipeline.artifacts.recommender import (
    MODEL,
    WITHOUT_C,
    MixFacts,
    RecommenderDescription,
    RecommenderFacts,
    RecommenderManifest,
)
from jat_pipeline.cluster.runner import Runner
from jat_pipeline.links.tasks import Evidence, Piece, make_pieces, sources_of
from jat_pipeline.settings.choices import Choices
from jat_pipeline.settings.links import LINKS, USUAL_LENGTH
from jat_pipeline.settings.schema import Values
from jat_pipeline.storage.bundle import Arrays, under
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.output import Finished, Output, identity_to_continue
from jat_pipeline.storage.pieces import Receipt, finished_pieces
from jat_pipeline.storage.records import fingerprint, json_bytes

_MOST_SOURCES = 6000  # The mix has a few hundred numbers, and more sources no longer improve it.
_FEW_SOURCES = 30
_FIXED_BY_FITTING = ("data.task", "data.directed", "data.repeats", "data.horizon", "data.outcome_table")
Groups = tuple[str, ...]


@dataclass(frozen=True)
class _Fit(Piece[Receipt]):
    solved: SolvedLinks
    groups: Groups
    seed: int

    def make(self) -> tuple[dict[str, bytes], Receipt]:
        recommender = Evidence.at(self.solved, TRAIN).recommender(self.groups)
        links = self.solved.graph.held_out(VALID)
        sources = sources_of(links, _MOST_SOURCES)
        fitted = fit_and_validate(recommender, sources, links[sources], USUAL_LENGTH, self.seed)
        arrays = {f"mix/{name}": np.ascontiguousarray(array) for name, array in vars(fitted.mix).items()}
        arrays |= {"recalls": fitted.recalls, "ndcgs": fitted.ndcgs}
        return {f"{self.name}.safetensors": save(arrays)}, Receipt()


def train(
    solved: SolvedLinks, out: Folder, choices: Choices, runner: Runner, overwrite: bool
) -> Finished[RecommenderManifest]:
    graph = solved.graph.stored
    solved.check_matches()
    graph.settle(choices)
    solved.coefficients.settle(choices)
    if not overwrite:
        choices = choices.over({"train.seed": identity_to_continue(out, RecommenderManifest).get("train.seed")})
    settings: Values = {"train.seed": choices.given.train.seed} | solved.coefficients.structure
    identity = settings | {
        "data.task": LINKS,
        "input.graph": graph.manifest.content(),
        "input.coefficients": solved.coefficients.manifest.content(),
    }
    solved.graph.check_holds_out()
    with Output(out, RecommenderManifest, identity, overwrite) as output:
        if output.finished:
            return output.finished
        runner.check([output.work, graph.folder, solved.coefficients.folder])
        fitter = _Fitter(solved, choices.given.train.seed, runner, output)
        tried, groups = fitter.choose()
        description = RecommenderDescription(
            **dict(graph.description),
            data_settings=graph.description.carried_settings,
            groups={name: list(each) for name, each in groups.items()},
            fitted_with=settings | {key: graph.manifest.settings.get(key) for key in _FIXED_BY_FITTING},
        )
        weights = {
            f"{name}/{part}": array
            for name, each in groups.items()
            for part, array in under("mix/", fitter.fits[each]).items()
        }
        files = {WEIGHTS: save(weights), "model.json": json_bytes(description)}
        checksums = {name: output.work.write(name, data) for name, data in files.items()}
        mixes = [_facts(name, fitter.fits[each], each == groups[MODEL]) for name, each in tried.items()]
        sources = len(fitter.fits[groups[MODEL]]["ndcgs"])
        facts = RecommenderFacts(length=USUAL_LENGTH, sources=sources, mixes=mixes)
        notes = []
        if sources < _FEW_SOURCES:
            notes.append(f"Only {sources} node(s) have validation links, so the mix is nearly the signals' plain sum.")
        return output.commit(checksums, settings, facts, notes, fitter.memory)


class _Fitter:
    def __init__(self, solved: SolvedLinks, seed: int, runner: Runner, output: Output) -> None:
        self._solved = solved
        self._seed = seed
        self._runner = runner
        self._output = output
        self.fits: dict[Groups, Arrays] = {}
        self.memory = 0

    def choose(self) -> tuple[dict[str, Groups], dict[str, Groups]]:
        """Returns the mixes that were tried, by their titles, and the two that are kept.

        The further tables and the node columns are added one at a time, the most helpful first, wherever they gain.
        """
        plain = (C, EDGES)
        further = [each.title for each in self._solved.graph.known(TEST).descriptions if each.is_further]
        tried: dict[str, Groups] = {"links alone": plain} | {f"with {name}": (*plain, name) for name in further}
        self._fit([*tried.values(), *([] if further else [(EDGES,)])])
        promising = [name for name in further if self._gains((*plain, name), plain)]
        helpful: list[str] = []
        for name in sorted(promising, key=lambda name: -self.fits[*plain, name]["ndcgs"].mean()):
            wider = (*plain, *helpful, name)
            tried[f"with {' and '.join([*helpful, name])}"] = wider
            self._fit([wider])
            if self._gains(wider, (*plain, *helpful)):
                helpful.append(name)
        kept = {MODEL: (*plain, *helpful), WITHOUT_C: (EDGES, *helpful)}
        self._fit(list(kept.values()))
        return tried | {WITHOUT_C: kept[WITHOUT_C]}, kept

    def _gains(self, groups: Groups, others: Groups) -> bool:
        """Whether one mix's validation NDCG is above another's by more than a standard error."""
        gains = self.fits[groups]["ndcgs"] - self.fits[others]["ndcgs"]
        return len(gains) > 0 and bool(gains.mean() > standard_error(gains))

    def _fit(self, wanted: list[Groups]) -> None:
        work = self._output.work
        missing = [groups for groups in wanted if groups not in self.fits]
        pieces = [_Fit(work, f"_mix-{fingerprint(groups)}", self._solved, groups, self._seed) for groups in missing]
        receipts = make_pieces(pieces, finished_pieces(work, Receipt), self._runner, self._output) if pieces else {}
        for piece in pieces:
            self.fits[piece.groups] = load(work.read(f"{piece.name}.safetensors"))
            self.memory = max(self.memory, receipts[piece.name].memory)


def _facts(name: str, fit: Arrays, is_kept: bool) -> MixFacts:
    recall, ndcg = (float(fit[key].mean()) if len(fit[key]) else None for key in ("recalls", "ndcgs"))
    return MixFacts(name=name, recall=recall, ndcg=ndcg, is_kept=is_kept)
