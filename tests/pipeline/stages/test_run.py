import codecs
import csv
import json
import subprocess
import sys
from copy import deepcopy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from sklearn import metrics

import jat_pipeline
from jat import JAT, self_expression
from jat_pipeline.artifacts.checkpoint import Checkpoint
from tests.support.graphs import edge_index
from tests.support.tables import NETWORK_ALONE, PAPER_NETWORK, QUICK, flags, stored, user_tables


def test_the_folders_hold_what_the_docs_say_and_torch_alone_reproduces_them(own):
    graph, c = stored(own.run / "graph"), pd.read_parquet(own.run / "coefficients")
    edges = edge_index(graph.topology())
    values = self_expression(edges, 120)
    assert c.to_dict("list") == {
        "row": edges[1, values != 0].tolist(),
        "col": edges[0, values != 0].tolist(),
        "value": values[values != 0].tolist(),
    }
    assert list(pd.read_parquet(own.run / "graph/nodes.parquet")) == ["index", "id", "label", "split"]
    assert {"epoch", "loss", "valid_accuracy", "train_seconds"} <= set(own.result.model.history().column_names)

    jat_pipeline.run(own.source, "run", settings=own.settings | PAPER_NETWORK | NETWORK_ALONE)
    network = JAT(graph.facts.features, 8, 3, heads=2, epsilon="learned", residual=True, backend="reference")
    assert not network.load_state_dict(load_file("run/model/weights.safetensors"), strict=False).missing_keys
    confidence, classes = network(torch.tensor(graph.features()), edges, values).softmax(1).max(1)
    predictions = pd.read_parquet("run/predictions")
    assert list(predictions) == ["id", "prediction", "confidence", "label", "split"]
    assert list(predictions.prediction) == [graph.labels.names[k] for k in classes]
    np.testing.assert_allclose(predictions.confidence, confidence.detach(), atol=1e-5)


def test_metrics_equal_ogbs_evaluator(own, monkeypatch):
    monkeypatch.setitem(sys.modules, "outdated", None)  # Or importing ogb asks the network for its version.
    from ogb.nodeproppred import Evaluator

    table, found = (
        pd.read_parquet(own.run / "predictions"),
        json.loads((own.run / "predictions/_metrics.json").read_text()),
    )
    for split, rows in [*table.groupby("split"), ("all", table)]:
        truth, said = pd.factorize(pd.concat([rows.label, rows.prediction]))[0].reshape(2, -1, 1)
        assert found[split]["accuracy"] == Evaluator("ogbn-arxiv").eval({"y_true": truth, "y_pred": said})["acc"]
    assert found["valid"]["accuracy"] == max(own.result.model.history()["valid_accuracy"].to_pylist())


def test_stage_by_stage_equals_one_run_with_any_number_of_tasks(own, jat):
    settings = flags(own.settings)
    jat("ingest", own.source, "--out", "g", *settings)
    jat("solve", "g", "--out", "c", "--cluster.tasks", 1)
    jat("train", "g", "--coefficients", "c", "--out", "m", *settings)
    summary = json.loads(jat("predict", "m", "g", "--coefficients", "c", "--out", "p", "--json").out)
    assert pd.read_parquet("p").equals(pd.read_parquet(own.run / "predictions"))
    assert summary["metrics"] == own.result.predictions.metrics


@pytest.mark.parametrize(("name", "objective"), [("cora", 43703.62), ("citeseer", 39010.51), ("pubmed", 405383.99)])
def test_c_reaches_the_known_optimum(name, objective, real_data):
    facts = jat_pipeline.solve(jat_pipeline.ingest(name, "g"), "c").facts
    assert facts["objective"] == pytest.approx(objective, rel=1e-4)
    assert facts["worst_violation"] <= 0.01 and facts["unsolved_rows"] == 0


@pytest.mark.slow
def test_the_papers_settings_learn_cora(real_data):
    assert jat_pipeline.run("cora", "run", preset="paper").predictions.metrics["test"]["accuracy"] > 0.81


def test_a_nearly_empty_c_points_to_self_loops():
    ring = pd.DataFrame({"source": range(50), "target": np.arange(1, 51) % 50})
    assert "structure.self_loops" in jat_pipeline.solve(jat_pipeline.ingest(ring, "g"), "c").notes[0]


@pytest.mark.slow
def test_two_classes_with_few_positives_and_most_labels_missing():
    edges, nodes = user_tables(4000)
    nodes["fraud"] = np.where(
        nodes.novelty + np.random.default_rng(0).normal(0, 0.5, 4000) > nodes.novelty.quantile(0.993), "yes", "no"
    )
    nodes.loc[nodes.index % 5 > 1, "fraud"] = None
    result = jat_pipeline.run(
        edges, "run", nodes=nodes, settings=QUICK | {"data.label_column": "fraud", "train.epochs": 25}
    )
    table, model = result.predictions.table().to_pandas(), result.model.facts
    assert len(table) == 4000 and table.prediction.notna().all() and result.predictions.metrics["all"]["nodes"] == 1600
    assert model["metric"] == "roc_auc" and ((table.score >= model["threshold"]) == (table.prediction == "yes")).all()
    valid, test = (table[table.split == name] for name in ("valid", "test"))
    best = max(metrics.f1_score(valid.label == "yes", valid.score >= cut) for cut in valid.score.nlargest(60))
    assert result.predictions.metrics["valid"]["f1"] == pytest.approx(best)
    for name, function in (("roc_auc", metrics.roc_auc_score), ("average_precision", metrics.average_precision_score)):
        assert result.predictions.metrics["test"][name] == pytest.approx(function(test.label == "yes", test.score))
    assert result.predictions.metrics["test"]["roc_auc"] > 0.75


def test_several_labels_and_no_features():
    edges, nodes = user_tables(300)
    labels = {
        node: [topic, *["open"] * is_open] for node, topic, is_open in nodes[["paper", "topic", "open"]].to_numpy()
    }
    result = jat_pipeline.run(edges, "run", labels=labels, settings=QUICK | {"predict.probabilities": True})
    test = result.predictions.table().to_pandas().query("split == 'test'")
    names = stored(result.graph).labels.names
    truth, said = ([[name in row for name in names] for row in test[column]] for column in ("label", "prediction"))
    assert said == (np.stack(test.probabilities) >= result.model.facts["threshold"]).tolist()
    for mean in ("micro", "macro"):
        assert result.predictions.metrics["test"][f"{mean}_f1"] == pytest.approx(
            metrics.f1_score(truth, said, average=mean)
        )


def test_a_class_absent_from_training_is_named_and_counted_as_missed():
    edges, nodes = user_tables()
    nodes["split"] = np.where(nodes.topic == "maths", "test", ["train", "valid"] * 60)
    result = jat_pipeline.run(
        edges, "run", nodes=nodes, settings=QUICK | {"data.label_column": "topic", "train.epochs": 30}
    )
    assert "'maths'" in result.graph.notes[0] and result.predictions.metrics["test"]["accuracy"] < 0.2


def test_csv_keeps_text_as_text():
    ids = ["=1+1", "@cmd", "007", "1e5", "12345678901234567", "2024-01-02", "é", "plain"]
    edges, nodes = (
        pd.DataFrame({"source": ids[:-1], "target": ids[1:]}),
        pd.DataFrame({"id": ids, "label": ["+x", "y"] * 4}),
    )
    wanted = {"predict.format": "csv", "predict.probabilities": True, "predict.embeddings": True}
    result = jat_pipeline.run(edges, "run", nodes=nodes, settings=QUICK | wanted)
    content = Path("run/predictions/predictions.csv").read_bytes()
    rows = list(csv.DictReader(content.decode("utf-8-sig").splitlines()))
    assert content.startswith(codecs.BOM_UTF8)
    assert [row["id"] for row in rows] == ["'" + name for name in ids[:6]] + ids[6:]
    assert rows[0]["label"] == "'+x" and len(rows[0]["embedding"].split(";")) == 16
    assert float(rows[0]["probability_+x"]) + float(rows[0]["probability_y"]) == pytest.approx(1)
    assert result.predictions.table()["id"].to_pylist() == ids


def test_help_loads_no_heavy_library():
    script = "import sys, jat_pipeline.cli as c\ntry: c.main(['run', '--help'])\nfinally: print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "--train.epochs" in output and not {"numpy", "torch", "ray", "pyarrow"} & set(
        output.splitlines()[-1].split()
    )


def test_flags_beat_the_file_and_the_file_beats_the_preset(own, jat):
    Path("c.yaml").write_text("preset: paper\ntrain: {epochs: 2, lr: 1e-3}\nmodel: {hidden: 3}")
    jat(
        "train",
        own.run / "graph",
        "--out",
        "m",
        "--config",
        "c.yaml",
        "--model.hidden=5",
        "--model.attention",
        "feature",
        "--train.fanout",
        "-1,4",
    )
    settings = json.loads(Path("m/_manifest.json").read_text())["settings"]
    keys = "model.heads", "train.lr", "model.hidden", "train.fanout", "model.epsilon"
    assert [settings[key] for key in keys] == [8, 0.001, 5, [-1, 4], 0]


def test_a_checkpoint_that_a_lost_worker_wrote_late_is_trained_on_and_never_stored(own, jat, monkeypatch):
    save, first_epochs = Checkpoint.save, []

    def then_the_first_epochs_again(checkpoint, work, member=""):
        first_epochs.append(deepcopy(checkpoint))
        return save(first_epochs[0], work, member)

    words = "run", own.source, "--out", "run", *flags(own.settings)
    with monkeypatch.context() as late:
        late.setattr(Checkpoint, "save", then_the_first_epochs_again)
        assert "A lost worker has put an earlier checkpoint" in jat(*words, status=1).err
    assert "resuming after epoch 1" in jat(*words).err
    assert pd.read_parquet("run/predictions").equals(pd.read_parquet(own.run / "predictions"))
