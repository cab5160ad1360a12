"""Does structure help on this graph?"""

import tempfile

from jat_pipeline.cluster.local import LocalRunner
from jat_pipeline.errors import InputError
from jat_pipeline.experiments.statistics import Difference, Spread, paired_interval, spread
from jat_pipeline.experiments.trial import run_trial
from jat_pipeline.experiments.workbench import Setup, Workbench
from jat_pipeline.runtime.progress import Progress, log
from jat_pipeline.settings.choices import Choices
from jat_pipeline.settings.resolve import check_choices
from jat_pipeline.settings.schema import Values
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.records import Record

_ATTENTION = {"JAT-I": "implicit", "JAT-E": "explicit", "GAT": "feature"}
_ZERO = " (C = 0)"
MODELS = (*_ATTENTION, "JAT-I" + _ZERO, "JAT-E" + _ZERO)
# JAT also differs from GAT in epsilon and in its mixture, so only C = 0 isolates the structure.
_PAIRS = [(jat, against) for jat in ("JAT-I", "JAT-E") for against in (jat + _ZERO, "GAT")]
_LEVEL = 1 - 0.05 / len(_PAIRS)  # Bonferroni: all the intervals hold together with 95%.


class Comparison(Record):
    split: str
    metric: str
    seeds: int
    epochs: int
    level: float
    models: dict[str, Spread]
    differences: list[Difference]
    verdict: str


def setup_of(workbench: Workbench, model: str, seed: int) -> Setup:
    changes: Values = {"model.attention": _ATTENTION[model.removesuffix(_ZERO)], "train.seed": seed}
    if model == "GAT" or model.endswith(_ZERO):
        changes["train.joint_structure"] = False
    if model == "GAT":
        changes["model.epsilon"] = 0.0
    setup = workbench.setup(changes)
    return setup.without_structure() if model.endswith(_ZERO) else setup


def compare(source: str, out: Folder | None, choices: Choices, seeds: int = 5, overwrite: bool = False) -> Comparison:
    if seeds < 2:
        raise InputError(f"An interval needs at least 2 seeds, not {seeds}. Raise --seeds.")
    for key in ("model.attention", "train.patience"):
        if choices.values.get(key):
            raise InputError(f"`jat compare` sets {key} itself. Leave it out.")
    choices = choices.but({"train.patience": 0})
    check_choices(choices)
    runner = LocalRunner(choices.given.cluster)
    with tempfile.TemporaryDirectory(prefix="jat-") as scratch:
        workbench = Workbench(source, out or Folder.at(scratch), choices, runner, overwrite)
        first = choices.given.train.seed
        setups = [(m, setup_of(workbench, m, seed)) for seed in range(first, first + seeds) for m in MODELS]
        train = setups[0][1].settings.train
        metric = str(train.metric)
        split, epochs = "test" if len(workbench.graph.labelled("test")) else "valid", train.epochs or 1
        scores: dict[str, list[float]] = {model: [] for model in MODELS}
        log(f"compare: {len(MODELS)} models, {seeds} seeds, {epochs} epochs each")
        with Progress("compare", len(setups) * epochs) as progress:
            for number, (model, setup) in enumerate(setups, 1):
                score = getattr(run_trial(workbench, setup, lambda: progress.advance(1)), split)[metric]
                if score is None:
                    raise InputError(f"{metric} is undefined on the {split} nodes. Label more of them, in each class.")
                scores[model].append(score)
                progress.reach(number * epochs)
    differences = [paired_interval(scores, model, against, _LEVEL) for model, against in _PAIRS]
    return Comparison(
        split=split,
        metric=metric,
        seeds=seeds,
        epochs=epochs,
        level=_LEVEL,
        models={model: spread(values) for model, values in scores.items()},
        differences=differences,
        verdict=verdict(differences, lower_is_better=metric == "loss"),
    )


def verdict(differences: list[Difference], lower_is_better: bool = False) -> str:
    def clearly(better: bool, against_gat: bool) -> str:
        """The models whose whole interval lies on that side."""
        pairs = (pair for pair in differences if (pair.against == "GAT") == against_gat)
        higher = better != lower_is_better
        return " and ".join(pair.model for pair in pairs if (pair.low > 0 if higher else pair.high < 0))

    helped, hurt = clearly(better=True, against_gat=False), clearly(better=False, against_gat=False)
    ahead, behind = clearly(better=True, against_gat=True), clearly(better=False, against_gat=True)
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
