"""Every run behind the tables. All but the PyG baselines are settings of the pipeline."""

from collections.abc import Iterator
from dataclasses import dataclass

from jat_pipeline.settings.schema import Values

CITATION = ("cora", "citeseer", "pubmed")
AUTHORS = "authors-"  # Before a data set's name: the split in the authors' released code.
BASELINES = ("MLP", "GCN", "GraphSAGE", "APPNP", "JKNet", "GIN")
EPSILONS = (1e-8, 1e-6, 1e-4, 1e-2, 0.1, 1.0, 5.0, 10.0)
BETAS = (0.01, 0.1, 1.0, 5.0, 10.0, 20.0, 50.0, 100.0)
PARTS = ("main", "tuned", "authors", "variants", "conjoint", "baselines", "sweeps")

_MODES: dict[str, Values] = {"I": {"model.attention": "implicit"}, "E": {"model.attention": "explicit"}}
_GAT: Values = {"model.attention": "feature"}
MAIN: dict[str, Values] = {"GAT": _GAT, "JAT-E": _MODES["E"], "JAT-I": _MODES["I"]}
VARIANTS: dict[str, Values] = {
    f"JAT-{mode}{method[0].upper()}": _MODES[mode] | {"structure.method": method}
    for method in ("cosine", "jaccard")
    for mode in "EI"
} | {"JAT-SSL": {"model.attention": "structure"}, "JAT-I node-wise": {"model.attention": "node-wise"}}
CONJOINT: dict[str, Values] = {"GAT-k-Lap": _GAT} | {
    f"CAT-{mode}-{name}": _MODES[mode] | {"structure.method": method, "train.joint_structure": True}
    for mode in "IE"
    for name, method in (("MF", "low-rank-factorization"), ("SC", "low-rank-self-expression"))
}
TUNED: dict[str, Values] = {"tuned": {}, "tuned, uniform attention": {"model.attention": "uniform"}}
SWEEPS: dict[str, Values] = {
    f"JAT-{mode} {key.partition('.')[2]} {value:g}": _MODES[mode] | {key: value}
    for key, values in (("model.epsilon", EPSILONS), ("structure.beta", BETAS))
    for mode in "IE"
    for value in values
}
SETTINGS = MAIN | VARIANTS | CONJOINT | TUNED | SWEEPS


@dataclass(frozen=True)
class Run:
    part: str
    data: str
    model: str
    seed: int


def runs(seeds: int, few_seeds: int, with_arxiv: bool) -> Iterator[Run]:
    """The main results first, so that an unfinished reproduction has those."""
    arxiv = ("ogbn-arxiv",) * with_arxiv
    for part, data_sets, models, count in (
        ("main", (*CITATION, *arxiv), MAIN, seeds),
        ("tuned", CITATION, TUNED, seeds),
        ("authors", [AUTHORS + name for name in CITATION], MAIN, seeds),
        ("variants", (*CITATION, *arxiv), VARIANTS, seeds),
        ("conjoint", (*CITATION, *arxiv), CONJOINT, seeds),
        ("conjoint", ("coauthor-cs",), {"GAT": _GAT} | CONJOINT, seeds),
        ("baselines", (*CITATION, "coauthor-cs", *arxiv), BASELINES, few_seeds),
        ("sweeps", CITATION, SWEEPS, few_seeds),
    ):
        yield from (Run(part, data, model, s) for s in range(count) for data in data_sets for model in models)
