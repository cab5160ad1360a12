"""Which stages are done, running or stale. It reads manifests and leases, and changes nothing."""

from typing import Any

from jat_pipeline.artifacts.checkpoint import Checkpoint
from jat_pipeline.artifacts.run import stale_stages
from jat_pipeline.errors import InputError
from jat_pipeline.runtime.progress import duration
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.lease import holder
from jat_pipeline.storage.manifest import COMMANDS, Manifest
from jat_pipeline.storage.output import PLAN, WORK, work_names


def status(root: Folder) -> dict[str, dict[str, Any]]:
    """By stage: its `command`, `state` and `detail`. `root` is a run's folder, or one stage's."""
    if root.has():
        raise InputError(f"{root} is a file. Give the folder that `jat run` wrote.")
    alone = Manifest.find(root)
    stage = alone.stage if alone else next((plan["stage"] for _, plan in _plans(root)), None)
    folders = {stage: root} if stage else {name: root / name for name in COMMANDS}
    if not stage and not set(root.entries()) & set(COMMANDS):
        raise InputError(f"{root} holds nothing that jat wrote. Give the folder that was its --out.")
    manifests = {name: found for name, folder in folders.items() if (found := Manifest.find(folder))}
    stale, states = stale_stages(root, manifests), {}
    reads_no_c = "model" in manifests and "input.coefficients" not in manifests["model"].identity
    for name, folder in folders.items():
        state, detail = _state(folder, manifests.get(name), stale.get(name))
        if name == "coefficients" and state == "not started" and reads_no_c:
            state, detail = "not needed", "this attention reads no C"
        states[name] = {"command": COMMANDS[name], "state": state, "detail": detail}
    return states


def _plans(folder: Folder) -> list[tuple[Folder, dict[str, Any]]]:
    works = (folder / WORK / name for name in work_names(folder))
    return [(work, plan) for work in works if (plan := work.read_json(PLAN))]


def _state(folder: Folder, manifest: Manifest | None, stale: str | None) -> tuple[str, str]:
    if note := holder(folder / WORK):
        return "running", f"{note['progress']:.0%}, in process {note['pid']} on {note['host']}"
    for work, plan in _plans(folder):
        if checkpoint := Checkpoint.load(work):
            kept = f"{len(checkpoint.facts['history'])} of {plan['identity']['train.epochs']} epochs"
        else:
            kept = f"{sum(name.endswith('.done') for name in work.entries())} shard(s)"
        return "interrupted", f"{kept} kept; run the same command again to resume"
    if manifest is None:
        return "not started", ""
    if stale:
        return "stale", f"{stale}; run again with --overwrite"
    sizes = {name: info.size for name, info in folder.entries().items()}
    for name, checksum in manifest.files.items():
        if sizes.get(name) != checksum["bytes"]:
            return "damaged", f"{name} is missing or has another size; run again to repair it"
    return "done", f"at {manifest.finished_at}, in {duration(manifest.seconds)}"
