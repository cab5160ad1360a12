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
from jat_pipeline.settings.schema import Settings
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.manifest import Manifest, stage_in
from jat_pipeline.storage.node_cache import NodeCache

STAGES: tuple[type[Manifest], ...] = (GraphManifest, CoefficientsManifest, ModelManifest, PredictionsManifest)


def stale_stages(manifests: list[Manifest]) -> dict[str, str]:
    """Gives the reason for each stage that was made from something other than what now stands beside it."""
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
            now["topology"] = "graph", manifest.topology()
            now["node_ids"] = "graph", manifest.facts.ids_fingerprint
        now[_input_name(manifest.stage)] = manifest.stage, manifest.fingerprint()
    return stale


def _input_name(stage: str) -> str:
    """Returns the name under which a later stage's identity has this one's fingerprint."""
    return "weights" if stage == ModelManifest.STAGE else stage


def input_folder(predictions: StoredPredictions, kind: type[Manifest]) -> Folder | None:
    """Finds an input of a scored folder, unchanged. Returns None if it has gone, or was never there."""
    folder = predictions.folder
    wanted = predictions.manifest.identity.get(f"input.{_input_name(kind.STAGE)}")
    recorded = map(folder.follow, predictions.manifest.facts.inputs.get(kind.STAGE, ()))
    beside = Folder.at(folder.location.rpartition("/")[0] + f"/{kind.STAGE}")
    for place in (folder / f"_{kind.STAGE}", *recorded, beside):
        if not place.has() and (manifest := kind.find(place)) and manifest.fingerprint() == wanted:
            return place
    return None


def _required_input(scored: StoredPredictions, kind: type[Manifest], moved_model: Folder | None) -> Folder:
    if kind is ModelManifest and moved_model is not None:
        if kind.require(moved_model).fingerprint() != scored.manifest.identity["input.weights"]:
            raise InputError(
                f"{moved_model} is not the model that scored {scored.folder}. "
                "Give that one, or run `jat predict` again."
            )
        return moved_model
    if found := input_folder(scored, kind):
        return found
    ways = scored.manifest.facts.inputs.get(kind.STAGE)
    where = f" (it was {ways[-1]})" if ways else ""
    fix = "Give its folder as --model" if kind is ModelManifest else "Put it back"
    raise InputError(
        f"The {kind.STAGE} that {scored.folder} was made from has moved or changed{where}. "
        f"{fix}, or run `jat predict` again."
    )


@dataclass(frozen=True)
class StoredRun:
    """Predictions with all that they were made from."""

    graph: ScoredGraph
    predictions: StoredPredictions

    @classmethod
    def open(cls, root: Folder, cache: NodeCache | None = None, model: Folder | None = None) -> "StoredRun":
        """`root` is a run's folder or a scored one. `model` says where a scored folder's model has moved."""
        if stage_in(root) == PredictionsManifest.STAGE:
            scored = StoredPredictions(root, cache)
            return cls._of(scored, lambda kind: _required_input(scored, kind, model))
        if root.has() or "graph" not in root.entries():
            raise InputError(f"{root} is not a finished folder of `jat run` or `jat predict`. Give one's --out.")
        if model is not None:
            raise InputError(f"{root} is a whole run, with a model of its own. Leave out --model.")
        for kind in (GraphManifest, ModelManifest):
            kind.require(root / kind.STAGE)  # So that the first unfinished stage is the one that is named.
        run = cls._of(StoredPredictions(root / "predictions", cache), lambda kind: root / kind.STAGE)
        for stage, reason in stale_stages(run.manifests).items():
            raise InputError(f"{root / stage} is stale: {reason}. Run `jat run` again with --overwrite.")
        return run

    @classmethod
    def _of(cls, predictions: StoredPredictions, find: Callable[[type[Manifest]], Folder]) -> "StoredRun":
        cache = predictions.cache
        settings = Settings.from_flat(predictions.manifest.settings)
        graph = StoredGraph(find(GraphManifest), cache)
        model = StoredModel(find(ModelManifest), cache, positive_label=settings.data.positive_label)
        coefficients = None
        if needs_coefficients(model.settings):
            coefficients = StoredCoefficients(find(CoefficientsManifest), cache)
        return cls(ScoredGraph(graph, coefficients, model, settings.predict.use_new_labels), predictions)

    @property
    def model(self) -> StoredModel:
        return self.graph.model

    @property
    def coefficients(self) -> StoredCoefficients | None:
        return self.graph.coefficients

    @property
    def manifests(self) -> list[Manifest]:
        return [stage.manifest for stage in (self.graph, self.coefficients, self.model, self.predictions) if stage]
