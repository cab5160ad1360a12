"""model/, graph/ and coefficients/ -> predictions/"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from jat.graph.csr import cut_by_cost
from jat.tasks.task import MANY_CLASSES, Metrics
from jat_pipeline.artifacts.coefficients import StoredCoefficients
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.model import StoredModel
from jat_pipeline.artifacts.predictions import BASELINES, CSV, METRICS, RANKED, PredictionFacts, PredictionsManifest
from jat_pipeline.artifacts.scored_graph import ScoredGraph
from jat_pipeline.cluster.runner import Runner
from jat_pipeline.model.hardware import backend_runs_on
from jat_pipeline.prediction.baselines import BaselineJob, Baselines, baseline_task, scored_nodes
from jat_pipeline.prediction.compatibility import check_fits
from jat_pipeline.prediction.drift import drift_notes
from jat_pipeline.prediction.passes import (
    BLEND,
    RowFiles,
    Shard,
    ShardReceipt,
    count_passes,
    predict_shard,
    read_decisions,
)
from jat_pipeline.prediction.ranking import Parts, ranked_list
from jat_pipeline.prediction.reasons import ReasonsJob, mainstay_task
from jat_pipeline.prediction.scoring import about_confidence, metrics_of, near_perfect, notes_on
from jat_pipeline.runtime.progress import log
from jat_pipeline.settings.resolve import needs_coefficients
from jat_pipeline.settings.schema import DURATION_KEYS, Settings
from jat_pipeline.storage.encoding import table_bytes
from jat_pipeline.storage.folder import Folder, checksum_file
from jat_pipeline.storage.manifest import Identity, changes
from jat_pipeline.storage.output import Finished, Output
from jat_pipeline.storage.pieces import Receipt, finished_pieces
from jat_pipeline.storage.records import Checksum, fingerprint
from jat_pipeline.tables import spreadsheet

_ENTRIES_A_NODE = 32  # What a node costs a shard, besides its edges.
_CLASSES_AN_ENTRY = 8  # Where they are many.
_FEWEST_SHARDS, _LEAST_COST, _MOST_COST = 8, 2**15, 2**22


def predict(
    model: StoredModel,
    graph: StoredGraph,
    coefficients: StoredCoefficients | None,
    out: Folder,
    settings: Settings,
    runner: Runner,
    overwrite: bool = False,
) -> Finished[PredictionsManifest]:
    coefficients = coefficients if needs_coefficients(model.settings) else None
    notes = check_fits(model, graph, coefficients)
    lineage = {key: value for key, value in model.manifest.identity.items() if key not in DURATION_KEYS}
    asked = settings.flat("predict") | (
        {"data.positive_label": model.positive_label} if model.has_other_positive else {}
    )
    identity = asked | {
        "input.model": fingerprint(lineage),
        "input.weights": model.fingerprint(),
        "input.graph": graph.manifest.content(),
        "input.coefficients": coefficients.manifest.content() if coefficients else None,
    }

    def only_trained_further(old: Identity) -> bool:
        return set(changes(old, identity)) == {"input.weights"}

    with Output(out, PredictionsManifest, identity, overwrite, only_trained_further) as output:
        if output.finished:
            return output.finished
        runner.check([model.folder, graph.folder, output.work, *([coefficients.folder] if coefficients else [])])
        device = runner.device()
        if not backend_runs_on(settings.model.backend, device):
            notes.append(f"model.backend {settings.model.backend} does not run on {device}, so auto was used.")
            settings = replace(settings, model=replace(settings.model, backend="auto"))
        scored = ScoredGraph(graph, model, settings.predict.use_new_labels)
        template = Shard(model, scored, coefficients, settings, output.work, device, runner.threads())
        if settings.predict.probabilities and not model.description.classes:
            notes.append("predict.probabilities had no effect: this model predicts a number.")
        notes += drift_notes(scored)
        priority = ranked = ranking = fitted = baselines = None
        compares = scored.allows_baselines and settings.predict.baselines
        try:
            last_passes, memory = _run_passes(template, compares, output, runner)
            *_, receipts = last_passes.values()
            runner.release()
            files = {name: sha for receipt in receipts for name, sha in receipt.files.items() if "part-" in name}
            parts = Parts(output.work, list(files))
            if settings.predict.ranks:
                priority = parts.numbers(model.task.ranked_by)
                ranked, ranking = ranked_list(scored, parts, priority, template, runner, notes)
            if compares:
                fitted = _fit_baselines(template, last_passes, runner)
            decisions = read_decisions(output.work, len(receipts))
            metrics = metrics_of(scored, decisions, priority, settings.predict.top)
            notes += _about_perfection(template, metrics, runner)
        finally:
            runner.release()
            runner.everywhere(template.tidy_cache)
        used = [receipt.hardware for receipt in receipts if receipt.hardware]
        notes += dict.fromkeys(note for hardware in used for note in hardware.notes)
        if fitted:
            others = Baselines.from_bytes(output.work.read(BASELINES))
            baselines = others.beside(model, graph, decisions.of(scored_nodes(graph)[1]))
        notes += notes_on(scored)
        facts = PredictionFacts(
            nodes=graph.facts.nodes,
            metrics=metrics,
            device=device,
            gpu=_each_once(hardware.gpu for hardware in used),
            backend=_each_once(hardware.backend for hardware in used),
            baselines=baselines,
            ranking=ranking,
            about_confidence=about_confidence(scored, decisions),
            inputs={each.manifest.stage: out.ways_to(each.folder) for each in (model, graph, coefficients) if each},
        )
        files |= (fitted.files if fitted else {}) | {METRICS: output.work.write_json(METRICS, facts.metrics)}
        files |= _write_tables(template, parts, ranked, notes)
        return output.commit(files, asked, facts, notes, max(memory, fitted.memory if fitted else 0))


def _run_passes(
    template: Shard, compares: bool, output: Output, runner: Runner
) -> tuple[dict[str, list[ShardReceipt]], int]:
    """(each member's last receipts in order, the workers' peak memory). The last member's hold the predictions."""
    model, blended = template.model, template.graph.members
    members = list(blended)
    if model.lead not in members and (compares or template.settings.predict.embeddings):
        members.append(model.lead)
    if model.description.members:
        members.append(BLEND)
    passes = [(member, number) for member in members for number in range(count_passes(model, member, template.graph))]
    costs = template.graph.topology().degrees() + _ENTRIES_A_NODE
    if (classes := len(model.description.classes)) > MANY_CLASSES:
        costs += classes // _CLASSES_AN_ENTRY
    ranges = cut_by_cost(costs, np.clip(costs.sum() / _FEWEST_SHARDS, _LEAST_COST, _MOST_COST))

    log(f"predict: {len(passes)} passes of {len(ranges)} shard(s)")
    done, latest = finished_pieces(output.work, ShardReceipt), dict[str, list[ShardReceipt]]()
    with output.progress(len(passes) * len(ranges), len(done)) as progress:
        for member, pass_number in passes:
            shards, previous = [], _rows_of(latest.get(member, []))
            for number, (start, stop) in enumerate(ranges):
                if member == BLEND:
                    previous = _rows_of(latest[name][number] for name in blended)
                shard = replace(template, member=member, pass_number=pass_number, earlier=previous)
                shards.append(replace(shard, number=number, start=start, stop=stop))
            for shard, receipt in runner.map(predict_shard, [s for s in shards if s.name not in done], uses_torch=True):
                done[shard.name] = receipt
                progress.advance(1)
            latest[member] = [done[shard.name] for shard in shards]
    return latest, max(receipt.memory for receipt in done.values())


def _rows_of(receipts: Iterable[ShardReceipt]) -> RowFiles:
    return tuple(file for receipt in receipts for file in receipt.files.items() if file[0].startswith("rows"))


def _about_perfection(shard: Shard, metrics: dict[str, Metrics], runner: Runner) -> list[str]:
    """A note that names what a nearly perfect score rests on, since that is how a leak shows."""
    if (found := near_perfect(shard.graph, metrics)) is None:
        return []
    words, nodes = found
    job = ReasonsJob(shard.graph, shard.coefficients, nodes, shard.work, shard.threads)
    ((_, mainstay),) = runner.map(mainstay_task, [job], uses_torch=True)
    return [
        f"{words} is near perfection, and rests most on {mainstay}. Check that this is known before the label is, or "
        "new nodes will not bear the score out. data.ignore_columns leaves a column out."
    ]


def _fit_baselines(shard: Shard, last_passes: dict[str, list[ShardReceipt]], runner: Runner) -> Receipt:
    log("predict: fitting the baselines")
    outputs = {member: _rows_of(receipts) for member, receipts in last_passes.items()}
    job = BaselineJob(shard.model, shard.graph, shard.coefficients, shard.work, runner.threads_alone(), outputs)
    ((_, receipt),) = runner.map(baseline_task, [job], uses_torch=True)
    return receipt


def _each_once(names: Iterable[str | None]) -> str | None:
    """A cluster's nodes may differ."""
    return " and ".join(sorted({name for name in names if name})) or None


def _write_tables(shard: Shard, parts: Parts, ranked: pa.Table | None, notes: list[str]) -> dict[str, Checksum]:
    """What stands beside the parts."""
    work, as_csv, files = shard.work, shard.settings.predict.format == "csv", {}
    if ranked is not None:
        name = "_" * as_csv + RANKED
        files[name] = work.write(name, table_bytes(ranked))
    if not as_csv:
        return files
    titles = {"probabilities": [f"probability_{name}" for name in shard.model.description.classes]}
    with work.staging() as directory:
        with (directory / CSV).open("wb") as stream:
            if guarded := spreadsheet.write_csv(parts.tables() if ranked is None else [ranked], stream, titles):
                notes.append(f"{guarded:,} cells start with an apostrophe, so that a spreadsheet keeps them as text.")
        if (shard.graph.facts.nodes if ranked is None else len(ranked)) > spreadsheet.MOST_ROWS:
            notes.append(f"A spreadsheet shows only the first {spreadsheet.MOST_ROWS:,} rows of {CSV}.")
        return files | {CSV: checksum_file(directory / CSV)}
