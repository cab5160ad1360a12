"""Whether the C of links helps to predict labels: as further edges for the network, or as the trees' neighbourhood."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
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
    with_neighbourhood: Task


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


def _neighbourhood(c: sparse.csr_array, features: np.ndarray, nodes: pd.DataFrame) -> pd.DataFrame:
    """Adds the means, over each node's likes, of the features' components and of the training labels."""
    components = TruncatedSVD(_COMPONENTS, random_state=0).fit_transform(features)
    known = pd.get_dummies(nodes.label).to_numpy(float) * (nodes.split == "train").to_numpy()[:, None]
    shares = c @ known / np.maximum(c @ known.sum(1), 1e-9)[:, None]
    return nodes.join(pd.DataFrame(np.hstack([_means(c, components), shares])).add_prefix("likes "))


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
    return Variants(plain, plain.but(further), plain.but({"data.nodes": _neighbourhood(c, features, nodes)}))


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
    return Variants(
        plain,
        plain.but({"data.edge_tables": [*plain.settings["data.edge_tables"], further]}),
        plain.but({"data.node_tables": {"paper": _neighbourhood(c, relation.weights[relation.sources], papers)}}),
    )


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
    tables = likes[["source", "target", "c", "time"]], likes
    return Variants(plain, *(plain.but({"data.edge_tables": [kind | {"path": each}]}) for each in tables))


_GRAPHS: dict[str, Callable[[int], Variants]] = {
    "online_retail's churn, ROC AUC": _churn,
    "Cora as papers and words, accuracy": _papers_and_words,
    "squirrel_filtered, accuracy": partial(_of_one_kind, "squirrel_filtered"),
    "actor, accuracy": partial(_of_one_kind, "actor"),
}


def _valid(task: Task, out: Path) -> dict[str, float]:
    """Returns the validation scores of the members, and of the blend."""
    facts = jat_pipeline.run(task.edges, out, settings=task.settings | {"predict.baselines": False}).model.facts
    return {member["name"]: member["valid"] for member in facts["members"]} | {"blend": facts["best_valid"]}


def labels(out: Path, seeds: int) -> str:
    rows = []
    for number, (title, variants) in enumerate(_GRAPHS.items()):
        scores = []
        for run in range(seeds):
            tasks = variants(run)
            # Only its trees are read. A network would see its own label among its neighbours' columns.
            trees_only = tasks.with_neighbourhood.but({"train.epochs": 1})
            plain, edges, means = (
                _valid(task, out / f"{number}-{run}-{n}") for n, task in enumerate([*tasks[:2], trees_only])
            )
            scores.append(
                [
                    plain["network"],
                    edges["network"] - plain["network"],
                    plain["trees"],
                    means["trees"] - plain["trees"],
                    plain["blend"],
                    edges["blend"] - plain["blend"],
                ]
            )
        cells = zip(100 * np.mean(scores, 0), 100 * np.std(scores, 0), strict=True)
        rows.append([title, *(f"{m:+.2f} ± {s:.2f}" if n % 2 else f"{m:.2f}" for n, (m, s) in enumerate(cells))])
    gains = "Its gain from C's edges"
    return table(
        ["Validation", "The network", gains, "The trees", "Their gain from C's means", "The blend", gains], rows
    )
