"""The report of a run that predicts labels."""

from jat_pipeline.artifacts.run import StoredRun
from jat_pipeline.inspection.report import overview
from jat_pipeline.inspection.report.command import command, predict_command
from jat_pipeline.inspection.report.numbers import NumberQuality
from jat_pipeline.inspection.report.quality import ClassQuality
from jat_pipeline.inspection.report.writing import write_page
from jat_pipeline.model.networks import saved_network
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.node_cache import NodeCache

_MOST_RANKED = 100


def write_report(root: Folder, cache: NodeCache | None = None, again: bool = True, model: Folder | None = None) -> str:
    """Returns where the page is. Unless `again`, a page that shows these very folders is left as it is."""
    run = StoredRun.open(root, cache, model)
    return write_page(root, "page.html", run.graph, run.manifests, lambda: _content(run, root), again)


def _content(run: StoredRun, root: Folder) -> dict[str, object]:
    model = run.model
    metric = model.manifest.facts.metric
    network = saved_network(run.graph, model.lead)
    predicted = run.predictions.manifest.facts
    ranked = run.predictions.ranked()
    cases = run.graph.cases.scored_rows
    degrees = run.graph.case_degrees(cases)
    return {
        "noun": run.graph.facts.noun,
        "cases": f"{run.graph.facts.noun}s",
        "degree_title": "Neighbours of the lesser end" if run.graph.facts.traits.scores_edges else "Neighbours",
        "carried": list(run.graph.carried_ids),
        "c": run.coefficients and run.coefficients.manifest.facts,
        "model": model.manifest.facts,
        "settings": model.manifest.settings,
        "metrics": {split: row for split, row in predicted.metrics.items() if row["nodes"]},
        "quality": (ClassQuality if model.description.classes else NumberQuality).of(run),
        "predicted": predicted,
        "ranked": [] if ranked is None else ranked[:_MOST_RANKED].to_pylist(),
        "separation": overview.separation(run),
        "balance": overview.balance(network),
        "channels": overview.channel_weights(run, network),
        "curves": {
            "Loss": overview.curve(model, {"training": "loss", "validation": "valid_loss"}),
            f"Validation {metric}": overview.curve(model, {"validation": f"valid_{metric}"}),
        },
        "command": predict_command(run) if run.predictions.folder == root else command(run),
        "classes": overview.class_sizes(run.graph.labels.of(cases)),
        "degrees": [(name, int(inside.sum())) for name, inside in overview.degree_bins(degrees)],
    }
