"""The recipes in docs/contributing.md: each is one file and one line in a registry, and then works end to end."""

import importlib
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import jat_pipeline
from jat import tasks
from jat_pipeline import encoders
from jat_pipeline.settings import networks, resolve
from tests.support.processes import ROOT
from tests.support.tables import NETWORK_ALONE, QUICK, TOPICS, both_ways, stored, understood, user_tables


@pytest.fixture
def recipe(monkeypatch):
    def module(heading):
        page = (ROOT / "docs/contributing.md").read_text()
        name = heading.lower().replace(" ", "_")
        Path(f"{name}.py").write_text(re.search(rf"### {heading}\n.*?```python\n(.*?)```", page, re.DOTALL)[1])
        monkeypatch.syspath_prepend(Path.cwd())
        return importlib.import_module(name)

    return module


def test_a_task(recipe, own, monkeypatch):
    monkeypatch.setattr(tasks, "TASKS", [recipe("A task").Smoothed, *tasks.TASKS])
    settings = own.settings | {"train.epochs": 60, "train.patience": 0, "model.dropout": 0}
    history = jat_pipeline.run(own.source, "run", settings=settings).model.history()
    entropy_of_the_smoothed_labels = -(2 / 3 * np.log(2 / 3) + 2 / 6 * np.log(1 / 6))
    assert 0 < history["loss"][-1].as_py() - entropy_of_the_smoothed_labels < 0.1


def test_a_kind_of_column(recipe, monkeypatch):
    monkeypatch.setattr(encoders, "ENCODERS", [recipe("A kind of column").PathDepth, *encoders.ENCODERS])
    edges, nodes = user_tables()
    nodes, depths = nodes[["paper", "topic"]], 1 + np.arange(120) % 4
    settings = QUICK | {"data.label_column": "topic"}
    run = jat_pipeline.run(edges, "run", nodes=nodes.assign(file=["/x" * n for n in depths]), settings=settings)
    assert run.graph.facts["columns"]["file"] == "its depth"
    later = jat_pipeline.predict(run.model, edges, "later", nodes=nodes.assign(file=["/x/y" * n for n in depths]))
    assert stored(later.graph).features()[:, 0].tolist() == (2 * depths / 4).tolist()


def test_a_file_format(recipe, ingest, monkeypatch):
    monkeypatch.setattr("jat_pipeline.importers.formats.FINDERS", [recipe("A file format").find])
    Path("tree.parents").write_text("0\n0\n0\n2\n")
    graph = understood(ingest("tree.parents", labels={0: "a", 3: "b"}))
    assert graph["edges"] == both_ways([(1, 0), (2, 0), (3, 2)])
    assert graph["labels"] == {0: "a", 1: None, 2: None, 3: "b"}


def test_a_network(recipe, own, jat, monkeypatch):
    recipe("A network")
    registry = [networks.NetworkKind("sandwich", "a_network:Sandwich", "hops", 2, {"hops": 0}), *networks.NETWORKS[1:]]
    for module in (networks, resolve):
        monkeypatch.setattr(module, "NETWORKS", registry)
    run = jat_pipeline.run(
        own.source, "run", settings=own.settings | NETWORK_ALONE | {"model.hops": 3, "predict.probabilities": True}
    )
    history, valid = run.model.history().to_pandas(), pd.read_parquet("run/predictions").query("split == 'valid'")
    assert history.loss.iloc[-1] < history.loss.iloc[0]
    kept = history.valid_loss[run.model.facts["best_epoch"] - 1]
    assert log_loss(valid.label, np.stack(valid.probabilities), labels=TOPICS) == pytest.approx(kept, rel=1e-4)
    assert len(json.loads(jat("explain", "run", "p3", "--json").out)["layers"]) == 3
