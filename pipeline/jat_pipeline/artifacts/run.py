"""The four stages together: side by side as `jat run` writes them, or wherever a scored folder's inputs are."""

from collections.abc import Callable
from dataclasses import dataclass

from jat_pipeline.artifacts.coefficients import CoefficientsManifest, StoredCoefficients
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.graph_records import GraphManifest
from jat_pipeline.artifacts.model import ModelManifest, StoredModel
from jat_pipeline.artifacts.predictions import PredictionsManifest, StoredPredictions
from jat_pipeline.artifacts.scored_graph import ScoredGraph
from jat_pipeline.errors import InputError
from jat_pipeline.settings.resolve import needs_coefficients
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.manifest import Manifest, stage_in
from jat_pipeline.storage.node_cache import NodeCache

STAGES: tuple[type[Manifest], ...] = (GraphManifest, CoefficientsManifest, ModelManifest, PredictionsManifest)


def stale_stages(root: Folder, manifests: list[Manifest]) -> dict[str, str]:
    """For each stage that was made from something other than what now stands beside it, the reason."""
    now: dict[str, tuple[str, str]] = {}  # By input: the stage that supplies it, and its fingerprint.
    stale: dict[str, str] = {}
    for manifest in manifests:
        for key, (source, content) in now.items():
            used = manifest.identity.get(f"input.{key}")
            if used is not None and (used != content or source in stale):
                stale.setdefault(
                    manifest.stage, f"{source}/ " + ("is stale" if used == content else "has changed since")
                )
        if isinstance(manifest, GraphManifest):
            now["topology"] = "graph", StoredGraph(root / "graph", manifest=manifest).topology_fingerprint()
            now["node_ids"] = "graph", manifest.facts.ids_fingerprint
        if isinstance(manifest, ModelManifest):
            now["weights"] = "model", StoredModel(root / "model", manifest=manifest).fingerprint()
        else:
            now[manifest.stage] = manifest.stage, manifest.content()
    return stale


def input_folder(predictions: StoredPredictions, stage: str) -> Folder | None:
    """Where that input of a scored folder is now, unchanged. None if it has gone, or was never there."""
    folder, identity = predictions.folder, predictions.manifest.identity
    ways = (predictions.manifest.facts.inputs or {}).get(stage, [])
    places = [
        folder / f"_{stage}",
        *map(folder.follow, ways),
        Folder.at(folder.location.rpartition("/")[0] + f"/{stage}"),
    ]
    wanted = identity.get("input.weights" if stage == ModelManifest.STAGE else f"input.{stage}")
    return next((place for place in places if wanted and _content(place, stage) == wanted), None)


def _content(folder: Folder, stage: str) -> str | None:
    (kind,) = (kind for kind in STAGES if stage == kind.STAGE)
    if folder.has() or (manifest := kind.find(folder)) is None:
        return None
    return (
        StoredModel(folder, manifest=manifest).fingerprint()
        if isinstance(manifest, ModelManifest)
        else manifest.content()
    )


@dataclass(frozen=True)
class StoredRun:
    """Predictions with all that they were made from."""

    graph: ScoredGraph
    coefficients: StoredCoefficients | None
    model: StoredModel
    predictions: StoredPredictions

    @classmethod
    def open(cls, root: Folder, cache: NodeCache | None = None, model: Folder | None = None) -> "StoredRun":
        """`root` is a run's folder or a scored one. `model` says where a scored folder's model has moved."""
        if stage_in(root) == PredictionsManifest.STAGE:
            return cls._of_scored(StoredPredictions(root, cache), model)
        if root.has() or "graph" not in root.entries():
            raise InputError(f"{root} is not a finished folder of `jat run` or `jat predict`. Give one's --out.")
        if model is not None:
            raise InputError(f"{root} is a whole run, with a model of its own. Leave out --model.")
        run = cls._of(lambda stage: root / stage, cache)
        for stage, reason in stale_stages(root, run.manifests).items():
            raise InputError(f"{root / stage} is stale: {reason}. Run `jat run` again with --overwrite.")
        return run

    @classmethod
    def _of_scored(cls, predictions: StoredPredictions, model: Folder | None) -> "StoredRun":
        root = predictions.folder
        if model is not None and StoredModel(model).fingerprint() != predictions.manifest.identity["input.weights"]:
            raise InputError(f"{model} is not the model that scored {root}. Give that one, or run `jat predict` again.")

        def place(stage: str) -> Folder:
            given = {ModelManifest.STAGE: model, PredictionsManifest.STAGE: root}
            if found := given.get(stage) or input_folder(predictions, stage):
                return found
            ways = (predictions.manifest.facts.inputs or {}).get(stage)
            fix = "Give its folder as --model" if stage == ModelManifest.STAGE else "Put it back"
            raise InputError(
                f"The {stage} that {root} was made from has moved or changed{f' (it was {ways[-1]})' if ways else ''}. "
                f"{fix}, or run `jat predict` again."
            )

        return cls._of(place, predictions.cache)

    @classmethod
    def _of(cls, place: Callable[[str], Folder], cache: NodeCache | None) -> "StoredRun":
        graph, model = StoredGraph(place("graph"), cache), StoredModel(place("model"), cache)
        coefficients = StoredCoefficients(place("coefficients"), cache) if needs_coefficients(model.settings) else None
        predictions = StoredPredictions(place("predictions"), cache)
        if (positive := predictions.manifest.settings.get("data.positive_label")) is not None:
            model = StoredModel(model.folder, cache, model.manifest, str(positive))
        with_labels = bool(predictions.manifest.settings.get("predict.use_new_labels"))
        return cls(ScoredGraph(graph, model, with_labels), coefficients, model, predictions)

    @property
    def manifests(self) -> list[Manifest]:
        return [stage.manifest for stage in (self.graph, self.coefficients, self.model, self.predictions) if stage]
