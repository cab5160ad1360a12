"""That the two sides of a benchmark do the same work, and that it is refused if not. No time is judged here."""

import sys
import time

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import jat_pipeline
from benchmarks import ingest
from benchmarks.accuracy.plan import Run
from benchmarks.accuracy.tables import render
from benchmarks.gpu import __main__ as gpu
from benchmarks.links import peers as link_peers
from benchmarks.links.pairs import recall
from benchmarks.speed import lasso_peers, layers, ours, pyg_peers
from benchmarks.speed.case import Case
from benchmarks.speed.rows import ROWS, Outcome, cells
from jat_pipeline.experiments.trial import Trial
from jat_pipeline.settings.choices import Choices
from jat_pipeline.settings.presets import GraphTraits
from jat_pipeline.settings.resolve import resolve
from tests.support.processes import ROOT, finish, start
from tests.support.tables import user_tables


def test_accuracy_tables_pair_runs_by_seed():
    def trial(score):
        others = {split: {"accuracy": 0} for split in ("train", "valid", "all")}
        return Trial(test={"accuracy": score}, **others, epochs=1, best_epoch=1, seconds=1)

    scores = {"GAT": [0.80, 0.82, 0.84], "JAT-I": [0.81, 0.83, 0.85, 0.99]}
    text = render({Run("main", "cora", m, seed): trial(s) for m in scores for seed, s in enumerate(scores[m])})
    assert "| GAT | 82.0 ± 2.0 (83.0) | 3 |" in text and "| JAT-I less GAT | **+1.0 [+1.0, +1.0]** |" in text


def test_the_link_peers_are_scored_by_the_mean_over_sources():
    graph = nx.karate_club_graph()
    lists = link_peers.resource_allocation(pd.DataFrame(graph.edges), 34)
    scores = {
        pair[1]: pair[2] for pair in nx.resource_allocation_index(graph, [(9, n) for n in nx.non_neighbors(graph, 9)])
    }
    found = [scores[node] for node in lists.candidate[lists.id == 9]]
    assert sorted(found) == pytest.approx(sorted(scores.values())[-20:])
    held_out = pd.DataFrame([(1, 5), (1, 6), (1, 7), (1, 8), (2, 5)])
    assert recall(pd.DataFrame({"id": [1, 2, 3], "candidate": 5}), held_out) == 62.5


def test_a_row_gives_the_ratio_of_medians_only_for_equal_work_and_answers():
    row, our_side = ROWS["cora"], Outcome([1, 2, 9], [0.8], work=1000)
    assert cells(row, our_side, Outcome([5, 7, 8], [0.8], work=1000))[2:] == ["3.50x"]
    assert cells(row, our_side, Outcome([1, 1, 8], [0.8], work=1000))[2:] == ["2.00x as long"]
    with pytest.raises(AssertionError, match="the work differs"):
        cells(row, our_side, Outcome([7], [0.8], work=3300))
    with pytest.raises(AssertionError, match="answers"):
        cells(row, our_side, Outcome([7], [0.5], work=1000))


def test_ingests_summary_ignores_the_numbering_and_notices_another_edge_or_id(tmp_path):
    def summary(name, ids, pairs):
        edges = pd.DataFrame(map(list, pairs.split()), columns=["source", "target"])
        jat_pipeline.ingest(edges, tmp_path / name, nodes=pd.DataFrame({"id": list(ids)}))
        return ingest.graph_summary(tmp_path / name)

    expected = summary("first", "abcde", "ab bc cd")
    assert summary("reordered", "edcba", "cd ab bc") == expected
    assert summary("rewired", "abcde", "ac cb bd") != expected
    assert summary("renamed", "abcdf", "ab bc cd") != expected


@pytest.mark.slow
@pytest.mark.parametrize(("release", "trees"), [("HEAD", 2), ("no-such-revision", 1)])
def test_the_ingest_benchmark_compares_with_a_release_that_git_has(release, trees):
    words = "--release", release, "--cases", "small", "--small", 500, "--small-repeats", 1
    header, _, row = finish(start(sys.executable, "-m", "benchmarks.ingest", *words, cwd=ROOT)).splitlines()[-3:]
    assert row.startswith("| A small file of payments | 500 | 50 |") and row.count(" GB") == trees
    assert ("Ratio of time" in header) == (trees == 2)


@pytest.mark.slow
def test_the_whole_commands_are_timed_beside_a_revision_of_the_same_accuracy():
    words = "--source", "demo", "--release", "HEAD", "--rows", "run", "predict", "--repeats", 1, "--no-warm-up"
    *_, run, predict = finish(start(sys.executable, "-m", "benchmarks.whole", *words, cwd=ROOT)).splitlines()
    assert run.startswith("| `jat run` / HEAD |") and "epochs; accuracy" in run
    assert predict.startswith("| `jat predict` / HEAD |") and predict.count(" s (") == 2


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """A bag of words with few labels, so that a step needs only part of the graph."""
    folder, (edges, nodes) = tmp_path_factory.mktemp("case"), user_tables(300)
    words = sparse.random_array((300, 80), density=0.05, format="csr", random_state=0)
    table = nodes[["paper"]].assign(label=nodes.topic, split=np.repeat(["train", "valid", "test"], [12, 12, 276]))
    graph = jat_pipeline.ingest(edges, folder / "graph", nodes=table, features=words)
    jat_pipeline.solve(graph, folder / "coefficients")
    return Case(folder, repeats=2, steps=2)


def test_the_full_batch_peer_attends_over_our_edges_and_no_more(case):
    whole_graph = 2 * 2 * (2 * case.graph.facts.edges + 300)  # Two layers, to train and to validate.
    assert 0 < ours.full_batch(case).work == pyg_peers.full_batch(case).work < whole_graph / 2


@pytest.mark.parametrize("kind", ["first", "hidden"])
def test_the_two_layers_give_the_same_gradient(case, kind, monkeypatch):
    monkeypatch.setattr(layers, "_WORK_A_REPEAT", 1)
    sides = [getattr(layers, f"{side}_{kind}")(case) for side in ("our", "pyg")]
    assert len(sides[1].answer) > 20 and cells(ROWS[f"{kind}-layer"], *sides)


def test_the_lasso_peers_time_every_repeat_and_reach_our_objectives(case, monkeypatch):
    rows = [row for _, chosen in lasso_peers.sampled_rows(case.graph.topology()) for row in chosen]
    ticks = iter(np.arange(10_000.0) ** 1.2)  # Every try seems slow, and slower than the last.
    monkeypatch.setattr(lasso_peers, "time", type("Clock", (), {"perf_counter": lambda: next(ticks)}))
    (first, second), objectives = lasso_peers.time_rows(case, "sklearn", rows)
    assert first < second and objectives == pytest.approx(ours.solve(case).answer, rel=1e-3)


@pytest.mark.parametrize(("row", "function"), [("paper", "benchmarks.peer.elu"), ("deep", "benchmarks.gpu.peers.gelu")])
def test_the_gpu_benchmark_refuses_a_peer_that_computes_something_else(row, function, monkeypatch, capsys):
    monkeypatch.setattr(function, lambda x: x)
    assert gpu.main(["--device", "cpu", "--nodes", "600", "--rows", row, "inference"]) == 1
    printed = capsys.readouterr().out
    assert f"| {row} | failed: AssertionError: Tensor-likes are not close" in printed and "... in" not in printed
    assert "exact inference" in printed


def test_the_gpu_benchmark_keeps_its_rows_when_time_runs_out(monkeypatch, capsys):
    def endless(*_):
        yield gpu.rows.Row("The first row", "1 s")
        while True:
            time.sleep(0.01)

    monkeypatch.setattr(gpu.graphs, "arxiv", lambda nodes: None)
    monkeypatch.setattr(gpu.rows, "inference", endless)
    assert gpu.main(["--device", "cpu", "--minutes", "0.02", "--rows", "inference", "run"]) == 1
    rows = [line.split(" | ")[:2] for line in capsys.readouterr().out.splitlines()[-3:]]
    assert rows == [["| The first row", "1 s"], ["| inference", "out of time"], ["| run", "out of time"]]


def test_the_gpu_benchmarks_default_network_is_the_default():
    chosen = resolve(Choices(), GraphTraits(169_343, 1_157_799, 128, 40, 90_941, 40, "dense", valid_nodes=29_799))
    network, hyper = gpu.DEEP.ours(128, 40), gpu.DEEP.hyper
    assert (hyper.fanouts, hyper.batch_size) == (chosen.train.fanout, chosen.train.batch_size)
    assert [block.width for block in network.blocks] == [chosen.model.heads * chosen.model.hidden] * chosen.model.blocks


def test_the_gpu_benchmark_runs_on_the_pretend_card(card, monkeypatch, capsys):
    monkeypatch.setattr("benchmarks.gpu.meters.REPEATS", 1)
    monkeypatch.setattr(gpu.rows, "busy_share", lambda work, device: 0.0)  # The profiler would look for kernels.
    assert gpu.main(["--nodes", "20", "--rows", "paper", "deep"]) == 0
    assert "of its memory" in capsys.readouterr().out and card.counts["replays"] > 4


@pytest.mark.slow
def test_the_gpu_benchmark_runs_without_ray_ogb_or_an_installed_pipeline(monkeypatch):
    monkeypatch.setenv("TORCHDYNAMO_DISABLE", "1")  # Compiling for a CPU needs a C++ compiler.
    monkeypatch.delenv("JAT_DATA", raising=False)
    missing = "ray=None, ogb=None, jat_pipeline=None"
    script = f"import sys; sys.modules.update({missing}); from benchmarks.gpu.__main__ import main; sys.exit(main())"
    rows = "paper", "deep-compiled", "inference", "products", "run"
    output = finish(start(sys.executable, "-c", script, "--device", "cpu", "--nodes", 600, "--rows", *rows, cwd=ROOT))
    titles = "The paper's epoch", "... in `GATConv`", "... in PyG, compiled", "... features on", "The default `jat run`"
    assert all(f"\n| {title}" in output for title in titles)
