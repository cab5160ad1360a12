"""The report of a run that recommends links."""

import pyarrow.parquet as pq

from jat_pipeline.artifacts.run import StoredLinkRun
from jat_pipeline.inspection.report.command import links_command, predict_command
from jat_pipeline.inspection.report.writing import write_page
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.node_cache import NodeCache

_LISTS_SHOWN = 10
_RANKS_SHOWN = 3


def write_report(root: Folder, cache: NodeCache | None, again: bool, model: Folder | None) -> str:
    run = StoredLinkRun.open(root, cache, model)

    def content() -> dict[str, object]:
        first = pq.read_table(next(run.predictions.parts()), partitioning=None)
        examples = first.filter(first["rank"].to_numpy() <= _RANKS_SHOWN)[: _LISTS_SHOWN * _RANKS_SHOWN]
        return {
            "model": run.model.manifest.facts,
            "predicted": run.predictions.manifest.facts,
            "examples": examples.to_pylist(),
            "command": predict_command(run) if run.predictions.folder == root else links_command(run),
        }

    return write_page(root, "lists.html", run.graph, run.manifests, content, again)
