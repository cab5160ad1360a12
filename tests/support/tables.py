"""A small graph as a user's own tables, and what `ingest` made of some files."""

from pathlib import Path

import numpy as np
import pandas as pd

from jat.graph.generate import citation_graph, noisy_features
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.storage.folder import Folder

AWKWARD = Path(__file__).parents[1] / "fixtures/awkward"
TOPICS = np.array(["biology", "física", "maths"])
PAPER_NETWORK = {"model.network": "paper"}
NETWORK_ALONE = {"model.trees": False, "train.calibrate": False}
QUICK = {"train.epochs": 6, "model.hidden": 8, "model.heads": 2, "train.lr": 0.03}


def user_tables(count=120, seed=0):
    """(edges, nodes)"""
    papers, random = citation_graph(count, 4.0, 3, seed), np.random.default_rng(seed)
    ids, signal = np.array([f"p{7 * n + 3}" for n in range(count)]), noisy_features(papers.labels, 2, seed)
    nodes = {
        "paper": ids,
        "novelty": signal[:, 0].astype(float).round(2),
        "citations": np.exp(2 * signal[:, 1] + 3).astype(int),
        "venue": random.choice(["Zürich", "Oslo", "São Paulo"], count),
        "open": random.random(count) < 0.4,
        "topic": TOPICS[papers.labels],
    }
    return pd.DataFrame({"source": ids[papers.citing], "target": ids[papers.cited]}), pd.DataFrame(nodes)


def communities(signal, within=0.8, count=1800):
    """(edges, nodes) of four classes. A share `within` of the edges is drawn inside one; `x` is `signal` times it."""
    random = np.random.default_rng(0)
    labels, source = random.integers(4, size=count), np.arange(count).repeat(6)
    members = [np.flatnonzero(labels == k) for k in range(4)]
    inside = [random.choice(members[k]) for k in labels[source]]
    target = np.where(random.random(6 * count) < within, inside, random.integers(count, size=6 * count))
    nodes = pd.DataFrame({"id": range(count), "x": signal * labels + random.normal(size=count), "label": labels})
    return pd.DataFrame({"source": source, "target": target}), nodes


def stored(folder):
    return StoredGraph(Folder.at(folder))


def understood(folder):
    """The graph by id, whatever the order of its files' rows."""
    graph = stored(folder)
    ids, topology, features = graph.ids.to_pylist(), graph.topology(graph.latest), graph.features()[graph.latest.rows]
    features = features if isinstance(features, np.ndarray) else features.toarray()
    nodes = pd.read_parquet(graph.file("nodes.parquet")).astype(object)
    nodes = nodes.where(nodes.notna(), None)
    labels = [list(label) if isinstance(label, np.ndarray) else label for label in nodes["label"]]
    return {
        "edges": {(ids[i], ids[j]) for i, j in zip(topology.rows(), topology.indices, strict=True)},
        "features": dict(zip(ids, features.round(5).tolist(), strict=True)),
        "labels": dict(zip(ids, labels, strict=True)),
        "split": dict(zip(ids, nodes["split"], strict=True)),
    }


def both_ways(pairs):
    return {pair for i, j in pairs for pair in ((i, j), (j, i)) if i != j}


def flags(settings):
    return [word for key, value in settings.items() for word in (f"--{key}", str(value))]


def fraud_rings(count=600, seed=0):
    """(edges, accounts): one in six is a fraud. They pay large amounts, and mostly to each other."""
    random = np.random.default_rng(seed)
    ids, is_fraud = np.array([f"a{n}" for n in range(count)]), random.random(count) < 1 / 6
    payers = np.arange(count).repeat(3)
    alike = [random.choice(np.flatnonzero(is_fraud == is_fraud[payer])) for payer in payers]
    payees = np.where(random.random(len(payers)) < 0.8, alike, random.integers(count, size=len(payers)))
    accounts = {
        "id": ids,
        "amount": np.exp(random.normal(4 + 1.2 * is_fraud)).round(2),
        "age": random.integers(18, 80, count),
        "city": random.choice(["Oslo", "Lima", "Pune"], count),
        "label": np.where(is_fraud, "fraud", "honest"),
    }
    return pd.DataFrame({"source": ids[payers], "target": ids[payees]}), pd.DataFrame(accounts)
