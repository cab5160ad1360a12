import json

import numpy as np
import pandas as pd
import pytest
import torch

import jat_pipeline
from jat.structure.channels import CHANNELS, edge_channels
from jat_pipeline.artifacts.run import StoredRun
from jat_pipeline.model.networks import build_predictor
from jat_pipeline.storage.folder import Folder
from tests.support import equations
from tests.support.graphs import dense, dense_c
from tests.support.tables import PAPER_NETWORK


def test_the_scores_are_the_equations(own, jat):
    jat_pipeline.run(own.source, "run", settings=own.settings | PAPER_NETWORK)
    run = StoredRun.open(Folder.at("run"))
    ids, a = run.graph.ids.to_pylist(), torch.tensor(dense(run.graph.topology())).float()
    c, x = (
        torch.tensor(dense_c(pd.read_parquet(own.run / "coefficients"), 120)).float(),
        torch.tensor(run.graph.features()),
    )
    node = int(a.sum(1).argmax())
    found = json.loads(jat("explain", "run", ids[node], "--top", 4, "--json").out)
    row = pd.read_parquet("run/predictions").iloc[node]
    assert found["likeliest"][0] == {"class": row.prediction, "probability": pytest.approx(row.confidence, abs=1e-5)}
    assert found["degree"] == a[node].sum()
    with torch.no_grad():
        for conv, layer in zip(build_predictor(run.graph, run.model.lead).network.convs, found["layers"], strict=True):
            values = conv.lin(x).unflatten(1, (conv.heads, -1))
            f, s, alpha = (
                w.mean(0)[node] for w in (*equations.scores(conv, values, a, c), equations.alpha(conv, values, a, c))
            )
            heaviest, table = alpha.topk(4).indices, pd.DataFrame(layer["neighbors"])
            assert table.id.tolist() == [ids[j] for j in heaviest]
            for name, expected in {"c": c[node], "feature_score": f, "structural_score": s, "attention": alpha}.items():
                np.testing.assert_allclose(table[name], expected[heaviest], atol=1e-5)
            x = torch.nn.functional.elu(equations.layer(conv, x, a, c))


@torch.no_grad()
def test_a_channel_added_what_the_attention_would_lose_without_it(own, jat):
    run = StoredRun.open(Folder.at(own.run))
    graph, predictor = run.graph.topology(), build_predictor(run.graph, run.model.lead)
    node, ids, network = int(graph.degrees().argmax()), run.graph.ids.to_pylist(), predictor.network
    entries = [len(graph.indices) + node, *range(graph.indptr[node], graph.indptr[node + 1])]
    sources, c, block = [node, *graph.indices[entries[1:]]], run.coefficients.aligned(graph), network.blocks[0]
    channels = torch.tensor(predictor.loader.coefficients[entries]).float()
    np.testing.assert_array_equal(channels[:, : len(CHANNELS)], edge_channels(graph, c)[entries])
    h = torch.nn.functional.gelu(network.lin(predictor.loader.inputs.take(torch.tensor(sources))))
    z = block.lin(torch.nn.functional.layer_norm(h, h.shape[1:])).unflatten(1, (2, -1))
    by_features = torch.nn.functional.leaky_relu((z * block.att_src).sum(2) + (z[0] * block.att_dst).sum(2), 0.2)
    logits = by_features + 3 * channels @ block.channel_weights.T

    layer = json.loads(jat("explain", own.run, ids[node], "--top", 999, "--json").out)["layers"][0]
    table = pd.json_normalize(layer["neighbors"]).set_index("id").loc[[ids[j] for j in sources]]
    np.testing.assert_allclose(table[["c", "attention"]].T, [c[entries], logits.softmax(0).mean(1)], atol=1e-4)
    for number, name in enumerate([*CHANNELS, "in edge", "in count", "out edge", "out count"]):
        without = logits - 3 * channels[:, number, None] * block.channel_weights[:, number]
        added = (logits.softmax(0) - without.softmax(0)).mean(1)
        np.testing.assert_allclose(table[f"channels.{name}"], added, atol=1e-4)
        if name in (*CHANNELS, "out count"):  # The others hardly vary along this row.
            assert added.abs().max() > 1e-3 and name in jat("explain", own.run, ids[node]).out


@pytest.mark.parametrize("model", [{"attention": "feature"}, {"hops": 3, "epsilon": 0}])
def test_other_networks(model, own, jat):
    jat_pipeline.run(own.source, "run", settings=own.settings | {"model": model})
    layer = json.loads(jat("explain", "run", "p3", "--top", 999, "--json").out)["layers"][-1]
    assert sum(entry["attention"] for entry in layer["neighbors"]) == pytest.approx(1)
    assert (layer["neighbors"][0]["structural_score"] is None) == ("attention" in model)
    assert "p3 (itself)" in jat("explain", "run", "p3", "--top", 999).out


def test_an_unknown_id_is_refused(own, jat):
    assert "no node 'p4'" in jat("explain", own.run, "p4", status=2).err
