import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jat_pipeline
from jat.graph.generate import dense_spot
from jat_pipeline.solving import stage as solve
from tests.support.tables import user_tables


@pytest.fixture
def edges():
    """A sparse graph, in which the first 200 nodes are half joined."""
    edges, nodes = user_tables(300)
    spot = pd.DataFrame(dense_spot(nodes.paper.to_numpy()[:200], 0.5).T, columns=edges.columns[:2])
    edges = pd.concat([edges[spot.columns], spot])
    jat_pipeline.ingest(edges, "g", nodes=nodes, settings={"data.label_column": "topic"})
    return edges


def test_max_neighbors_is_stated_whenever_it_acts(edges, jat):
    large = np.count_nonzero(np.diff(np.load("g/indptr.npy")) > 50)
    stated = f"structure.max_neighbors restricted {large} of 300 rows to 50 of"
    for _ in ("solved", "found done"):
        assert stated in jat("solve", "g", "--out", "c", "--structure.max_neighbors", 50).out
    assert pd.read_parquet("c").groupby("row").size().max() == 50
    assert stated in jat("solve", "g", "--out", "c").out  # Unset, it comes from the folder.
    assert "max_neighbors was 50" in jat("solve", "g", "--out", "c", "--structure.max_neighbors", 60, status=2).err
    assert "max_neighbors" not in jat("solve", "g", "--out", "c", "--overwrite").out

    assert "max_neighbors" not in jat("solve", "g", "--out", "idle", "--structure.max_neighbors", 10**12).out
    assert pd.read_parquet("idle").equals(pd.read_parquet(jat_pipeline.solve("g", "free")))


def test_later_stages_keep_to_max_neighbors(edges, jat):
    jat("solve", "g", "--out", "free")
    refusal = jat("train", "g", "--coefficients", "free", "--out", "m", "--structure.max_neighbors", 50, status=2)
    assert "was solved with structure.max_neighbors" in refusal.err

    jat("solve", "g", "--out", "c", "--structure.max_neighbors", 50)
    jat("train", "g", "--coefficients", "c", "--out", "m", "--preset", "paper", "--train.epochs", 1)
    jat("predict", "m", "g", "--out", "p", "--predict.baselines", "false")
    assert pd.read_parquet("p/_coefficients").equals(pd.read_parquet("c"))

    jat("train", "g", "--coefficients", "free", "--out", "whole", "--preset", "paper", "--train.epochs", 1)
    assert "structure.max_neighbors" in jat("predict", "whole", "g", "--coefficients", "c", "--out", "q", status=2).err


@pytest.mark.parametrize("other", [("--structure.support", "all"), ("--structure.method", "cosine")])
def test_max_neighbors_is_refused_where_it_would_do_nothing(other, edges, jat):
    assert "goes only with" in jat("solve", "g", "--out", "c", "--structure.max_neighbors", 5, *other, status=2).err
    assert "goes only with" in jat("run", "demo", "--out", "r", "--structure.max_neighbors", 5, *other, status=2).err
    assert not Path("r").exists()


def test_hours_of_work_are_announced_before_any_is_done(edges, jat, monkeypatch):
    assert "max_neighbors" not in jat("solve", "g", "--out", "quick").err

    def stop(shard):
        raise jat_pipeline.RunError("stopped")

    slow = solve.SelfExpression.core_seconds
    monkeypatch.setattr(solve.SelfExpression, "core_seconds", lambda *arguments: 1e6 * slow(*arguments))
    monkeypatch.setattr(solve, "solve_shard", stop)
    monkeypatch.setattr(solve, "_LEAST_COST_TO_ESTIMATE", 0)
    said = jat("solve", "g", "--out", "c", status=1).err
    whole, capped = map(float, re.findall(r"roughly ([\d.]+) h", said))
    assert "structure.max_neighbors" in said and "at 30 it would be" in said and capped < whole / 2
