"""One cluster and one S3 server for the whole file. The last test kills a node."""

import io
import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

import jat_pipeline
from jat_pipeline.artifacts.checkpoint import Checkpoint
from jat_pipeline.artifacts.coefficients import CoefficientsManifest
from jat_pipeline.runtime.code import code_hash
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.output import work_folders
from tests.support import bank
from tests.support.attributes import payments, ratings
from tests.support.cards import FRAUD, card_payments
from tests.support.cluster import kill_node_of, running_cluster, worker
from tests.support.links import SHOP, dated, likes
from tests.support.logs import CHURN, orders
from tests.support.processes import JAT, ROOT, end_tree, finish, start, wait_for
from tests.support.tables import QUICK, flags, fraud_rings

pytestmark = pytest.mark.slow
RAY = Path(sys.executable).with_name("ray")


@pytest.fixture(scope="module")
def cluster(s3, tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster")) as started:
        yield started


def submit(cluster, script, *words, status=0, checkout=ROOT):
    job = "--address", cluster.dashboard, "--runtime-env", "jobs/runtime-env.yaml"
    command = RAY, "job", "submit", *job, "--", sys.executable, f"jobs/{script}.py", *words, *cluster.cache
    return finish(start(*command, cwd=checkout), status)


def files(folder):
    return json.loads(Folder.at(folder).read("_manifest.json"))["files"]


def ingested_on_ray(output):
    return "ingest: running as a Ray task" in output and "ingest: running on the driver" not in output


def epochs_kept(out):
    found = map(Checkpoint.load, work_folders(Folder.at(out)))
    return max((len(checkpoint.history.epochs) for checkpoint in found if checkpoint), default=0)


@pytest.fixture(scope="module")
def two_workers(cluster, work):
    """An undisturbed run on two workers, stage by stage as Ray jobs."""
    graph, c, model, predictions = (
        f"s3://bucket/staged/{name}" for name in ("graph", "coefficients", "model", "predictions")
    )
    submit(cluster, "ingest", work.source, "--out", graph, *work.flags)
    submit(cluster, "solve", graph, "--out", c)
    submit(cluster, "train", graph, "--coefficients", c, "--out", model, *work.flags, "--cluster.workers", 2)
    submit(cluster, "predict", model, graph, "--coefficients", c, "--out", predictions, "--predict.probabilities")
    return SimpleNamespace(graph=graph, c=c, model=model, predictions=predictions)


def test_three_nodes_write_the_files_that_one_process_does(two_workers, undisturbed, work):
    assert files(two_workers.c) == files(undisturbed.coefficients) and len(files(two_workers.c)) > 2
    here = jat_pipeline.predict(
        two_workers.model, two_workers.graph, "p", coefficients=two_workers.c, settings=work.settings
    )
    assert files(two_workers.predictions) == files(here) and len(files(here)) > 3


def test_the_members_of_the_best_preset_are_tasks_and_one_that_is_lost_resumes(cluster, two_workers, work):
    stages = "train", two_workers.graph, "--coefficients", two_workers.c, "--preset", "best", *work.flags
    process = start(*JAT, *stages, "--train.epochs", 6, "--out", "s3://bucket/best", *cluster.flags)
    wait_for(
        lambda: any(w.has("checkpoint-deeper.safetensors") for w in work_folders(Folder.at("s3://bucket/best"))),
        process,
        pause=0.05,
    )
    wait_for(lambda: worker(cluster, "_run"), process).kill()
    assert "a task was lost" in finish(process)
    settings = work.settings | {"train.epochs": 6}
    with threadpool_limits(2, "blas"):  # A worker's BLAS has one thread, and the result must not depend on that.
        here = jat_pipeline.train(two_workers.graph, "m", coefficients=two_workers.c, preset="best", settings=settings)
    assert files("s3://bucket/best")["weights.safetensors"] == files(here)["weights.safetensors"]


def test_kinds_edge_columns_and_numbers_give_what_one_process_does(cluster):
    edges, users, films = ratings()
    edges.assign(year=np.maximum(edges.userId % 4, edges.movieId % 4) + 2020).to_csv("e.csv", index=False)
    users.assign(spend=10.5 * users.taste + users.age).to_csv("u.csv", index=False)
    films.assign(title=[f"the {genre} film number {n}" for n, genre in films.to_numpy()]).to_csv("m.csv", index=False)
    data = {"source_kind": "user", "target_kind": "movie", "node_tables": "user=u.csv,movie=m.csv"}
    data |= {"label_column": "spend", "time_column": "year", "valid_from": 2022, "test_from": 2023, "wait": "period"}
    settings = QUICK | {f"data.{name}": value for name, value in data.items()} | {"train.inductive": True}
    where = "--out", "s3://bucket/kinds", *cluster.flags, "--cluster.workers", 2, "--cluster.ingest", "ray"
    assert ingested_on_ray(finish(start(*JAT, "run", "e.csv", *flags(settings), *where)))
    here = jat_pipeline.run("e.csv", "run", settings=settings).predictions.metrics["test"]
    there = json.loads(Folder.at("s3://bucket/kinds/predictions").read("_metrics.json"))["test"]
    assert there == pytest.approx(here, rel=0.02) and here["nodes"] == 100
    assert files("s3://bucket/kinds/graph") == files("run/graph")


def test_ingest_as_a_task_starts_again_after_its_driver_and_its_worker_are_killed(cluster):
    edges, nodes = payments(3000)
    edges.to_csv("e.csv", index=False)
    nodes.to_csv("n.csv", index=False)
    out = Folder.at("s3://bucket/ingest")
    command = *JAT, "ingest", "e.csv", "--data.nodes", "n.csv", "--out", out, "--cluster.ingest", "ray", *cluster.flags
    process = start(*command)
    wait_for(lambda: worker(cluster, "_run"), process, pause=0.05)
    end_tree(process)
    wait_for(lambda: not worker(cluster, "_run"), pause=0.2)
    assert out.entries().keys() <= {"_work"}

    process = start(*command)
    wait_for(lambda: worker(cluster, "_run"), process, pause=0.05).kill()
    output = finish(process)
    assert ingested_on_ray(output) and output.count("a task was lost") == 1
    assert files(out) == files(jat_pipeline.ingest("e.csv", "g", nodes="n.csv"))
    assert out.entries().keys() == {*files(out), "_manifest.json"}


def test_a_refit_and_a_ranked_list_give_what_one_process_does(cluster):
    edges, accounts = fraud_rings()
    edges.to_csv("e.csv", index=False)
    accounts.assign(label=accounts.label[:300]).to_csv("n.csv", index=False)
    settings = QUICK | {"data.nodes": "n.csv", "train.refit": True, "predict.top": 10, "predict.only": "unlabelled"}
    where = "--out", "s3://bucket/weekly", *cluster.flags, "--cluster.workers", 2
    finish(start(*JAT, "run", "e.csv", *flags(settings), *where))
    here = jat_pipeline.predict("s3://bucket/weekly/model", "e.csv", "p", settings=settings).table().to_pandas()
    there = pd.read_parquet(io.BytesIO(Folder.at("s3://bucket/weekly/predictions").read("ranked.parquet")))
    assert there.id.equals(here.id) and there.reasons.str[:16].equals(here.reasons.str[:16]) and len(here) == 10
    assert here.id[0] in finish(start(*JAT, "explain", "p", here.id[0]))


def test_snapshots_are_built_solved_and_scored_as_tasks(cluster):
    orders(300).to_csv("log.csv", index=False)
    settings = QUICK | CHURN
    where = "--out", "s3://bucket/future", *cluster.flags, "--cluster.workers", 2, "--cluster.ingest", "ray"
    output = finish(start(*JAT, "run", "log.csv", *flags(settings), *where))
    assert ingested_on_ray(output) and "11 of 11 snapshots to build" in output
    here = jat_pipeline.run("log.csv", "run", settings=settings).predictions.metrics["test"]
    there = json.loads(Folder.at("s3://bucket/future/predictions").read("_metrics.json"))["test"]
    assert there["roc_auc"] == pytest.approx(here["roc_auc"], abs=0.01) and there["nodes"] == here["nodes"]
    assert files("s3://bucket/future/graph") == files("run/graph")


def test_edges_train_on_two_workers_and_tomorrow_is_scored_as_tasks(cluster):
    log = card_payments()
    for name, part in {"past": log[:2900], "tomorrow": log[2900:].drop(columns="fraud")}.items():
        part.to_csv(f"{name}.csv", index=False)
        Folder.at("s3://bucket/paid").write(f"{name}.csv", Path(f"{name}.csv").read_bytes())
    where = "--out", "s3://bucket/cards", *cluster.flags, "--cluster.workers", 2, "--cluster.ingest", "ray"
    assert ingested_on_ray(finish(start(*JAT, "run", "past.csv", *flags(QUICK | FRAUD), *where)))
    here = jat_pipeline.run("past.csv", "run", settings=QUICK | FRAUD).predictions.metrics["test"]
    there = json.loads(Folder.at("s3://bucket/cards/predictions").read("_metrics.json"))["test"]
    assert there["roc_auc"] == pytest.approx(here["roc_auc"], abs=0.01) and there["nodes"] == here["nodes"]
    assert files("s3://bucket/cards/graph") == files("run/graph")

    later = "s3://bucket/paid/tomorrow.csv", "--data.history", "s3://bucket/paid/past.csv"
    submit(cluster, "predict", "s3://bucket/cards/model", *later, "--out", "s3://bucket/tomorrow")
    scored = jat_pipeline.predict("s3://bucket/cards/model", "tomorrow.csv", "p", settings={"data.history": "past.csv"})
    assert files("s3://bucket/tomorrow") == files(scored) and len(scored.table()) == 100


def test_links_go_through_the_jobs_and_survive_a_killed_worker(cluster):
    dated(likes(3000, 2000)).to_csv("likes.csv", index=False)
    Folder.at("s3://bucket/links").write("likes.csv", Path("likes.csv").read_bytes())
    graph, c, model, out = (f"s3://bucket/links/{name}" for name in ("graph", "c", "model", "lists"))
    submit(cluster, "ingest", "s3://bucket/links/likes.csv", "--out", graph, "--cluster.ingest", "ray", *flags(SHOP))
    process = start(*JAT, "solve", graph, "--out", c, *cluster.flags)
    wait_for(lambda: worker(cluster, "_run"), process, pause=0.05).kill()
    finish(process)
    submit(cluster, "train", graph, "--coefficients", c, "--out", model)
    submit(cluster, "predict", model, graph, "--coefficients", c, "--out", out)
    here = jat_pipeline.run("likes.csv", "run", settings=SHOP)
    assert files(c) == files(here.coefficients) and files(out) == files(here.predictions)


def test_linked_tables_on_s3_are_read_by_a_task(cluster):
    for file in Path(bank.as_folder(bank.BANK | {"churn": bank.CHURN})).iterdir():
        Folder.at("s3://bucket/bank").write(file.name, file.read_bytes())
    words = "s3://bucket/bank", "--data.labels", "s3://bucket/bank/churn.csv", "--out", "s3://bucket/linked"
    assert ingested_on_ray(submit(cluster, "ingest", *words, "--cluster.ingest", "ray"))
    assert files("s3://bucket/linked") == files(jat_pipeline.ingest("bank", "graph", labels="bank/churn.csv"))


def test_another_worker_count_continues_a_finished_model(cluster, two_workers, work):
    for name in [*files(two_workers.model), "_manifest.json"]:
        Folder.at(two_workers.model).download(name, Path("model", name))
    before = jat_pipeline.train(
        two_workers.graph, "model", coefficients=two_workers.c, settings=work.settings
    ).history()
    after = jat_pipeline.train(
        two_workers.graph, "model", coefficients=two_workers.c, settings=work.settings | {"train.epochs": 62}
    )
    assert len(after.history()) == 62 and after.history()[:60].equals(before)


def test_workers_run_the_submitted_code_and_a_failure_fails_the_job(cluster, two_workers, tmp_path):
    for name in ("jat", "pipeline", "jobs"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    stage = tmp_path / "pipeline/jat_pipeline/solving/stage.py"
    stage.write_text(stage.read_text().replace('"nonzeros": len(rows.value)', '"nonzeros": 1'))
    output = submit(cluster, "solve", two_workers.graph, "--out", "s3://bucket/edited", checkout=tmp_path)
    manifest = CoefficientsManifest.find(Folder.at("s3://bucket/edited"))
    assert manifest.facts.nonzeros == len(manifest.files)
    assert manifest.code_hash != code_hash() and manifest.code_hash in output
    assert "Did you mean" in submit(cluster, "run", "demo", "--train.epoch", 1, status=1)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--cluster.workers", 5], "5 CPUs and 0 GPUs, but the cluster has 3 CPUs"),
        (["--cluster.device", "cuda", "--cluster.wait_timeout", 1], "1 GPUs, but the cluster has 3 CPUs and 0 GPUs"),
    ],
)
def test_more_than_the_cluster_has_is_refused_with_both_numbers(words, message, cluster):
    process = start(*JAT, "run", "demo", "--out", "run", *cluster.flags, *words)
    assert message in finish(process, 2, seconds=120)
    assert not Path("run").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_path_that_other_nodes_cannot_see_is_refused(cluster):
    process = start(
        *JAT, "run", "demo", "--out", "/proc/self/cwd/run", *cluster.flags
    )  # Another folder for each process.
    assert "do not share this disk" in finish(process, 2)
    assert not list(Path().iterdir())


def test_a_busy_cluster_is_waited_for_only_so_long(cluster, two_workers):
    hold = "import ray, sys; ray.init(sys.argv[1]); ray.util.placement_group([{'CPU': 1}] * 3).wait(60)"
    hold += "; print('held', flush=True); input()"
    holder = start(sys.executable, "-c", hold, cluster.flags[1], stdin=subprocess.PIPE)
    try:
        assert any(line == "held\n" for line in holder.stdout)
        process = start(
            *JAT, "solve", two_workers.graph, "--out", "s3://bucket/busy", *cluster.flags, "--cluster.wait_timeout", 2
        )
        assert "Waited 2 s" in finish(process, 1)
    finally:
        holder.communicate("\n", timeout=60)


def test_one_run_loses_a_solve_worker_a_training_worker_its_driver_and_a_node(cluster, two_workers, work):
    out, words = "s3://bucket/faults", [*work.flags, *cluster.flags, "--cluster.workers", 2, "--cluster.tasks", 2]

    def run(log):
        with log.open("w") as file:
            return start(*JAT, "run", work.source, "--out", out, *words, "--json", stderr=file)

    def wait_for_another_epoch(process):
        kept = epochs_kept(f"{out}/model")
        wait_for(lambda: epochs_kept(f"{out}/model") > kept, process)

    first_log, second_log = Path("first.log"), Path("second.log")
    process = run(first_log)
    wait_for(lambda: "shards to do" in first_log.read_text(), process, pause=0.02)
    wait_for(lambda: worker(cluster, "_run"), process, pause=0.05).kill()
    wait_for_another_epoch(process)
    assert "a task was lost" in first_log.read_text().partition("train:")[0]
    worker(cluster, "RayTrainWorker").kill()
    wait_for(lambda: "a worker was lost" in first_log.read_text(), process)
    wait_for_another_epoch(process)
    end_tree(process)
    wait_for(lambda: not worker(cluster, "RayTrainWorker"), pause=0.2)

    process = run(second_log)
    wait_for_another_epoch(process)
    kill_node_of(worker(cluster, "RayTrainWorker"))
    summary, log = process.communicate(timeout=600)[0], second_log.read_text()
    assert process.returncode == 0 and "resuming after epoch" in log and "a worker was lost" in log, log
    assert json.loads(summary)["model"]["epochs"] == 60
    assert files(f"{out}/model")["weights.safetensors"] == files(two_workers.model)["weights.safetensors"]
    assert files(f"{out}/predictions") == files(two_workers.predictions)
