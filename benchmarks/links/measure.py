"""Prints the tables of docs/links.md. Finished runs stay under --out, so a stopped one resumes."""

import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import jat_pipeline
from benchmarks.attributes.tasks import path
from benchmarks.commands import cost_in_words, whole_command
from benchmarks.future.tasks import SHOP
from benchmarks.links import peers
from benchmarks.links.labels import labels
from benchmarks.links.pairs import LENGTH, both_ways, recall, split
from benchmarks.markdown import table
from benchmarks.parts import print_parts
from jat.links import baselines
from jat.tasks.splits import TEST
from jat_pipeline.artifacts.recommender import WITHOUT_C
from jat_pipeline.artifacts.run import StoredLinkRun
from jat_pipeline.importers.formats import find_graph
from jat_pipeline.links.tasks import Evidence
from jat_pipeline.runtime.matrices import as_dense
from jat_pipeline.settings.schema import Data
from jat_pipeline.storage.folder import Folder

_LINKS = {"data.task": "links"}
_KINDS = {
    "gowalla": {"data.source_kind": "user", "data.target_kind": "place"},
    "lastfm": {"data.source_kind": "user", "data.target_kind": "artist"},
}


def _remembered(file: Path, work: Callable[[], Any]) -> Any:
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(work()))
    return json.loads(file.read_text())


def _lists_of(folder: Path) -> list[pd.DataFrame]:
    """Returns the delivered lists and then, from the same edges, those without C and those of the baselines."""
    run = StoredLinkRun.open(Folder.at(folder))
    evidence = Evidence.at(run.solved, TEST)
    sources = np.array(run.solved.graph.sources_and_targets[0])
    plain = evidence.recommender(run.model.description.groups[WITHOUT_C])
    others = [
        plain.lists(sources, run.model.mix(WITHOUT_C), LENGTH).candidates,
        baselines.by_popularity(evidence.known, sources, LENGTH),
        baselines.by_common_neighbours(evidence.known, sources, LENGTH),
    ]
    ids = run.graph.ids.to_numpy()
    frames = [pd.DataFrame({"id": np.repeat(ids[sources], LENGTH), "candidate": ids[each.ravel()]}) for each in others]
    return [run.predictions.table().to_pandas(), *frames]


def _als(train: pd.DataFrame, test: pd.DataFrame) -> dict[str, Any]:
    shape = int(train.user.max() + 1), int(train.item.max() + 1)
    known, valid = split(train, 0)
    options = peers.tuned(peers.ALS_SPACE, lambda options: recall(peers.als(known, shape, options), valid), rounds=2)
    started = time.perf_counter()
    lists = peers.als(train, shape, options)
    return {"seconds": time.perf_counter() - started, "recall": recall(lists, test), "options": options}


def published(out: Path, seeds: int) -> str:
    """A seed changes the links that the run holds out for itself. The times are those of the first."""
    rows = []
    for name, kinds in _KINDS.items():
        source = path(f"{name}/train.csv.gz")
        train, test = (pd.read_csv(path(f"{name}/{part}.csv.gz")) for part in ("train", "test"))
        summaries = []
        scores = []
        for seed in range(seeds):
            folder = out / f"{name}-{seed}"
            summaries.append(whole_command(source, folder, _LINKS | kinds | {"data.split_seed": str(seed)}))
            scores.append([recall(lists, test) for lists in _lists_of(folder)])
        als = _remembered(out / f"{name}-als.json", partial(_als, train, test))
        seconds = summaries[0]["seconds"]
        ratio = f"{seconds:.0f} s against {als['seconds']:.1f} s ({seconds / als['seconds']:.1f}x)"
        rows.append([name, *_means(scores), f"{als['recall']:.2f}", ratio, als["options"]])
    titles = "jat", "Without C", "Popularity", "Common neighbours", "ALS", "jat's time against ALS's", "ALS as tuned"
    return table(["Recall@20", *titles], rows)


def penalties(out: Path, seeds: int) -> str:
    """Compares the ridge with an elastic net and with the paper's lasso, on validation links alone."""
    weights = [(15, 0), (15, 0.1), (0.001, 0.1), (0.001, 0.3), (0.001, 0.6)]
    rows = []
    for name, kinds in _KINDS.items():
        graph = jat_pipeline.ingest(path(f"{name}/train.csv.gz"), out / name / "graph", settings=_LINKS | kinds)
        cells = []
        for number, (ridge, lasso) in enumerate(weights):
            settings = {"structure.ridge": ridge, "structure.lasso": lasso}
            c = jat_pipeline.solve(graph, out / name / f"c-{number}", settings=settings)
            model = jat_pipeline.train(graph, out / name / f"model-{number}", coefficients=c)
            cells.append(f"{100 * model.facts['mixes'][0]['recall']:.1f}")
        rows.append([name, *cells])
    return table(["Validation Recall@20 by ridge, lasso", *(f"{ridge}, {lasso}" for ridge, lasso in weights)], rows)


def _means(scores: list[list[float]]) -> list[str]:
    cells = (f"{np.mean(each):.2f} ± {np.std(each):.2f}" for each in zip(*scores, strict=True))
    return [cell.removesuffix(" ± 0.00") for cell in cells]


def graphs(out: Path, seeds: int) -> str:
    """A seed changes the tenth of the edges that is held out. The autoencoder is tuned within each one's others."""
    rows = []
    for name in ("Cora", "Photo"):
        files = find_graph(path(name), Data())
        assert files is not None
        graph = files.read()
        assert graph.nodes[""].features is not None
        features = as_dense(graph.nodes[""].features).astype(np.float32)
        ends = np.unique(np.sort([graph.edges[0].sources, graph.edges[0].targets], axis=0), axis=1)
        pairs = pd.DataFrame(ends[:, ends[0] != ends[1]].T, columns=["source", "target"])
        scores = [_on_a_graph(pairs, features, seed, out / f"{name}-{seed}") for seed in range(seeds)]
        rows.append([name, *_means(scores)])
    titles = "jat", "Without C", "jat without features", "Resource allocation", "Graph autoencoder"
    return table(["Recall@20", *titles], rows)


def _on_a_graph(pairs: pd.DataFrame, features: np.ndarray, seed: int, out: Path) -> list[float]:
    train, test = split(pairs, seed)
    known, valid = split(train, seed)
    nodes = pd.DataFrame({"id": range(len(features))})
    jat_pipeline.run(train, out / "features", nodes=nodes, features=features, settings=_LINKS)
    plain = jat_pipeline.run(train, out / "plain", nodes=nodes, settings=_LINKS).predictions.table().to_pandas()
    lists = [*_lists_of(out / "features")[:2], plain, peers.resource_allocation(train, len(features))]

    def autoencoder() -> dict[str, Any]:
        def validate(options: peers.Options) -> float:
            return recall(peers.graph_autoencoder(known, features, options), both_ways(valid))

        options = peers.tuned(peers.GAE_SPACE, validate)
        return {
            "recall": recall(peers.graph_autoencoder(train, features, options), both_ways(test)),
            "options": options,
        }

    return [*(recall(each, both_ways(test)) for each in lists), _remembered(out / "gae.json", autoencoder)["recall"]]


def logs(out: Path, seeds: int) -> str:
    """Each log is cut one horizon early, so that the printed score can be held against what came next."""
    lines = pd.read_csv(path("online_retail/lines.csv.gz"), parse_dates=["InvoiceDate"])
    ratings = pd.read_csv(path("bitcoin_otc/ratings.csv.gz"))
    ratings = ratings.assign(time=pd.to_datetime(ratings.time, unit="s"))
    cases = {
        "online_retail": (lines[["CustomerID", "StockCode", "InvoiceDate"]], SHOP, 30),
        # The site all but died after 2013.
        "bitcoin_otc to 2013": (ratings[["source", "target", "time"]][ratings.time < "2014"], {}, 90),
    }
    rows = []
    for name, (log, kinds, days) in cases.items():
        sources, targets, times = (log[column] for column in log)
        is_past = times <= times.max() - pd.Timedelta(days=days)
        predictions = jat_pipeline.run(
            log[is_past], out / name, settings=_LINKS | kinds | {"data.horizon": f"{days}d"}
        ).predictions
        lists = predictions.table().to_pandas()
        codes = pd.Index(pd.concat([sources, targets]).astype(str).unique())
        lists = lists[["id", "candidate"]].astype(str).apply(codes.get_indexer)
        later = log[~is_past].iloc[:, :2].drop_duplicates().astype(str).apply(codes.get_indexer)
        next_horizon = recall(lists, later[later.iloc[:, 0].isin(lists.id)])
        scores = predictions.facts["scores"]
        interval = " to ".join(f"{100 * end:.1f}" for end in scores["model"]["interval"])
        printed = [f"{100 * each['recall']:.1f}" for each in scores.values()]
        rows.append([name, f"{printed[0]} ({interval})", *printed[1:], f"{next_horizon:.1f}"])
    titles = "jat, as printed", "Without C", "Popularity", "Common neighbours", "jat in the next horizon"
    return table(["Recall@20", *titles], rows)


def _ten_gowallas() -> pd.DataFrame:
    """Ten copies. They share the most visited hundredth of the places, and a tenth of the other visits cross over."""
    visits = pd.read_csv(path("gowalla/train.csv.gz"))
    counts = visits.item.value_counts()
    is_shared = visits.item.isin(counts.index[: len(counts) // 100])
    random = np.random.default_rng(0)
    copies = []
    for number in range(10):
        copy = np.where(random.random(len(visits)) < 0.1, random.integers(10, size=len(visits)), number) * ~is_shared
        copies.append(visits + np.stack([np.full(len(visits), number), copy], 1) * (visits.max() + 1).to_numpy())
    return pd.concat(copies)


def scale(out: Path, seeds: int) -> str:
    out.mkdir(parents=True, exist_ok=True)
    if not (copies := out / "ten-copies.csv.gz").exists():
        _ten_gowallas().to_csv(out / "unfinished.csv.gz", index=False)
        (out / "unfinished.csv.gz").rename(copies)
    rows = []
    for number, (name, file) in enumerate({"gowalla": path("gowalla/train.csv.gz"), "Generated": copies}.items()):
        summary = whole_command(file, out / f"run-{number}", _LINKS | _KINDS["gowalla"])
        rows.append([name, f"{summary['graph']['edges']:,}", *cost_in_words(summary)])
    return table(["", "Edges", "The command", "ingest", "solve", "train", "predict", "Peak memory"], rows)


def main() -> None:
    print_parts([published, penalties, graphs, logs, scale, labels], __doc__, Path("runs/links"))
