"""Whether the C of links helps to predict labels: as further edges for the network, or as the trees' neighbourhood."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, stats
from sklearn.decomposition import TruncatedSVD

import jat_pipeline
from benchmarks.attributes.tasks import Task, cora, path
from benchmarks.future.tasks import TASKS, order_lines
from benchmarks.markdown import table
from jat.links.known import Relation
from jat.links.likeness import Likeness
from jat.links.sparse_rows import from_entries, heaviest
from jat_pipeline.settings.schema import Structure

_EDGES_A_NODE = 5
_COMPONENTS = 32


class Variants(NamedTuple):
    plain: Task
    with_edges: Task
    # Only the trees of these two are read. The second adds, to the first, means over each node's likes.
    without_means: Task
    with_means: Task


def _c(relation: Relation) -> sparse.csr_array:
    """Returns the positive entries of C among the relation's sources, which must be its first nodes."""
    count = relation.sources.stop
    likes = Likeness(relation.both_ways(loops=True), Structure().likes, Structure().ridge).solve(0, count)
    kept = likes.value > 0
    return from_entries(likes.row[kept], likes.col[kept], likes.value[kept], (count, count))


def _as_edges(c: sparse.csr_array) -> pd.DataFrame:
    pairs = heaviest(c, _EDGES_A_NODE).tocoo()
    return pd.DataFrame({"source": pairs.row, "target": pairs.col, "c": pairs.data})


def _means(c: sparse.csr_array, values: np.ndarray) -> np.ndarray:
    return c @ values / np.maximum(c.sum(1), 1e-9)[:, None]


def _without_and_with_means(c: sparse.csr_array, features: np.ndarray, nodes: pd.DataFrame) -> list[pd.DataFrame]:
    """The features become their leading components, as they do for the trees."""
    components = TruncatedSVD(_COMPONENTS, random_state=0).fit_transform(features)
    own = nodes.join(pd.DataFrame(components).add_prefix("own "))
    return [own, own.join(pd.DataFrame(_means(c, components)).add_prefix("likes "))]


def _of_one_kind(name: str, run: int) -> Variants:
    stored = np.load(path(f"{name}/{name}.npz"))
    features = stored["node_features"]
    masks = [stored[f"{each}_masks"][run] for each in ("train", "val", "test")]
    split = np.select(masks, ["train", "valid", "test"], "")
    nodes = pd.DataFrame({"id": range(len(features)), "label": stored["node_labels"], "split": split})
    everything = slice(0, len(nodes))
    c = _c(Relation("", len(nodes), everything, everything, False, stored["edges"].T))
    settings = {"data.nodes": nodes, "data.features": features, "data.directed": False}
    plain = Task(pd.DataFrame(stored["edges"], columns=["source", "target"]), settings)
    further = {"data.edge_tables": [{"path": _as_edges(c), "directed": True}]}
    tables = _without_and_with_means(c, features, nodes)
    return Variants(plain, plain.but(further), *(plain.but({"data.nodes": t, "data.features": None}) for t in tables))


def _papers_and_words(run: int) -> Variants:
    plain = cora(run, as_kinds=True, standard_split=False)
    papers = plain.settings["data.node_tables"]["paper"]
    papers = papers.assign(
        split=np.random.default_rng(run).choice(["train", "valid", "test"], len(papers), p=[0.6, 0.2, 0.2])
    )
    plain = plain.but({"data.node_tables": {"paper": papers}})
    ends = np.stack([plain.edges.paper, len(papers) + plain.edges.word])
    relation = Relation("", ends.max() + 1, slice(0, len(papers)), slice(len(papers), ends.max() + 1), True, ends)
    c = _c(relation)
    further = {"path": _as_edges(c), "source_kind": "paper", "target_kind": "paper"}
    with_edges = plain.but({"data.edge_tables": [*plain.settings["data.edge_tables"], further]})
    tables = _without_and_with_means(c, relation.weights[relation.sources], papers)
    return Variants(plain, with_edges, *(plain.but({"data.node_tables": {"paper": table}}) for table in tables))


def _churn(run: int) -> Variants:
    """C is solved at each cut-off from the lines before it, and its edges are dated at that cut-off."""
    lines = order_lines()
    customers, ids = pd.factorize(lines.CustomerID)
    ends = np.stack([customers, len(ids) + pd.factorize(lines.StockCode)[0]])
    kinds = slice(0, len(ids)), slice(len(ids), ends.max() + 1)
    parts = []
    for moment in pd.read_csv(path(TASKS["churn"].cases), parse_dates=["time"]).time.unique():
        ages = ((moment - lines.InvoiceDate) / pd.Timedelta(days=30)).to_numpy()
        past = ages >= 0
        c = _c(Relation("", ends.max() + 1, *kinds, True, ends[:, past], ages[past]))
        habits = np.stack([np.bincount(customers[past & (ages < span)], minlength=len(ids)) for span in (1, 3)], 1)
        means = _means(c, np.hstack([habits > 0, np.log1p(habits)]))
        edges = _as_edges(c)
        edges = edges.join(pd.DataFrame(means[edges.source]).add_prefix("likes "))
        parts.append(edges.assign(source=ids[edges.source], target=ids[edges.target], time=moment))
    likes = pd.concat(parts, ignore_index=True)
    plain = Task(path(TASKS["churn"].log), TASKS["churn"].settings | {"train.seed": run})
    kind = {"source_kind": "customer", "target_kind": "customer"}
    with_edges, with_means = (
        plain.but({"data.edge_tables": [kind | {"path": edges}]})
        for edges in (likes[["source", "target", "c", "time"]], likes)
    )
    return Variants(plain, with_edges, plain, with_means)


# With each, how many runs it gets for a seed. The smaller validation sets need more.
_GRAPHS: dict[str, tuple[Callable[[int], Variants], int]] = {
    "online_retail's churn, ROC AUC": (_churn, 1),
    "Cora as papers and words, accuracy": (_papers_and_words, 4),
    "squirrel_filtered, accuracy": (partial(_of_one_kind, "squirrel_filtered"), 2),
    "actor, accuracy": (partial(_of_one_kind, "actor"), 1),
}


def _valid(task: Task, out: Path) -> dict[str, float]:
    """Returns the validation scores of the members, and of the blend."""
    facts = jat_pipeline.run(task.edges, out, settings=task.settings | {"predict.baselines": False}).model.facts
    return {member["name"]: member["valid"] for member in facts["members"]} | {"blend": facts["best_valid"]}


def _compared(before: list[dict[str, float]], after: list[dict[str, float]], member: str) -> str:
    """Gives the mean score without C, and the mean gain with its 95% interval."""
    scores = [100 * np.array([run[member] for run in runs]) for runs in (before, after)]
    gains = scores[1] - scores[0]
    margin = stats.t.ppf(0.975, len(gains) - 1) * stats.sem(gains)
    return f"{scores[0].mean():.1f}, {gains.mean():+.1f} ± {margin:.1f}"


def labels(out: Path, seeds: int) -> str:
    rows = []
    for number, (title, (variants, repeats)) in enumerate(_GRAPHS.items()):
        found: list[list[dict[str, float]]] = [[] for _ in Variants._fields]
        for run in range(seeds * repeats):
            for index, (name, task) in enumerate(variants(run)._asdict().items()):
                short = {"train.epochs": 1} if name.endswith("means") else {}
                found[index].append(_valid(task.but(short), out / f"{number}-{run}-{name}"))
        by_edges = [_compared(found[0], found[1], member) for member in ("network", "blend")]
        rows.append([title, seeds * repeats, *by_edges, _compared(found[2], found[3], "trees")])
    titles = "The network, with C's edges", "The blend, with C's edges", "The trees, with C's means"
    return table(["Validation score, and the gain", "Runs", *titles], rows)
