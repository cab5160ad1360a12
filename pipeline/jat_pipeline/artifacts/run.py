"""The four stages together: side by side as `jat run` writes them, or wherever a scored folder's inputs are."""

from collections.abc import Callable
from dataclasses import dataclass

from jat_pipeline.artifacts.coefficients import CoefficientsManifest, StoredCoefficients
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.graph_records import GraphManifest
from jat_pipeline.artifacts.links import LinkGraph, SolvedLinks
from jat_pipeline.artifacts.model import ModelManifest, StoredModel
from jat_pipeline.artifacts.predictions import PredictionsManifest, StoredPredictions
from jat_pipeline.artifacts.recommender import ListsManifest, RecommenderManifest, StoredLists, StoredRecommender
from jat_pipeline.artifacts.scored_graph import ScoredGraph
from jat_pipeline.errors import InputError
from jat_pipeline.settings.resolve import needs_coefficients
from jat_pipeline.settings.schema import Settings
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.manifest import Manifest, stage_in
from jat_pipeline.storage.node_cache import NodeCache

STAGES: tuple[type[Manifest], ...] = (GraphManifest, CoefficientsManifest, ModelManifest, PredictionsManifest)
Scored = StoredPredictions | StoredLists
Finder = Callable[[type[Manifest]], Folder]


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


def scored_folder(folder: Folder, cache: NodeCache | None = None) -> Scored | None:
    """Opens the folder if it holds the finished predictions of any task."""
    if lists := ListsManifest.find(folder):
        return StoredLists(folder, cache, lists)
    manifest = PredictionsManifest.find(folder)
    return StoredPredictions(folder, cache, manifest) if manifest else None


def input_folder(predictions: Scored, kind: type[Manifest]) -> Folder | None:
    """Finds an input of a scored folder, unchanged. Returns None if it has gone, or was never there."""
    folder = predictions.folder
    wanted = predictions.manifest.identity.get(f"input.{_input_name(kind.STAGE)}")
    recorded = map(folder.follow, predictions.manifest.facts.inputs.get(kind.STAGE, ()))
    beside = Folder.at(folder.location.rpartition("/")[0] + f"/{kind.STAGE}")
    for place in (folder / f"_{kind.STAGE}", *recorded, beside):
        if not place.has() and (manifest := kind.find_of_any_task(place)) and manifest.fingerprint() == wanted:
            return place
    return None


def _required_input(scored: Scored, kind: type[Manifest], moved_model: Folder | None) -> Folder:
    if kind.STAGE == ModelManifest.STAGE and moved_model is not None:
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
    fix = "Give its folder as --model" if kind.STAGE == ModelManifest.STAGE else "Put it back"
    raise InputError(
        f"The {kind.STAGE} that {scored.folder} was made from has moved or changed{where}. "
        f"{fix}, or run `jat predict` again."
    )


def _locate(root: Folder, moved_model: Folder | None) -> tuple[Folder, Finder]:
    """`root` is a run's folder or a scored one. Returns where its predictions are, and how to find their inputs."""
    if stage_in(root) == PredictionsManifest.STAGE:
        scored = scored_folder(root) or StoredPredictions(root)
        return root, lambda kind: _required_input(scored, kind, moved_model)
    if root.has() or "graph" not in root.entries():
        raise InputError(f"{root} is not a finished folder of `jat run` or `jat predict`. Give one's --out.")
    if moved_model is not None:
        raise InputError(f"{root} is a whole run, with a model of its own. Leave out --model.")
    manifests: list[Manifest] = [GraphManifest.require(root / "graph")]
    for kind in STAGES[1:]:  # So that the first unfinished stage is the one that is named.
        if manifest := kind.find_of_any_task(root / kind.STAGE):
            manifests.append(manifest)
        elif kind is not CoefficientsManifest:
            kind.require(root / kind.STAGE)
    if "input.coefficients" not in manifests[-2].identity:  # Any C that lies there is another model's.
        manifests = [manifest for manifest in manifests if manifest.stage != CoefficientsManifest.STAGE]
    for stage, reason in stale_stages(manifests).items():
        raise InputError(f"{root / stage} is stale: {reason}. Run `jat run` again with --overwrite.")
    return root / PredictionsManifest.STAGE, lambda kind: root / kind.STAGE


def graph_of(root: Folder) -> StoredGraph:
    """Opens the graph of a run's folder, of a scored one, or of `jat ingest`."""
    if stage_in(root) == GraphManifest.STAGE:
        return StoredGraph(root)
    if stage_in(root) is None and not root.has() and GraphManifest.STAGE in root.entries():
        return StoredGraph(root / GraphManifest.STAGE)
    return StoredGraph(_locate(root, None)[1](GraphManifest))


@dataclass(frozen=True)
class StoredRun:
    """Predictions with all that they were made from."""

    graph: ScoredGraph
    predictions: StoredPredictions

    @classmethod
    def open(cls, root: Folder, cache: NodeCache | None = None, model: Folder | None = None) -> "StoredRun":
        """`root` is a run's folder or a scored one. `model` says where a scored folder's model has moved."""
        folder, find = _locate(root, model)
        predictions = StoredPredictions(folder, cache)
        settings = Settings.from_flat(predictions.manifest.settings)
        graph = StoredGraph(find(GraphManifest), cache)
        trained = StoredModel(find(ModelManifest), cache, positive_label=settings.data.positive_label)
        coefficients = None
        if needs_coefficients(trained.settings):
            coefficients = StoredCoefficients(find(CoefficientsManifest), cache)
        return cls(ScoredGraph(graph, coefficients, trained, settings.predict.use_new_labels), predictions)

    @property
    def model(self) -> StoredModel:
        return self.graph.model

    @property
    def coefficients(self) -> StoredCoefficients | None:
        return self.graph.coefficients

    @property
    def manifests(self) -> list[Manifest]:
        return [stage.manifest for stage in (self.graph, self.coefficients, self.model, self.predictions) if stage]


@dataclass(frozen=True)
class StoredLinkRun:
    """Lists of links with all that they were made from."""

    solved: SolvedLinks
    model: StoredRecommender
    predictions: StoredLists

    @classmethod
    def open(cls, root: Folder, cache: NodeCache | None = None, model: Folder | None = None) -> "StoredLinkRun":
        """It takes what `StoredRun.open` takes."""
        folder, find = _locate(root, model)
        graph = LinkGraph(StoredGraph(find(GraphManifest), cache))
        solved = SolvedLinks(graph, StoredCoefficients(find(CoefficientsManifest), cache))
        return cls(solved, StoredRecommender(find(RecommenderManifest), cache), StoredLists(folder, cache))

    @property
    def graph(self) -> StoredGraph:
        return self.solved.graph.stored

    @property
    def manifests(self) -> list[Manifest]:
        return [stage.manifest for stage in (self.graph, self.solved.coefficients, self.model, self.predictions)]
