"""A Ray that counts GPUs. They are pretend cards, or none that this build of torch can use."""

import json
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import jat_pipeline
from tests.support.cluster import running_cluster
from tests.support.processes import CHECKOUT, JAT, ROOT, finish, start
from tests.support.tables import flags, user_tables

pytestmark = [pytest.mark.slow, pytest.mark.skipif(torch.cuda.is_available(), reason="a real card is here")]
SMALL = {"data.nodes": "nodes.csv", "data.label_column": "topic", "train.epochs": 2, "model.blocks": 1}
SMALL |= {"model.hidden": 4, "model.heads": 2, "cluster.cpus_per_worker": 1}
CAUSE = f"torch {torch.__version__} cannot use a GPU on "


@pytest.fixture(autouse=True)
def two_counted_gpus(monkeypatch):
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"GPU": 2}')
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.fixture
def pretend_cards(monkeypatch):
    if not find_spec("triton"):
        pytest.skip("Triton is not installed")
    for name, value in (CHECKOUT | {"JAT_PRETEND_CARDS": "1"}).items():
        monkeypatch.setenv(name, value)


def jat(command, *words, status=0):
    for name, table in zip(("edges", "nodes"), user_tables(30), strict=True):
        table.to_csv(f"{name}.csv", index=False)
    return finish(start(*JAT, command, "edges.csv", "--out", "out", *flags(SMALL), *words), status)


def sweep():

    return jat("sweep", "--vary", "train.lr=0.01", "--seeds", 2)


def test_our_own_ray_uses_the_cpus_and_says_why():
    output = jat("run", "--cluster.workers", 2)
    assert output.count(f"using the CPUs, since {CAUSE}") == 1 and "2 worker(s) of 1 thread(s) on cpu" in output


def test_so_does_a_sweep():
    assert f"using the CPUs, since {CAUSE}" in sweep()
    assert pd.read_csv("out/trials.csv").state.tolist() == ["complete"]


def test_asking_for_cuda_is_refused_with_the_cause_before_any_work():
    assert CAUSE in jat("run", "--cluster.workers", 2, "--cluster.device", "cuda", status=2)
    assert not Path("out").exists()


def test_a_joined_cluster_is_refused_with_the_cause_and_runs_on_its_cpus_if_told_to(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster"), nodes=1) as cluster:
        output = jat("run", *cluster.flags, status=2)
        assert CAUSE in output and "set cluster.device to cpu" in output and not Path("out").exists()
        jat("run", *cluster.flags, "--cluster.device", "cpu")


def test_two_cards_train_and_predict_as_one_cpu_does(pretend_cards):
    output = jat("run", "--cluster.workers", 2, "--predict.probabilities")
    assert "2 worker(s) of 1 thread(s) on cuda" in output and "replayed as a CUDA graph" in output
    assert output.count("on cuda (Pretend card), triton back end") == 2
    here = jat_pipeline.run("edges.csv", "cpu", settings=SMALL | {"predict.probabilities": True})
    found, expected = (np.stack(pd.read_parquet(path).probabilities) for path in ("out/predictions", here.predictions))
    np.testing.assert_allclose(found, expected, atol=2e-3)


def test_a_sweep_trains_two_seeds_on_one_card(pretend_cards):
    assert "using the CPUs" not in sweep()
    assert pd.read_csv("out/trials.csv").state.tolist() == ["complete"]


def test_each_gpu_has_one_process_which_lasts_from_pass_to_pass_and_is_replaced_if_lost(tmp_path):
    output = finish(start(sys.executable, "-m", "tests.support.simulated_gpus", tmp_path, cwd=ROOT))
    result = json.loads((tmp_path / "result.json").read_text())
    first, second, third = (list(each.values()) for each in result["passes"])
    assert len(first) == len(second) == len(third) == 10
    assert all(job["used"] == job["assigned"] for job in first + second + third)
    assert sorted(gpu for _, gpu in {(job["process"], job["used"]) for job in first + second}) == ["0", "1"]
    assert output.count("a task was lost") == 1 and result["is_freed"]
    assert "Training failed before its workers had started" in output
