"""The closing summaries, as text."""

from collections.abc import Sequence
from typing import Any

from jat_pipeline.errors import listed
from jat_pipeline.results import StageResult
from jat_pipeline.runtime.progress import duration
from jat_pipeline.settings.values import show
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.manifest import COMMANDS

_INDENT = " " * 9


def table(rows: Sequence[Sequence[str]], alignment: str = "l") -> str:
    """Columns beyond those that `alignment` names are aligned right."""
    rows = [[cell.replace("\n", "\\n") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    padded = (
        [
            c.ljust(w) if alignment[n : n + 1] == "l" else c.rjust(w)
            for n, (c, w) in enumerate(zip(row, widths, strict=True))
        ]
        for row in rows
    )
    return "\n".join("  ".join(row).rstrip() for row in padded)


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.4f}"


def stage_content(result: StageResult) -> dict[str, Any]:
    facts = {
        key: value
        for key, value in result.facts.items()
        if key not in ("pieces", "traits", "chosen", "ids_fingerprint")
    }
    measures = {"seconds": result.seconds, "peak_memory_bytes": result.peak_memory_bytes}
    return {"path": result.path, "skipped": result.skipped, **measures, **facts, "notes": result.notes}


def stage_text(stage: str, result: StageResult) -> str:
    cost = "already done" if result.skipped else f"{duration(result.seconds)}, {result.peak_memory_bytes / 1e9:.2f} GB"
    lines = [*_LINES[stage](result.facts), *(f"note: {note}" for note in result.notes)]
    return "\n".join([f"{COMMANDS[stage]:<9}{Folder.at(result.path)} ({cost})", *(_INDENT + line for line in lines)])


def graph_lines(facts: dict[str, Any], every_column: bool = False) -> list[str]:
    features = f"{facts['features']:,} features" + f" ({facts['spectral_features']} spectral)" * bool(
        facts["spectral_features"]
    )
    classes = f"{facts['classes']:,} classes" + " (several a node)" * facts["multilabel"]
    classes += "" if facts["positive_label"] is None else f" (positive: {facts['positive_label']!r})"
    lines = [
        f"{facts['nodes']:,} nodes ({facts['isolated_nodes']:,} isolated), {facts['edges']:,} edges, "
        f"{features}, {classes}",
        f"dropped {facts['duplicates_dropped']:,} duplicate edges and {facts['self_loops_dropped']:,} self-loops; "
        "direction and weights are ignored",
        f"{facts['protocol']}: " + ", ".join(f"{count:,} {name}" for name, count in facts["split"].items()),
    ]
    if facts["labelled_nodes"] < facts["nodes"]:
        lines.append(f"{facts['nodes'] - facts['labelled_nodes']:,} nodes have no label")
    if every_column and facts["columns"]:
        return [*lines, *table([["column", "treatment"], *facts["columns"].items()], "ll").split("\n")]
    groups: dict[str, list[str]] = {}
    for name, treatment in facts["columns"].items():
        groups.setdefault(treatment, []).append(name)
    return lines + [f"{listed(names)}: {treatment}" for treatment, names in groups.items()][:40]


def _coefficient_lines(facts: dict[str, Any]) -> list[str]:
    line = f"{facts['nonzeros']:,} non-zeros, {facts['empty_row_share']:.0%} of rows empty"
    if "objective" in facts:
        line += f", objective {facts['objective']:,.2f}, worst violation {facts['worst_violation']:.2g}"
    return [line]


def _model_lines(facts: dict[str, Any]) -> list[str]:
    line = f"kept epoch {facts['best_epoch']} of {facts['epochs']}" + " (stopped early)" * facts["stopped_early"]
    line += f", valid {facts['metric']} {number(facts['best_valid'])}"
    return [line + ("" if facts["threshold"] is None else f", threshold {facts['threshold']:.4f}")]


def _prediction_lines(facts: dict[str, Any]) -> list[str]:
    scored = {split: metrics for split, metrics in facts["metrics"].items() if metrics["nodes"]}
    if not scored:
        return [f"{facts['nodes']:,} nodes predicted; none has a label to score against"]
    rows = [[split, *map(number, metrics.values())] for split, metrics in scored.items()]
    return table([["", *scored["all"]], *rows]).split("\n")


_LINES: dict[str, Any] = {
    "graph": graph_lines,
    "coefficients": _coefficient_lines,
    "model": _model_lines,
    "predictions": _prediction_lines,
}


def explanation_text(content: dict[str, Any]) -> str:
    likeliest = ", ".join(f"{entry['class']!r} {entry['probability']:.3f}" for entry in content["likeliest"])
    known = "no label" if content["label"] is None else f"label {content['label']!r}"
    known += f", split {content['split']}" if content["split"] else ""
    lines = [
        f"node {content['id']!r}: predicted {content['prediction']!r} ({known})",
        f"likeliest: {likeliest}",
    ]
    for layer in content["layers"]:
        share = (
            ""
            if layer["feature_share"] is None
            else f"; features weigh {layer['feature_share']:.2f}, structure {1 - layer['feature_share']:.2f}"
        )
        lines += [
            "",
            f"{layer['name']}: the {len(layer['neighbors'])} heaviest of "
            f"{content['degree']:,} neighbours and itself{share}",
        ]
        rows = [
            [
                f"{entry['id']}{' (itself)' * entry['is_self']}",
                *("-" if entry[key] is None else str(entry[key]) for key in ("label", "prediction")),
                *(number(entry[key]) for key in ("c", "feature_score", "structural_score", "attention")),
            ]
            for entry in layer["neighbors"]
        ]
        lines.append(
            table([["neighbour", "label", "prediction", "C", "feature", "structural", "attention"], *rows], "lll")
        )
    return "\n".join(lines)


def comparison_text(content: dict[str, Any]) -> str:
    scores = [[name, f"{entry['mean']:.4f}", f"{entry['deviation']:.4f}"] for name, entry in content["models"].items()]
    differences = [
        [
            f"{entry['model']} - {entry['against']}",
            f"{entry['mean']:+.4f}",
            f"{entry['low']:+.4f} to {entry['high']:+.4f}",
        ]
        for entry in content["differences"]
    ]
    return "\n\n".join(
        [
            f"{content['split']} {content['metric']} over {content['seeds']} seeds of {content['epochs']} epochs",
            table([["model", "mean", "deviation"], *scores]),
            table([["paired difference", "mean", f"{content['level']:.1%} interval"], *differences]),
            content["verdict"],
        ]
    )


def sweep_text(content: dict[str, Any]) -> str:
    keys = list(content["best"])
    rows = [
        [*(show(row["settings"][key]) for key in keys), number(row["valid"]), str(row["epochs"]), row["state"]]
        for row in content["ranking"][:15]
    ]
    ranking = table([[*keys, f"valid {content['metric']}", "epochs", ""], *rows], "l" * len(keys))
    where = f"All {len(content['ranking'])} are in {content['table']}."
    return f"{ranking}\n\n{where} Use the best with --config {content['config']}"
