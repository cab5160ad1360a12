"""Each command: call the pipeline, and return its summary as JSON content and as text."""

from argparse import Namespace
from pathlib import PurePosixPath
from typing import Any

from jat_pipeline import api
from jat_pipeline.cli import summary
from jat_pipeline.errors import InputError
from jat_pipeline.results import StageResult
from jat_pipeline.settings.choices import Choices
from jat_pipeline.settings.resolve import check_choices, resolve
from jat_pipeline.stages.ingest import preview
from jat_pipeline.storage.folder import Folder

Summary = tuple[Any, str]


def dispatch(arguments: Namespace, defaults: dict[str, Any]) -> Summary:
    if not hasattr(arguments, "preset"):
        return _INSPECTIONS[arguments.command](arguments, Folder.at(arguments.folder))
    choices = Choices.gather(arguments.preset, arguments.config, arguments.settings).over(defaults)
    if getattr(arguments, "dry_run", False):
        return _dry_run(arguments, choices)
    return _WORK[arguments.command](arguments, choices)


def _options(arguments: Namespace, choices: Choices) -> dict[str, Any]:
    return {"preset": choices.preset, "settings": choices.values, "overwrite": arguments.overwrite}


def _stages(results: dict[str, StageResult | None]) -> Summary:
    done = {stage: result for stage, result in results.items() if result is not None}
    content = {stage: summary.stage_content(result) for stage, result in done.items()}
    if "predictions" in done:
        content["metrics"] = done["predictions"].facts["metrics"]
    return content, "\n".join(summary.stage_text(stage, result) for stage, result in done.items())


def _dry_run(arguments: Namespace, choices: Choices) -> Summary:
    check_choices(choices)
    facts, notes, traits = preview(arguments.source, choices)
    if arguments.command == "run":
        try:
            resolve(choices, traits)
        except InputError as error:
            notes.append(f"Training would be refused: {error}")
    lines = [*summary.graph_lines(facts, every_column=True), *(f"note: {note}" for note in notes)]
    return {"graph": facts | {"notes": notes}}, "\n".join([*lines, "This was a dry run: nothing was written."])


def _run(arguments: Namespace, choices: Choices) -> Summary:
    out = arguments.out or f"runs/{PurePosixPath(arguments.source).name.split('.')[0] or 'run'}"
    result = api.run(arguments.source, out, **_options(arguments, choices))
    content, text = _stages(
        {stage: getattr(result, stage) for stage in ("graph", "coefficients", "model", "predictions")}
    )
    return content | {"report": result.report}, f"{text}\nreport   {Folder.at(result.report)}"


def _ingest(arguments: Namespace, choices: Choices) -> Summary:
    if not arguments.out:
        raise InputError("`jat ingest` needs --out DIR, or --dry-run.")
    return _stages({"graph": api.ingest(arguments.source, arguments.out, **_options(arguments, choices))})


def _solve(arguments: Namespace, choices: Choices) -> Summary:
    return _stages({"coefficients": api.solve(arguments.graph, arguments.out, **_options(arguments, choices))})


def _train(arguments: Namespace, choices: Choices) -> Summary:
    options = _options(arguments, choices) | {"coefficients": arguments.coefficients}
    return _stages({"model": api.train(arguments.graph, arguments.out, **options)})


def _predict(arguments: Namespace, choices: Choices) -> Summary:
    options = _options(arguments, choices) | {"coefficients": arguments.coefficients}
    result = api.predict(arguments.model, arguments.source, arguments.out, **options)
    return _stages({"graph": result.graph, "predictions": result})


def _compare(arguments: Namespace, choices: Choices) -> Summary:
    from jat_pipeline.experiments.compare import compare

    out = Folder.at(arguments.out) if arguments.out else None
    content = compare(arguments.source, out, choices, arguments.seeds, arguments.overwrite)
    return content, summary.comparison_text(content)


def _sweep(arguments: Namespace, choices: Choices) -> Summary:
    from jat_pipeline.experiments.space import read_space
    from jat_pipeline.experiments.sweep import sweep

    space = read_space(arguments.space, arguments.vary)
    out = Folder.at(arguments.out)
    content = sweep(arguments.source, out, choices, space, arguments.seeds, arguments.trials, arguments.overwrite)
    return content, summary.sweep_text(content)


def _status(arguments: Namespace, folder: Folder) -> Summary:
    from jat_pipeline.inspection.status import status

    content = status(folder)
    return content, summary.table(
        [[stage["command"], stage["state"], stage["detail"]] for stage in content.values()], "lll"
    )


def _report(arguments: Namespace, folder: Folder) -> Summary:
    from jat_pipeline.inspection.report.page import write_report

    location = write_report(folder)
    return {"report": location}, str(Folder.at(location))


def _explain(arguments: Namespace, folder: Folder) -> Summary:
    from jat_pipeline.inspection.explain import explain

    content = explain(folder, arguments.node_id, arguments.top)
    return content, summary.explanation_text(content)


_WORK = {
    "run": _run,
    "ingest": _ingest,
    "solve": _solve,
    "train": _train,
    "predict": _predict,
    "compare": _compare,
    "sweep": _sweep,
}
_INSPECTIONS = {"status": _status, "report": _report, "explain": _explain}
