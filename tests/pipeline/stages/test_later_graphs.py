"""Every method as a setting, on the graph that it was trained on and on next week's; and what training may see."""

import numpy as np
import pandas as pd
import pytest

import jat_pipeline
from jat.kernels import reference
from tests.support.graphs import dense_c
from tests.support.tables import NETWORK_ALONE, PAPER_NETWORK, QUICK, flags, stored, user_tables

EDGES, NODES = user_tables()
BASE = QUICK | {
    "data.label_column": "topic",
    "predict.probabilities": True,
    "train.batch_size": 32,
    "train.fanout": [4],
    "predict.baselines": False,
}
JOINT = {"train.joint_structure": True}
METHODS = {
    "deep": {},
    "deep-with-eigenvectors": {"model.eigenvectors": True, "model.label_inputs": True, "model.feature_weight": 0.5},
    "implicit": {"model.attention": "implicit"},
    "node-wise": {"model.attention": "node-wise"},
    "feature": {"model.attention": "feature"},
    "support-all": {"structure.support": "all", "model.attention": "explicit"},
    "jaccard": {"structure.method": "jaccard", "model.attention": "structure"},
    "joint": JOINT,
    "cat-mf": JOINT | {"structure.method": "low-rank-factorization"},
    "cat-sc": JOINT | {"structure.method": "low-rank-self-expression", "model.attention": "explicit"},
    "spectral-and-labels": {"data.spectral": 5, "model.label_inputs": True, "data.normalize": "standard"},
    "multi-hop": {"model.hops": 3, "train.consistency": 1.0},
}


def probabilities(predictions):
    table = predictions.table().to_pandas().set_index("id").sort_index()
    return pd.DataFrame(np.stack(table.probabilities), table.index)


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_a_method_predicts_as_it_validated_in_any_order_and_scores_new_nodes(method):
    result = jat_pipeline.run(EDGES, "run", nodes=NODES, settings=BASE | METHODS[method])
    found, names = probabilities(result.predictions), stored(result.graph).labels.names
    valid = result.predictions.table().to_pandas().query("split == 'valid'")
    loss = -np.mean(
        [np.log(found.loc[node, names.index(label)]) for node, label in zip(valid.id, valid.label, strict=True)]
    )
    assert loss == pytest.approx(result.model.facts["valid"]["loss"], rel=1e-4)
    alone = jat_pipeline.run(EDGES, "alone", nodes=NODES, settings=BASE | METHODS[method] | NETWORK_ALONE)
    kept = alone.model.history()["valid_loss"][alone.model.facts["best_epoch"] - 1].as_py()
    assert alone.predictions.metrics["valid"]["log_loss"] == pytest.approx(kept, rel=1e-4)
    assert (result.coefficients is None) == (method == "feature")

    def predict(out, edges, nodes):
        return jat_pipeline.predict(result.model, edges, out, nodes=nodes, settings={"predict.probabilities": True})

    shuffled = [
        frame.sample(frac=1, random_state=1).reset_index(drop=True) for frame in (EDGES, NODES[NODES.columns[::-1]])
    ]
    np.testing.assert_allclose(probabilities(predict("shuffled", *shuffled)), found, atol=5e-3)

    edges = pd.concat([EDGES, pd.DataFrame({"source": "new", "target": ["p3", "p10"]})], ignore_index=True)
    nodes = pd.concat([NODES[:1].assign(paper="new", venue="Lima"), NODES], ignore_index=True).drop(columns="topic")
    later = predict("later", edges, nodes)
    assert later.graph.facts["columns"]["venue"].endswith("1 unseen or rare, left at zero")
    assert probabilities(later).loc["new"].sum() == pytest.approx(1)
    assert (probabilities(later).drop("new") - found).abs().max(axis=1).median() < 0.01


def test_joint_training_stores_a_c_that_has_moved():
    result = jat_pipeline.run(EDGES, "run", nodes=NODES, settings=BASE | JOINT)
    solved, learned = pd.read_parquet(result.coefficients), pd.read_parquet("run/model/structure.parquet")
    assert len(learned) == 2 * result.graph.facts["edges"] and abs(learned.value.sum() - solved.value.sum()) > 0.01


def test_the_users_own_scores_and_embeddings():
    graph = jat_pipeline.ingest(EDGES, "g", nodes=NODES)
    place, vectors = ({node: n for n, node in enumerate(NODES.paper)}, np.random.default_rng(0).random((120, 3)))
    ends, read = ([EDGES[end].map(place) for end in EDGES], stored(graph).topology().with_diagonal().matrix().toarray())

    def solved(out, **given):
        settings = {"structure": {"method": "given"} | given}
        return dense_c(pd.read_parquet(jat_pipeline.solve(graph, out, settings=settings)), 120)

    table = NODES[["paper"]].assign(vector=list(vectors))[::-1]
    np.testing.assert_allclose(solved("a", embeddings=table), vectors @ vectors.T * read, atol=1e-6)
    scores = pd.concat(
        [
            EDGES.assign(score=ends[0] + 1.0),
            EDGES.rename(columns={"source": "target", "target": "source"}).assign(score=ends[1] + 1.0),
        ]
    )
    np.testing.assert_array_equal(solved("b", scores=scores), (read - np.eye(120)) * np.arange(1, 121))


def test_eigenvectors_are_not_carried_to_a_strange_graph():
    result = jat_pipeline.run(EDGES, "run", labels=NODES[["paper", "topic"]], settings=QUICK)
    with pytest.raises(jat_pipeline.InputError, match="eigenvectors"):
        jat_pipeline.predict(result.model, "other-" + EDGES, "p")


def test_validation_and_test_labels_change_no_prediction_of_a_given_epoch():
    nodes = NODES.assign(split=["train", "valid", "test"] * 40)
    changed = nodes.assign(topic=nodes.topic.where(nodes.split == "train", np.roll(nodes.topic, 1)))
    settings = BASE | PAPER_NETWORK | {"model.label_inputs": True, "train.epochs": 1} | NETWORK_ALONE
    first, second = (
        jat_pipeline.run(EDGES, out, nodes=table, settings=settings) for out, table in (("a", nodes), ("b", changed))
    )
    assert probabilities(first.predictions).equals(probabilities(second.predictions))


@pytest.mark.slow
@pytest.mark.parametrize(
    "extra",
    [
        {"model.eigenvectors": True},
        PAPER_NETWORK,
        {"data.spectral": 4, "train.consistency": 1.0, "data.normalize": "standard"} | JOINT,
    ],
)
def test_inductive_training_sees_nothing_later(extra, monkeypatch):
    monkeypatch.setattr("jat.shallow.judge._FEWEST_NODES", 999)  # Or the validation period would choose the inputs.
    nodes = NODES.assign(day=np.repeat(["2023-05-01", "2024-01-15", "2024-03-01"], [70, 25, 25]))
    later = nodes.paper[70:]
    other = nodes.copy()
    other.loc[70:, ["novelty", "venue"]] = 1e6, "Lima"
    rewired = pd.concat([EDGES, pd.DataFrame({"source": later.to_numpy(), "target": nodes.paper[:50].to_numpy()})])
    settings = BASE | extra | {"data": {"time_column": "day", "valid_from": "2024-01-01", "test_from": "2024-02-01"}}

    def losses(inductive):
        for out, (edges, table) in enumerate([(EDGES, nodes), (rewired, other)]):
            result = jat_pipeline.run(
                edges, f"{inductive}{out}", nodes=table, settings=settings | {"train.inductive": inductive}
            )
            assert result.graph.facts["split"] == {"train": 70, "valid": 25, "test": 25}
            assert result.graph.facts["protocol"].startswith(
                "inductive, split by time" if inductive else "transductive"
            )
            yield result.model.history()["loss"].to_pylist()

    first, second = losses(True)
    assert first == pytest.approx(second, rel=1e-5)
    first, second = losses(False)
    assert first != pytest.approx(second, rel=1e-3)


def test_predict_names_the_settings_that_the_model_has_fixed(own, jat):
    words = "predict", own.run / "model", own.source, "--out", "p", *flags(own.settings)
    assert "no effect" not in jat(*words, "--structure.beta", 5).out
    assert "structure.beta 2.0 had no effect: the model was trained with 5.0" in jat(*words, "--structure.beta", 2).out


@pytest.mark.parametrize("backend", ["auto", "reference"])
def test_predict_runs_the_backend_that_it_is_given(backend, own, monkeypatch):
    calls, real = [], reference.aggregate
    monkeypatch.setattr(reference, "aggregate", lambda *arguments: calls.append(1) or real(*arguments))
    result = jat_pipeline.predict(own.run / "model", own.run / "graph", "p", settings={"model.backend": backend})
    assert bool(calls) == (backend == "reference")
    for split, expected in own.result.predictions.metrics.items():
        assert result.metrics[split] == pytest.approx(expected, rel=1e-5)
