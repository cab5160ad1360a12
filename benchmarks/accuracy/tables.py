"""The recorded runs as Markdown tables."""

from collections.abc import Sequence

from benchmarks.accuracy import plan, published
from benchmarks.markdown import table
from jat_pipeline.experiments.statistics import paired_interval, spread
from jat_pipeline.experiments.trial import Trial

_NAMES = dict(zip(published.DATA, ("Cora", "CiteSeer", "PubMed", "Coauthor CS", "ogbn-arxiv"), strict=True))


class _Scores:
    def __init__(self, results: dict[plan.Run, Trial]) -> None:
        self.results = results

    def of(self, data: str, model: str, split: str = "test") -> dict[int, float]:
        return {
            run.seed: 100 * getattr(result, split)["accuracy"]
            for run, result in self.results.items()
            if (run.data, run.model) == (data, model)
        }

    def table(self, models: Sequence[str], figures: published.Figures, split: str = "test", prefix: str = "") -> str:
        data_sets = [data for data in _NAMES if any(self.of(prefix + data, model) for model in models)]
        if figures is not published.CLASSIFICATION and figures is not published.CLUSTERING:
            data_sets = [data for data in data_sets if data != "coauthor-cs"]
        rows = []
        for model in models:
            scores = [self.of(prefix + data, model, split) for data in data_sets]
            theirs = dict(zip(published.DATA, figures.get(model, ()), strict=False))
            cells = [
                _cell(ours) + (f" ({theirs[data]:.1f})" if theirs.get(data) else "")
                for data, ours in zip(data_sets, scores, strict=True)
            ]
            rows.append([model, *cells, "/".join(dict.fromkeys(str(len(ours)) for ours in scores))])
        return table(["", *map(_NAMES.get, data_sets), "Seeds"], rows) if data_sets else ""

    def differences(self, pairs: Sequence[tuple[str, str, str]]) -> str:
        data_sets, rows = [data for data in _NAMES if self.of(data, "GAT") or self.of(data, "tuned")], []
        for model, against, prefix in pairs:
            cells = []
            for data in data_sets:
                first, second = self.of(prefix + data, model), self.of(prefix + data, against)
                seeds = sorted(first.keys() & second.keys())
                if len(seeds) < 2:
                    cells.append("")
                    continue
                paired = {model: [first[seed] for seed in seeds], against: [second[seed] for seed in seeds]}
                found = paired_interval(paired, model, against)
                cell = f"{found.mean:+.1f} [{found.low:+.1f}, {found.high:+.1f}]"
                cells.append(f"**{cell}**" if found.low > 0 or found.high < 0 else cell)
            if any(cells):
                rows.append([f"{model} less {against}" + ", authors' split" * bool(prefix), *cells])
        return table(["", *map(_NAMES.get, data_sets)], rows) if rows else ""

    def sweep(self, name: str, values: Sequence[float]) -> str:
        rows = []
        for data in plan.CITATION:
            for model in ("JAT-I", "JAT-E"):
                scores = [self.of(data, f"{model} {name} {value:g}") for value in values]
                if any(scores):
                    seeds = "/".join(dict.fromkeys(str(len(cell)) for cell in scores))
                    rows.append([f"{_NAMES[data]}, {model}", *map(_cell, scores), seeds])
        return table([name, *(f"{value:g}" for value in values), "Seeds"], rows) if rows else ""


def _cell(scores: dict[int, float]) -> str:
    if not scores:
        return "not run"
    found = spread(list(scores.values()))
    return f"{found.mean:.1f} ± {found.deviation:.1f}" if len(scores) > 1 else f"{found.mean:.1f}"


def render(results: dict[plan.Run, Trial]) -> str:
    scores = _Scores(results)
    slides = ["MLP", *published.CLASSIFICATION]
    pairs = [(model, "GAT", prefix) for prefix in ("", plan.AUTHORS) for model in ("JAT-I", "JAT-E")]
    pairs += [(model, "GAT", "") for model in (*plan.VARIANTS, *plan.CONJOINT)]
    sections = {
        "The tuned preset": scores.table(list(plan.TUNED), {}),
        "Tables 1 and 2, standard splits": scores.table(["MLP", "GCN", "GraphSAGE", *plan.MAIN], published.PAPER),
        "Table 1, the authors' splits": scores.table(list(plan.MAIN), published.PAPER, prefix=plan.AUTHORS),
        "Tables 3 and 5: other structure, other attention": scores.table(list(plan.VARIANTS), published.PAPER),
        "The slides' classification table": scores.table(slides, published.CLASSIFICATION),
        "The slides' clustering table: accuracy over all nodes": scores.table(slides, published.CLUSTERING, "all"),
        "Paired differences, with 95% intervals": scores.differences([*pairs, (*plan.TUNED, "")]),  # type: ignore[list-item]
        "Epsilon": scores.sweep("epsilon", plan.EPSILONS),
        "Beta": scores.sweep("beta", plan.BETAS),
    }
    return "\n\n".join(f"### {title}\n\n{content}" for title, content in sections.items() if content)
