"""The folder that `jat run` writes: the four stages side by side."""

from dataclasses import dataclass

from jat_pipeline.artifacts.coefficients import CoefficientsManifest, StoredCoefficients
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.graph_records import GraphManifest
from jat_pipeline.artifacts.model import ModelManifest, StoredModel
from jat_pipeline.artifacts.predictions import PredictionsManifest, StoredPredictions
from jat_pipeline.errors import InputError
from jat_pipeline.settings.resolve import needs_coefficients
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.manifest import Manifest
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


@dataclass(frozen=True)
class StoredRun:
    graph: StoredGraph
    coefficients: StoredCoefficients | None
    model: StoredModel
    predictions: StoredPredictions

    @classmethod
    def open(cls, root: Folder, cache: NodeCache | None = None) -> "StoredRun":
        if root.has() or "graph" not in root.entries():
            raise InputError(f"{root} is not a folder that `jat run` wrote. Give the one with graph/ and model/ in it.")
        graph, model = StoredGraph(root / "graph", cache), StoredModel(root / "model", cache)
        coefficients = StoredCoefficients(root / "coefficients", cache) if needs_coefficients(model.settings) else None
        run = cls(graph, coefficients, model, StoredPredictions(root / "predictions", cache))
        for stage, reason in stale_stages(root, run.manifests).items():
            raise InputError(f"{root / stage} is stale: {reason}. Run `jat run` again with --overwrite.")
        return run

    @property
    def manifests(self) -> list[Manifest]:
        return [stage.manifest for stage in (self.graph, self.coefficients, self.model, self.predictions) if stage]
