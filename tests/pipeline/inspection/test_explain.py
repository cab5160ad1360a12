import json

import numpy as np
import pandas as pd
import pytest
import torch

import jat_pipeline
from jat_pipeline.artifacts.run import StoredRun
from jat_pipeline.stages.builders import build_predictor
from jat_pipeline.storage.folder import Folder
from tests.support import equations
from tests.support.graphs import dense, dense_c


def test_the_scores_are_the_equations(own, jat):
    run = StoredRun.open(Folder.at(own.run))
    ids, a = run.graph.ids.to_pylist(), torch.tensor(dense(run.graph.topology())).float()
    c, x = (
        torch.tensor(dense_c(pd.read_parquet(own.run / "coefficients"), 120)).float(),
        torch.tensor(run.graph.features()),
    )
    node = int(a.sum(1).argmax())
    found = json.loads(jat("explain", own.run, ids[node], "--top", 4, "--json").out)
    row = pd.read_parquet(own.run / "predictions").iloc[node]
    assert found["likeliest"][0] == {"class": row.prediction, "probability": pytest.approx(row.confidence, abs=1e-5)}
    assert found["degree"] == a[node].sum()
    with torch.no_grad():
        for conv, layer in zip(
            build_predictor(run.model, run.graph, run.coefficients).network.convs, found["layers"], strict=True
        ):
            values = conv.lin(x).unflatten(1, (conv.heads, -1))
            f, s, alpha = (
                w.mean(0)[node] for w in (*equations.scores(conv, values, a, c), equations.alpha(conv, values, a, c))
            )
            heaviest, table = alpha.topk(4).indices, pd.DataFrame(layer["neighbors"])
            assert table.id.tolist() == [ids[j] for j in heaviest]
            for name, expected in {"c": c[node], "feature_score": f, "structural_score": s, "attention": alpha}.items():
                np.testing.assert_allclose(table[name], expected[heaviest], atol=1e-5)
            x = torch.nn.functional.elu(equations.layer(conv, x, a, c))


@pytest.mark.parametrize("model", [{"attention": "feature"}, {"hops": 3, "epsilon": 0}])
def test_other_networks(model, own, jat):
    jat_pipeline.run(own.source, "run", settings=own.settings | {"model": model})
    layer = json.loads(jat("explain", "run", "p3", "--top", 999, "--json").out)["layers"][-1]
    assert sum(entry["attention"] for entry in layer["neighbors"]) == pytest.approx(1)
    assert (layer["neighbors"][0]["structural_score"] is None) == ("attention" in model)
    assert "p3 (itself)" in jat("explain", "run", "p3", "--top", 999).out


def test_an_unknown_id_is_refused(own, jat):
    assert "no node 'p4'" in jat("explain", own.run, "p4", status=2).err
