"""Filling in and writing a page. Jinja escapes every value, so users' ids and labels stay text."""

import math
from collections.abc import Callable
from pathlib import Path

import jinja2

from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.predictions import shown
from jat_pipeline.inspection.report.ownership import check_report_is_ours, report_name
from jat_pipeline.inspection.wording import all_columns, in_sentences
from jat_pipeline.runtime.progress import duration
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.manifest import Manifest
from jat_pipeline.storage.records import fingerprint


def write_page(
    root: Folder,
    template: str,
    graph: StoredGraph,
    stages: list[Manifest],
    content: Callable[[], dict[str, object]],
    again: bool,
) -> str:
    """Returns where the page is. Unless `again`, a page that shows these very `stages` is left as it is."""
    name = report_name(root)
    check_report_is_ours(root, name)
    stamp = fingerprint(stages)
    if again or not root.has(name) or stamp.encode() not in root.read(name)[:1000]:
        page = (
            _environment()
            .get_template(template)
            .render(
                content(),
                stamp=stamp,
                stages=stages,
                source=str(graph.manifest.settings["source"]).rstrip("/").rpartition("/")[2],
                graph=graph.facts,
                sentences=in_sentences(graph.facts),
                columns=all_columns(graph.facts),
            )
        )
        root.write(name, page.encode(errors="backslashreplace"))
    return f"{root.location}/{name}"


def _answer(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_answer, value))
    return "" if value is None else shown(value, 3) if isinstance(value, float) else str(value)


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "whole": "{:,}".format,
        "score": lambda value: "\u2013" if value is None or math.isnan(value) else shown(value, 3),
        "answer": _answer,
        "percent": "{:.0%}".format,
        "duration": duration,
        "short": lambda name: str(name) if len(str(name)) <= 60 else str(name)[:59] + "\u2026",
    }
    return environment
