"""Folders that a release stored must open, whole, in every later one. Never remake these fixtures."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jat_pipeline

RUNS = sorted(path.parent for path in (Path(__file__).parents[2] / "fixtures").glob("format-*/*/graph"))


@pytest.fixture(params=RUNS, ids=lambda run: f"{run.parent.name}-{run.name}")
def old(request):
    shutil.copytree(request.param.parent, ".", dirs_exist_ok=True)
    return Path(request.param.name)


def test_there_are_fixtures():
    assert {run.name for run in RUNS if run.parent.name == "format-1"} == {"layers", "hops"}


def test_an_old_model_gives_its_old_predictions(old):
    expected = np.stack(pd.read_parquet(old / "predictions").probabilities)
    for out, source, options in (
        ("a", old / "graph", {"coefficients": old / "coefficients"}),
        ("b", "edges.csv", {"nodes": "nodes.csv"}),
    ):
        result = jat_pipeline.predict(old / "model", source, out, settings={"predict.probabilities": True}, **options)
        np.testing.assert_allclose(result.table()["probabilities"].to_pylist(), expected, atol=5e-3)


def test_an_old_run_is_recognised_inspected_and_continued(old, jat):
    assert {stage["state"] for stage in json.loads(jat("status", old, "--json").out).values()} == {"done"}
    assert "p3 (itself)" in jat("explain", old, "p3", "--top", 99).out
    words = "run", "edges.csv", "--out", old, "--config", f"{old}.yaml"
    assert jat(*words).out.count("already done") == 4
    assert "resuming after epoch 2" in jat(*words, "--train.epochs", 3).err
