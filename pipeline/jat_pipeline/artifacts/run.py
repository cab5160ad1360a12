"""The folder that `jat run` writes: the four stages side by side."""

from dataclasses import dataclass

from jat_pipeline.artifacts.coefficients import StoredCoefficients
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.model import StoredModel
from jat_pipeline.artifacts.predictions import StoredPredictions
from jat_pipeline.errors import InputError
from jat_pipeline.settings.resolve import needs_coefficients
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.manifest import COMMANDS, Manifest
from jat_pipeline.storage.node_cache import NodeCache


def stale_stages(root: Folder, manifests: dict[str, Manifest]) -> dict[str, str]:
    """For each stage that was made from something other than what now stands beside it, the reason."""
    now = {}
    if graph := manifests.get("graph"):
        now["topology"] = "graph", StoredGraph(root / "graph", manifest=graph).topology_fingerprint()
        now["node_ids"] = "graph", graph.facts["ids_fingerprint"]
    now |= {stage: (stage, manifests[stage].content()) for stage in ("graph", "coefficients") if stage in manifests}
    if model := manifests.get("model"):
        now["weights"] = "model", StoredModel(root / "model", manifest=model).fingerprint()
    stale: dict[str, str] = {}
    for stage in (stage for stage in COMMANDS if stage in manifests):
        for key, (source, content) in now.items():
            used = manifests[stage].identity.get(f"input.{key}")
            if used is not None and (used != content or source in stale):
                stale.setdefault(stage, f"{source}/ has changed since" if used != content else f"{source}/ is stale")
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
    def manifests(self) -> dict[str, Manifest]:
        return {stage: stored.manifest for stage in COMMANDS if (stored := getattr(self, stage)) is not None}
