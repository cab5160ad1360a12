"""Does structure help on this graph?"""

import tempfile
from dataclasses import replace
from typing import Any

from jat_pipeline.cluster.runner import Runner
from jat_pipeline.errors import InputError
from jat_pipeline.experiments.statistics import paired_interval, spread
from jat_pipeline.experiments.trial import run_trial
from jat_pipeline.experiments.workbench import Setup, Workbench
from jat_pipeline.runtime.progress import Progress, log
from jat_pipeline.settings.choices import Choices
from jat_pipeline.settings.resolve import check_choices
from jat_pipeline.storage.folder import Folder

_ATTENTION = {"JAT-I": "implicit", "JAT-E": "explicit", "GAT": "feature"}
_ZERO = " (C = 0)"
MODELS = (*_ATTENTION, "JAT-I" + _ZERO, "JAT-E" + _ZERO)
# JAT also differs from GAT in epsilon and in its mixture, so only C = 0 isolates the structure.
_PAIRS = [(jat, against) for jat in ("JAT-I", "JAT-E") for against in (jat + _ZERO, "GAT")]
_LEVEL = 1 - 0.05 / len(_PAIRS)  # Bonferroni: all the intervals hold together with 95%.


def setup_of(workbench: Workbench, model: str, seed: int) -> Setup:
    changes = {"model.attention": _ATTENTION[model.removesuffix(_ZERO)], "train.seed": seed}
    if model == "GAT" or model.endswith(_ZERO):
        changes["train.joint_structure"] = False
    if model == "GAT":
        changes["model.epsilon"] = 0.0
    setup = workbench.setup(changes)
    return setup.without_structure() if model.endswith(_ZERO) else setup


def compare(
    source: str, out: Folder | None, choices: Choices, seeds: int = 5, overwrite: bool = False
) -> dict[str, Any]:
    if seeds < 2:
        raise InputError(f"An interval needs at least 2 seeds, not {seeds}. Raise --seeds.")
    for key in ("model.attention", "train.patience"):
        if choices.values.get(key):
            raise InputError(f"`jat compare` sets {key} itself. Leave it out.")
    choices = choices.but({"train.patience": 0})
    check_choices(choices)
    runner = Runner(replace(choices.given.cluster, address=None, workers=1))
    with tempfile.TemporaryDirectory(prefix="jat-") as scratch:
        workbench = Workbench(source, out or Folder.at(scratch), choices, runner, overwrite)
        first = choices.given.train.seed
        setups = [(m, setup_of(workbench, m, seed)) for seed in range(first, first + seeds) for m in MODELS]
        train = setups[0][1].settings.train
        split, epochs = "test" if len(workbench.graph.labelled("test")) else "valid", train.epochs or 1
        scores: dict[str, list[float]] = {model: [] for model in MODELS}
        log(f"compare: {len(MODELS)} models, {seeds} seeds, {epochs} epochs each")
        with Progress("compare", len(setups) * epochs) as progress:
            for number, (model, setup) in enumerate(setups, 1):
                score = run_trial(workbench, setup, lambda: progress.advance(1))[split][train.metric]
                if score is None:
                    raise InputError(
                        f"{train.metric} is undefined on the {split} nodes. Label more of them, in each class."
                    )
                scores[model].append(score)
                progress.reach(number * epochs)
    differences = [
        {"model": model, "against": against} | paired_interval(scores[model], scores[against], _LEVEL)
        for model, against in _PAIRS
    ]
    return {
        "split": split,
        "metric": train.metric,
        "seeds": seeds,
        "epochs": epochs,
        "level": _LEVEL,
        "models": {model: spread(values) | {"scores": values} for model, values in scores.items()},
        "differences": differences,
        "verdict": verdict(differences, lower_is_better=train.metric == "loss"),
    }


def verdict(differences: list[dict[str, Any]], lower_is_better: bool = False) -> str:
    def clearly(better: bool, against_gat: bool) -> str:
        """The models whose whole interval lies on that side."""
        return " and ".join(
            entry["model"]
            for entry in differences
            if (entry["against"] == "GAT") == against_gat
            and (entry["low"] > 0 if better != lower_is_better else entry["high"] < 0)
        )

    helped, hurt, ahead, behind = (clearly(better, gat) for gat in (False, True) for better in (True, False))
    if helped and hurt:
        structure = f"Structure helps {helped} and hurts {hurt}."
    elif helped or hurt:
        structure = f"Structure {'helps' if helped else 'hurts'}: {helped or hurt} did "
        structure += f"{'better' if helped else 'worse'} with C than with C = 0."
    else:
        structure = "No measurable effect of structure: JAT did about as well with C = 0."
    versus = [f"{names} {verb} GAT." for names, verb in ((ahead, "beat"), (behind, "lost to")) if names]
    return " ".join([structure, *(versus or ["JAT and GAT cannot be told apart."])])
