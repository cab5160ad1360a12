"""Does structure help on this graph?"""

import tempfile
from dataclasses import replace

from jat.tasks.task import LOWER_IS_BETTER
from jat_pipeline.cluster.local import LocalRunner
from jat_pipeline.errors import InputError
from jat_pipeline.experiments.statistics import Difference, Spread, paired_interval, spread
from jat_pipeline.experiments.trial import run_trial
from jat_pipeline.experiments.workbench import Workbench, with_zero_c
from jat_pipeline.model.setup import Setup
from jat_pipeline.runtime.progress import Progress, log
from jat_pipeline.settings.choices import Choices
from jat_pipeline.settings.networks import DEEP
from jat_pipeline.settings.resolve import check_choices, chosen_network, resolve
from jat_pipeline.settings.schema import Values
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.records import Record

_DEEP = "deep"
_NO_C = "deep (without C)"
_NO_STRUCTURE = "deep (no structure)"
_STRUCTURE = {_DEEP: "all", _NO_C: "without-c", _NO_STRUCTURE: "none"}
_DEEP_PAIRS = [(_DEEP, _NO_STRUCTURE), (_DEEP, _NO_C)]
_ZERO_C = {"JAT-I (C = 0)": "implicit", "JAT-E (C = 0)": "explicit"}
_ATTENTION = {"JAT-I": "implicit", "JAT-E": "explicit", "GAT": "feature"} | _ZERO_C
# JAT also differs from GAT in epsilon and in its mixture, so only C = 0 isolates the structure.
_PAPER_PAIRS = [("JAT-I", "JAT-I (C = 0)"), ("JAT-I", "GAT"), ("JAT-E", "JAT-E (C = 0)"), ("JAT-E", "GAT")]


class Comparison(Record):
    split: str
    metric: str
    seeds: int
    epochs: int  # Of the last model.
    level: float
    models: dict[str, Spread]
    differences: list[Difference]
    verdict: str
    epochs_by_model: dict[str, int]


def setup_of(workbench: Workbench, model: str, seed: int) -> Setup:
    if model in _STRUCTURE:
        # One survey for all three, so that they differ in their structure alone.
        setup = workbench.setup({"model.network": "deep", "train.seed": seed})
        return replace(setup, settings=setup.settings.but({"model.structure": _STRUCTURE[model]}))
    changes: Values = {"model.attention": _ATTENTION[model], "model.edges": False, "train.seed": seed}
    if model == "GAT" or model in _ZERO_C:
        changes["train.joint_structure"] = False
    if model == "GAT":
        changes["model.epsilon"] = 0.0
    setup = workbench.setup(changes)
    return with_zero_c(setup) if model in _ZERO_C else setup


def compare(source: str, out: Folder | None, choices: Choices, seeds: int = 5, overwrite: bool = False) -> Comparison:
    if seeds < 2:
        raise InputError(f"An interval needs at least 2 seeds, not {seeds}. Raise --seeds.")
    for key in ("model.attention", "model.structure", "train.patience"):
        if choices.values.get(key):
            raise InputError(f"`jat compare` sets {key} itself. Leave it out.")
    choices = choices.but({"train.patience": 0})
    check_choices(choices)
    runner = LocalRunner(choices.given.cluster)
    with tempfile.TemporaryDirectory(prefix="jat-") as scratch:
        workbench = Workbench(source, out or Folder.at(scratch), choices, runner, overwrite)
        models: list[str] = []
        deep_pairs = []
        paper_pairs = []
        if resolve(choices, workbench.graph.facts.traits).model.network == DEEP.name:
            models += _STRUCTURE
            deep_pairs = _DEEP_PAIRS
        if chosen_network(choices) is not DEEP:
            models += _ATTENTION
            paper_pairs = _PAPER_PAIRS
        first = choices.given.train.seed
        setups = [(m, setup_of(workbench, m, seed)) for seed in range(first, first + seeds) for m in models]
        metric = str(setups[0][1].settings.train.metric)
        epochs = {model: setup.settings.train.epochs or 1 for model, setup in setups}
        split = "test" if len(workbench.graph.labelled("test")) else "valid"
        done = 0
        scores: dict[str, list[float]] = {model: [] for model in models}
        log(f"compare: {len(models)} models, {seeds} seeds")
        with Progress("compare", seeds * sum(epochs.values())) as progress:
            for model, setup in setups:
                score = getattr(run_trial(workbench, setup, lambda: progress.advance(1)), split)[metric]
                if score is None:
                    raise InputError(f"{metric} is undefined on the {split} nodes. Label more of them, in each class.")
                scores[model].append(score)
                progress.reach(done := done + epochs[model])
    # Bonferroni: all the intervals hold together with 95%.
    level = 1 - 0.05 / len(deep_pairs + paper_pairs)
    deep = [paired_interval(scores, *pair, level) for pair in deep_pairs]
    paper = [paired_interval(scores, *pair, level) for pair in paper_pairs]
    verdicts = [deep_verdict(deep, metric in LOWER_IS_BETTER)] if deep else []
    if paper:
        verdicts.append(("In the paper's attention: " if deep else "") + verdict(paper, metric in LOWER_IS_BETTER))
    return Comparison(
        split=split,
        metric=metric,
        seeds=seeds,
        epochs=epochs[models[-1]],
        level=level,
        models={model: spread(values) for model, values in scores.items()},
        differences=paper + deep,
        verdict="\n".join(verdicts),
        epochs_by_model=epochs,
    )


def deep_verdict(differences: list[Difference], lower_is_better: bool = False) -> str:
    """The `differences` are against no structure, and against all of it but C."""

    def effect(pair: Difference) -> str:
        if pair.low <= 0 <= pair.high:
            return "has no measurable effect"
        return "helps" if (pair.low > 0) != lower_is_better else "hurts"

    structure, c = map(effect, differences)
    return f"In the deep network, structure {structure}. C itself, beside the rest of the structure, {c}."


def verdict(differences: list[Difference], lower_is_better: bool = False) -> str:
    def clearly(better: bool, against_gat: bool) -> str:
        """Names the models whose whole interval lies on that side."""
        pairs = (pair for pair in differences if (pair.against == "GAT") == against_gat)
        higher = better != lower_is_better
        return " and ".join(pair.model for pair in pairs if (pair.low > 0 if higher else pair.high < 0))

    helped = clearly(better=True, against_gat=False)
    hurt = clearly(better=False, against_gat=False)
    ahead = clearly(better=True, against_gat=True)
    behind = clearly(better=False, against_gat=True)
    if helped and hurt:
        structure = f"Structure helps {helped} and hurts {hurt}."
    elif helped:
        structure = f"Structure helps: {helped} did better with C than with C = 0."
    elif hurt:
        structure = f"Structure hurts: {hurt} did worse with C than with C = 0."
    else:
        structure = "No measurable effect of structure: JAT did about as well with C = 0."
    versus = [f"{names} {verb} GAT." for names, verb in ((ahead, "beat"), (behind, "lost to")) if names]
    return " ".join([structure, *(versus or ["JAT and GAT cannot be told apart."])])
