"""The command that makes a run, or a scored folder, again."""

import shlex

from jat_pipeline.artifacts.run import StoredLinkRun, StoredRun
from jat_pipeline.settings.schema import Settings, Values
from jat_pipeline.settings.values import show
from jat_pipeline.storage.manifest import Manifest


def command(run: StoredRun) -> str:
    """The command is quoted for a POSIX shell. Paths are as they were given."""
    model = run.model.manifest
    given = _not_by_default([manifest for manifest in run.manifests if manifest is not model])
    given |= {key: model.settings[key] for key in model.facts.chosen if model.settings[key] is not None}
    if run.graph.facts.kinds and run.coefficients:  # Kinds change its default.
        given["structure.self_loops"] = run.coefficients.manifest.settings["structure.self_loops"]
    if model.facts.workers > 1:
        given["cluster.workers"] = model.facts.workers
    words = ["jat", "run", _as_argument(run.graph.manifest.settings["source"]), "--out", "again"]
    if model.facts.preset != "default":
        words += ["--preset", model.facts.preset]
    return _with_flags(words, given)


def links_command(run: StoredLinkRun) -> str:
    words = ["jat", "run", _as_argument(run.graph.manifest.settings["source"]), "--out", "again"]
    return _with_flags(words, _not_by_default(run.manifests))


def _not_by_default(manifests: list[Manifest]) -> Values:
    defaults = Settings().flat() | {"train.inductive": False}
    settings = (setting for manifest in manifests for setting in manifest.settings.items())
    return {key: value for key, value in settings if key in defaults and value != defaults[key]}


def predict_command(run: StoredRun | StoredLinkRun) -> str:
    """This one makes a scored folder. The settings that the model passes on are left to it."""
    usual = Settings().flat() | run.model.description.carried_settings()
    given = run.predictions.manifest.settings | {"source": str(run.graph.folder)}
    if run.graph.folder == run.predictions.folder / "_graph":
        given |= run.graph.manifest.settings
    words = ["jat", "predict", str(run.model.folder), _as_argument(given["source"]), "--out", "again"]
    own = {key: value for key, value in given.items() if key.startswith(("data.", "predict."))}
    return _with_flags(words, {key: value for key, value in own.items() if value not in (None, usual[key])})


def _as_argument(path: object) -> str:
    return f"./{path}" if str(path).startswith("-") else str(path)


def _with_flags(words: list[str], given: Values) -> str:
    for key, value in given.items():
        text = show(value)
        words += [f"--{key}={text}"] if text.startswith("--") else [f"--{key}", text]
    return shlex.join(words)
