"""Filling in the page. Jinja escapes every value, so users' ids and labels stay text."""

import math
from pathlib import Path

import jinja2

from jat_pipeline.artifacts.predictions import shown
from jat_pipeline.artifacts.run import StoredRun
from jat_pipeline.inspection.report import overview
from jat_pipeline.inspection.report.command import command
from jat_pipeline.inspection.report.numbers import NumberQuality
from jat_pipeline.inspection.report.ownership import NAME, check_report_is_ours
from jat_pipeline.inspection.report.quality import ClassQuality
from jat_pipeline.inspection.wording import all_columns, in_sentences
from jat_pipeline.runtime.progress import duration
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.node_cache import NodeCache
from jat_pipeline.storage.records import fingerprint


def write_report(root: Folder, cache: NodeCache | None = None, again: bool = True) -> str:
    """Returns where the page is. Unless `again`, a page that shows these very folders is left as it is."""
    run = StoredRun.open(root, cache)
    check_report_is_ours(root)
    stamp = fingerprint(run.manifests)
    if again or not root.has(NAME) or stamp.encode() not in root.read(NAME)[:1000]:
        root.write(NAME, _render(run, stamp).encode(errors="backslashreplace"))
    return f"{root.location}/{NAME}"


def _render(run: StoredRun, stamp: str) -> str:
    model, given = run.model, run.graph.manifest.settings
    metric, degrees = model.manifest.facts.metric, run.graph.topology().degrees()
    return _template().render(
        stamp=stamp,
        source=str(given["source"]).rstrip("/").rpartition("/")[2],
        graph=run.graph.facts,
        c=run.coefficients and run.coefficients.manifest.facts,
        model=model.manifest.facts,
        settings=model.manifest.settings,
        metrics={split: row for split, row in run.predictions.manifest.facts.metrics.items() if row["nodes"]},
        stages=run.manifests,
        quality=(ClassQuality if run.graph.facts.classes else NumberQuality)(run),
        sentences=in_sentences(run.graph.facts),
        columns=all_columns(run.graph.facts),
        separation=overview.separation(run),
        balance=overview.balance(model),
        channels=overview.channel_weights(run),
        curves={
            "Loss": overview.curve(model, {"training": "loss", "validation": "valid_loss"}),
            f"Validation {metric}": overview.curve(model, {"validation": f"valid_{metric}"}),
        },
        command=command(run),
        from_python="(from Python)" in str(given),
        classes=overview.class_sizes(run.graph.labels),
        degrees=[(name, int(inside.sum())) for name, inside in overview.degree_bins(degrees)],
    )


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
        "percent": "{:.0%}".format,
        "duration": duration,
        "short": lambda name: str(name) if len(str(name)) <= 60 else str(name)[:59] + "\u2026",
    }
    return environment.get_template("page.html")
