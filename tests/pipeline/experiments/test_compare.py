import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jat_pipeline
from jat_pipeline.experiments.compare import verdict
from jat_pipeline.experiments.statistics import Difference
from tests.support.tables import NETWORK_ALONE, flags


@pytest.mark.slow
def test_scores_are_the_pipelines_and_intervals_are_scipys(own, jat, monkeypatch):
    words = "compare", own.source, *flags(own.settings), "--seeds", 3, "--out", "c", "--json"
    found = json.loads(jat(*words).out)
    alone = own.settings | NETWORK_ALONE
    deep = jat_pipeline.run(own.source, "deep", settings=alone)
    assert found["models"]["deep"]["scores"][0] == deep.predictions.metrics["test"]["accuracy"]
    gat = jat_pipeline.run(own.source, "gat", settings=alone | {"model.attention": "feature", "train.seed": 2})
    assert found["models"]["GAT"]["scores"][2] == gat.predictions.metrics["test"]["accuracy"]
    for name, structure in (("deep (without C)", "without-c"), ("deep (no structure)", "none")):
        run = jat_pipeline.run(own.source, structure, settings=alone | {"model.structure": structure, "train.seed": 1})
        assert found["models"][name]["scores"][1] == run.predictions.metrics["test"]["accuracy"]
    entry = max(found["differences"], key=lambda entry: entry["high"] - entry["low"])
    paired = stats.ttest_rel(*(found["models"][entry[side]]["scores"] for side in ("model", "against")))
    assert (entry["low"], entry["high"]) == pytest.approx(paired.confidence_interval(found["level"]))
    monkeypatch.setattr("jat_pipeline.experiments.trial.build_trainer", None)  # A second call trains nothing.
    assert json.loads(jat(*words).out) == found
    monkeypatch.setattr("jat_pipeline.experiments.workbench.code_hash", lambda: "edited")
    with pytest.raises(TypeError, match="not callable"):  # But other code does.
        jat(*words)


@pytest.mark.slow
def test_it_finds_structure_that_does_help(jat):
    """Half the edges join a node's own class, and only the given scores tell which."""
    random = np.random.default_rng(0)
    source, target = random.integers(600, size=(2, 5000))
    edges = pd.DataFrame({"source": source, "target": target}).query("source < target").drop_duplicates()
    edges.to_csv("e.csv", index=False)
    edges.assign(score=6.0 * (edges.source % 2 == edges.target % 2) - 6).to_csv("s.csv", index=False)
    labels = np.arange(600) % 2
    pd.DataFrame({"id": range(600), "x": labels + random.normal(0, 1.5, 600), "label": labels}).to_csv(
        "n.csv", index=False
    )
    words = "--data.nodes n.csv --structure.method given --structure.scores s.csv"
    words += " --train.epochs 25 --model.hidden 4 --seeds 4"
    said = jat("compare", "e.csv", *words.split(), "--model.label_inputs", "false", "--model.eigenvectors", "false").out
    assert "In the deep network, structure helps. C itself, beside the rest of the structure, helps." in said
    assert "In the paper's attention: Structure helps" in said


@pytest.mark.parametrize(
    ("zero", "gat", "expected"),
    [
        ((-1, 1), (1, 2), "No measurable effect of structure: JAT did about as well with C = 0. JAT-I beat GAT."),
        (
            (-2, -1),
            (-1, 1),
            "Structure hurts: JAT-I did worse with C than with C = 0. JAT and GAT cannot be told apart.",
        ),
    ],
)
def test_beating_gat_is_not_credited_to_structure(zero, gat, expected):
    intervals = {"JAT-I (C = 0)": zero, "GAT": gat}
    assert (
        verdict([Difference(model="JAT-I", against=k, mean=0, low=v[0], high=v[1]) for k, v in intervals.items()])
        == expected
    )
