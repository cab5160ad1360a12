"""Filling in the page. Jinja escapes every value, so users' ids and labels stay text."""

import math
from pathlib import Path

import jinja2

from jat_pipeline.artifacts.predictions import shown
from jat_pipeline.artifacts.run import StoredRun
from jat_pipeline.inspection.report import overview
from jat_pipeline.inspection.report.command import command, predict_command
from jat_pipeline.inspection.report.numbers import NumberQuality
from jat_pipeline.inspection.report.ownership import check_report_is_ours, report_name
from jat_pipeline.inspection.report.quality import ClassQuality
from jat_pipeline.inspection.wording import all_columns, in_sentences
from jat_pipeline.model.networks import saved_network
from jat_pipeline.runtime.progress import duration
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.node_cache import NodeCache
from jat_pipeline.storage.records import fingerprint

_MOST_RANKED = 100


def write_report(root: Folder, cache: NodeCache | None = None, again: bool = True, model: Folder | None = None) -> str:
    """Returns where the page is. Unless `again`, a page that shows these very folders is left as it is."""
    run = StoredRun.open(root, cache, model)
    name = report_name(root)
    check_report_is_ours(root, name)
    stamp = fingerprint(run.manifests)
    if again or not root.has(name) or stamp.encode() not in root.read(name)[:1000]:
        root.write(name, _render(run, stamp, run.predictions.folder == root).encode(errors="backslashreplace"))
    return f"{root.location}/{name}"


def _render(run: StoredRun, stamp: str, is_scored: bool) -> str:
    model = run.model
    metric = model.manifest.facts.metric
    network = saved_network(run.graph, model.lead)
    predicted = run.predictions.manifest.facts
    ranked = run.predictions.ranked()
    cases = run.graph.cases.scored_rows
    degrees = run.graph.case_degrees(cases)
    return _template().render(
        stamp=stamp,
        source=str(run.graph.manifest.settings["source"]).rstrip("/").rpartition("/")[2],
        graph=run.graph.facts,
        noun=run.graph.facts.noun,
        cases=f"{run.graph.facts.noun}s",
        degree_title="Neighbours of the lesser end" if run.graph.facts.traits.scores_edges else "Neighbours",
        carried=list(run.graph.carried_ids),
        c=run.coefficients and run.coefficients.manifest.facts,
        model=model.manifest.facts,
        settings=model.manifest.settings,
        metrics={split: row for split, row in predicted.metrics.items() if row["nodes"]},
        stages=run.manifests,
        quality=(ClassQuality if model.description.classes else NumberQuality).of(run),
        predicted=predicted,
        ranked=[] if ranked is None else ranked[:_MOST_RANKED].to_pylist(),
        sentences=in_sentences(run.graph.facts),
        columns=all_columns(run.graph.facts),
        separation=overview.separation(run),
        balance=overview.balance(network),
        channels=overview.channel_weights(run, network),
        curves={
            "Loss": overview.curve(model, {"training": "loss", "validation": "valid_loss"}),
            f"Validation {metric}": overview.curve(model, {"validation": f"valid_{metric}"}),
        },
        command=predict_command(run) if is_scored else command(run),
        classes=overview.class_sizes(run.graph.labels.of(cases)),
        degrees=[(name, int(inside.sum())) for name, inside in overview.degree_bins(degrees)],
    )


def _answer(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_answer, value))
    return "" if value is None else shown(value, 3) if isinstance(value, float) else str(value)


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "whole": "{:,}".format,
        "score": lambda value: "\u2013" if value is None or math.isnan(value) else shown(value, 3),
        "answer": _answer,
        "percent": "{:.0%}".format,
        "duration": duration,
        "short": lambda name: str(name) if len(str(name)) <= 60 else str(name)[:59] + "\u2026",
    }
    return environment.get_template("page.html")
