"""Which stages are done, running, stale or damaged. It changes nothing."""

from typing import cast

from jat_pipeline.artifacts.checkpoint import Checkpoint, checkpoint_name
from jat_pipeline.artifacts.coefficients import CoefficientsManifest
from jat_pipeline.artifacts.model import ModelManifest
from jat_pipeline.artifacts.predictions import PredictionsManifest
from jat_pipeline.artifacts.run import STAGES, input_folder, scored_folder, stale_stages
from jat_pipeline.errors import InputError
from jat_pipeline.runtime.progress import duration
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.lease import holder
from jat_pipeline.storage.manifest import MANIFEST, Manifest, stage_in
from jat_pipeline.storage.output import INTENT, WORK, Intent, work_folders
from jat_pipeline.storage.records import Record


class Status(Record):
    command: str
    state: str
    detail: str


def status(root: Folder) -> dict[str, Status]:
    """Returns each stage's status. `root` is a run's folder, a scored one, or one stage's."""
    if root.has():
        raise InputError(f"{root} is a file. Give the folder that `jat run` or `jat predict` wrote.")
    folders = _folders(root)
    manifests = {kind: found for kind, folder in folders.items() if (found := kind.find_of_any_task(folder))}
    stale = stale_stages(list(manifests.values()))
    if (scored := scored_folder(root)) and scored.manifest.facts.inputs:
        stale.pop(PredictionsManifest.STAGE, None)  # Its inputs need not be those inside it.
        for kind in STAGES:
            if kind.STAGE in scored.manifest.facts.inputs and not input_folder(scored, kind):
                stale.setdefault(PredictionsManifest.STAGE, f"its {kind.STAGE} has moved or changed since")
    reads_no_c = ModelManifest in manifests and "input.coefficients" not in manifests[ModelManifest].identity
    states = {}
    for kind, folder in folders.items():
        absent = ("not started", "")
        if kind is CoefficientsManifest and reads_no_c:
            absent = ("not needed", "this network reads no C")
        state, detail = _state(folder, manifests.get(kind), stale.get(kind.STAGE)) or absent
        states[kind.STAGE] = Status(command=kind.COMMAND, state=state, detail=detail)
    return states


def _folders(root: Folder) -> dict[type[Manifest], Folder]:
    entries = root.entries()
    alone = stage_in(root) or next((intent.stage for _, intent in _intents(root)), None)
    if inside := {kind: root / f"_{kind.STAGE}" for kind in STAGES if f"_{kind.STAGE}" in entries}:
        return inside | {PredictionsManifest: root}
    if alone:
        return {kind: root for kind in STAGES if alone == kind.STAGE}
    if any(kind.STAGE in entries for kind in STAGES):
        return {kind: root / kind.STAGE for kind in STAGES}
    if MANIFEST in entries:
        raise InputError(f"{root}/{MANIFEST} is damaged or not jat's. Delete the folder, and make it again.")
    raise InputError(f"{root} holds nothing that jat wrote. Give the folder that was its --out.")


def _intents(folder: Folder) -> list[tuple[Folder, Intent]]:
    return [(work, intent) for work in work_folders(folder) if (intent := work.read_json(INTENT, Intent))]


def _state(folder: Folder, manifest: Manifest | None, stale: str | None) -> tuple[str, str] | None:
    """Returns None if nothing has been written there."""
    if note := holder(folder / WORK):
        return "running", f"{note.progress:.0%}, in process {note.pid} on {note.host}"
    for work, intent in _intents(folder):
        if checkpoint := Checkpoint.load(work):
            kept = f"{len(checkpoint.history.epochs)} of {intent.identity['train.epochs']} epochs"
        elif members := cast(list[str], intent.identity.get("members", [])):
            kept = f"the work of {sum(work.has(checkpoint_name(name)) for name in members)} of {len(members)} networks"
        elif (intent.stage, intent.task) == (ModelManifest.STAGE, ModelManifest.TASK):
            kept = "no epoch"
        else:
            kept = f"{sum(name.endswith('.done') for name in work.entries())} shard(s)"
        return "interrupted", f"{kept} kept; run the same command again to resume"
    if manifest is None and folder.has(MANIFEST):
        return "damaged", f"{MANIFEST} cannot be read; delete {folder} and run again"
    if manifest is None:
        return None
    if damaged := folder.damaged(manifest.files):
        return "damaged", f"{damaged[0]} is missing or has changed; run again to repair it"
    if stale:
        return "stale", f"{stale}; run again with --overwrite"
    return "done", f"at {manifest.finished_at}, in {duration(manifest.seconds)}"
