"""The command that makes a run, or a scored folder, again."""

import shlex

from jat_pipeline.artifacts.run import StoredRun
from jat_pipeline.ingestion.stage import carried_settings
from jat_pipeline.settings.schema import Settings, Values
from jat_pipeline.settings.values import show


def command(run: StoredRun) -> str:
    """Quoted for a POSIX shell. Paths are as they were given."""
    model, defaults = run.model.manifest, Settings().flat() | {"train.inductive": False}
    given = {
        key: value
        for manifest in run.manifests
        for key, value in manifest.settings.items()
        if manifest is not model and key in defaults and value != defaults[key]
    }
    given |= {key: model.settings[key] for key in model.facts.chosen if model.settings[key] is not None}
    if "model.network" not in model.identity:  # Made before the deep network became the default.
        given["model.attention"] = model.settings["model.attention"]
    if run.graph.facts.kinds and run.coefficients:  # Kinds change its default.
        given["structure.self_loops"] = run.coefficients.manifest.settings["structure.self_loops"]
    if model.facts.workers > 1:
        given["cluster.workers"] = model.facts.workers
    source = str(run.graph.manifest.settings["source"])
    words = ["jat", "run", f"./{source}" if source.startswith("-") else source, "--out", "again"]
    if model.facts.preset != "default":
        words += ["--preset", model.facts.preset]
    return _with_flags(words, given)


def predict_command(run: StoredRun) -> str:
    """For a scored folder. The settings that the model passes on are left to it."""
    graph, usual = run.graph, Settings().flat() | carried_settings(run.model)
    is_inside = graph.folder == run.predictions.folder / "_graph"
    given = run.predictions.manifest.settings | (graph.manifest.settings if is_inside else {})
    source = str(given["source"] if is_inside else graph.folder)
    words = ["jat", "predict", str(run.model.folder), f"./{source}" if source.startswith("-") else source]
    chosen = {
        key: value for key, value in given.items() if key.startswith(("data.", "predict.")) and value != usual[key]
    }
    return _with_flags([*words, "--out", "again"], {key: value for key, value in chosen.items() if value is not None})


def _with_flags(words: list[str], given: Values) -> str:
    for key, value in given.items():
        text = show(value)
        words += [f"--{key}={text}"] if text.startswith("--") else [f"--{key}", text]
    return shlex.join(words)
