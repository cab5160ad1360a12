"""That the benchmarks run and their two sides agree. No time is judged here."""

import sys

import pytest

from benchmarks.accuracy.plan import Run
from benchmarks.accuracy.tables import render
from tests.support.processes import ROOT, finish, start


def test_accuracy_tables_pair_runs_by_seed():
    scores = {"GAT": [0.80, 0.82, 0.84], "JAT-I": [0.81, 0.83, 0.85, 0.99]}
    results = {
        Run("main", "cora", m, seed): {"test": {"accuracy": s}, "all": {"accuracy": 0}}
        for m in scores
        for seed, s in enumerate(scores[m])
    }
    text = render(results)
    assert "| GAT | 82.0 ± 2.0 (83.0) | 3 |" in text and "| JAT-I less GAT | **+1.0 [+1.0, +1.0]** |" in text


@pytest.mark.slow
def test_the_gpu_benchmark_runs_without_ray_or_ogb():
    script = "import sys; sys.modules.update(ray=None, ogb=None); from benchmarks.gpu import main; main()"
    assert "x faster" in finish(start(sys.executable, "-c", script, "--device", "cpu", "--nodes", 600, cwd=ROOT))
