"""A user's program against the public names of the release that wrote format 1. Never edit it: add another."""

import json
import os
import subprocess
import sys

import pandas as pd
import torch
from torch_geometric.data import Data

import jat_pipeline
from jat import JAT, JATConv, self_expression
from jat.nn import JAT as SAME_JAT
from jat.nn import JATConv as SameConv
from jat_pipeline import InputError, ModelResult, PredictionsResult, RunError, RunResult, StageResult
from jat_pipeline.cli import job, main


def parameters(module):
    return {name: list(value.shape) for name, value in module.state_dict().items()}


def layers():
    torch.manual_seed(0)
    edges = torch.randint(12, (2, 50))
    x, degree = torch.randn(12, 5), torch.arange(12)
    c = self_expression(edges, 12, 2.0, tolerance=1e-4, self_loops=True, support="neighbors")
    conv = JATConv(5, 3, 2, False, "node-wise", "learned", "numba", dropout=0.2, bias=True, residual=True, num_nodes=12)
    out, (pairs, weights) = conv(x, edges, c, degree=degree, n_id=degree, return_attention_weights=True)
    options = {"heads": 2, "output_heads": 2, "attention": "explicit", "epsilon": 0.5, "residual": True}
    rates = {"dropout": 0.3, "input_dropout": 0.1, "attention_dropout": 0.2}
    network = JAT(5, 4, 3, 3, **options, **rates, num_nodes=None, backend="auto")
    network.reset_parameters()
    logits = network(x, edges, c, degree=degree)
    logits.square().sum().backward()
    return {
        "same classes": [JAT is SAME_JAT, JATConv is SameConv],
        "c": c.tolist(),
        "conv": [repr(conv), parameters(conv), out.tolist(), pairs.tolist(), weights.tolist()],
        "network": [parameters(network), logits.tolist(), network.convs[0].lin.weight.grad.tolist()],
        "evaluated": network.eval()(x=x, edge_index=edges, c=c).tolist(),
    }


def described(result):
    assert isinstance(result, StageResult) and os.fspath(result) == result.path
    assert result.seconds >= 0 and result.peak_memory_bytes > 0
    facts = {name: value for name, value in result.facts.items() if name != "pieces"}
    return {"keys": list(result.facts), "facts": facts, "notes": result.notes, "skipped": result.skipped}


def stages():
    edges, nodes = pd.read_csv("edges.csv"), pd.read_csv("nodes.csv")
    settings = {"data.label_column": "topic", "train": {"epochs": 3}, "model.hidden": 4, "cluster.device": "cpu"}
    shared = {"preset": "paper", "config": None, "settings": settings, "overwrite": False}
    graph = jat_pipeline.ingest(edges, "graph", nodes=nodes, features=None, labels=None, **shared)
    solved = jat_pipeline.solve(graph, "coefficients", **shared)
    model = jat_pipeline.train(graph, "model", coefficients=solved, **shared)
    scored = jat_pipeline.predict(model, graph, "predictions", coefficients=solved, **shared)
    later = jat_pipeline.predict(model=model, source=edges[:-9], out="later", nodes=nodes.drop(columns="topic"))
    assert isinstance(model, ModelResult) and isinstance(scored, PredictionsResult) and scored.graph is None
    return {
        "stages": [described(result) for result in (graph, solved, model, later.graph)],
        "history": model.history().drop_columns(["train_seconds", "valid_seconds"]).to_pydict(),
        "metrics": scored.metrics,
        "tables": [scored.table().to_pydict(), later.table().to_pydict()],
    }


def whole_run():
    torch.manual_seed(0)
    data = Data(torch.randn(30, 4), torch.randint(30, (2, 90)), y=torch.arange(30) % 2)
    result = jat_pipeline.run(data, "run", preset="paper", settings={"train.epochs": 3, "cluster.device": "cpu"})
    assert isinstance(result, RunResult) and os.path.exists(result.report) and callable(job)
    try:
        jat_pipeline.run(data, "run", settings={"train.epoch": 3})
    except InputError as error:
        refusal = [str(error), isinstance(error, ValueError), issubclass(RunError, RuntimeError)]
    command = [sys.executable, "-m", "jat_pipeline"]
    status = json.loads(subprocess.check_output([*command, "status", "run", "--json"]))
    return {
        "stages": [described(part) for part in (result.graph, result.coefficients, result.model, result.predictions)],
        "table": result.predictions.table().to_pydict(),
        "refusal": refusal,
        "states": {name: [stage["command"], stage["state"]] for name, stage in status.items()},
        "explained": json.loads(subprocess.check_output([*command, "explain", "run", "7", "--top", "2", "--json"])),
        "exit status": main(["solve", "nowhere", "--out", "c", "--quiet"]),
    }


print(json.dumps({"layers": layers(), "stages": stages(), "run": whole_run()}))
