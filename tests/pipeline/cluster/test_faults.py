"""One process, disturbed. Each run must end with the undisturbed run's predictions, bit for bit."""

import json
import random
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pytest

import jat_pipeline
from jat_pipeline.artifacts.predictions import StoredPredictions
from jat_pipeline.storage.folder import Folder
from tests.support.processes import JAT, end_tree, finish, start, wait_for

pytestmark = pytest.mark.slow


@pytest.fixture
def run(work):
    return lambda out="run", *more: start(*JAT, "run", work.source, "--out", out, *work.flags, *more)


@pytest.fixture
def is_whole(undisturbed):
    def check(out="run"):
        leftovers = [name for name in Folder.at(out).entries(recursive=True) if "_work" in name or "partial" in name]
        table = StoredPredictions(Folder.at(out) / "predictions").table()
        return not leftovers and table.equals(undisturbed.predictions.table())

    return check


def test_the_driver_is_killed_in_every_stage(run, undisturbed, is_whole):
    moments = random.Random(0)
    for stage in ("graph", "coefficients", "model", "predictions"):
        if Path("run", stage, "_manifest.json").exists():
            continue  # The last kill came late.
        process, earlier = run(), set(Path("run", stage).glob("_work/lease-*"))
        wait_for(lambda: set(Path("run", stage).glob("_work/lease-*")) - earlier, process, pause=0.001)  # noqa: B023
        time.sleep(moments.random() * getattr(undisturbed, stage).seconds)
        end_tree(process)
    finish(run())
    assert is_whole()


def test_ctrl_c(run, is_whole):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job would pass on ignoring it.
    process = run()
    wait_for(lambda: list(Path("run/model").glob("_work/*/checkpoint.safetensors")), process)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in finish(process, 130)
    assert "resuming after epoch" in finish(run())
    assert is_whole()


def test_a_full_disk(work, is_whole):
    private = ["unshare", "--user", "--map-root-user", "--mount"]
    Path("disk").mkdir()
    if subprocess.run([*private, "mount", "-t", "tmpfs", "none", "disk"]).returncode:
        pytest.skip("needs a private mount namespace")
    command = shlex.join(map(str, [*JAT, "run", work.source, "--out", "disk/run", *work.flags]))
    script = f"""mount -t tmpfs none disk
    for size in 100k 420k 600k 20m; do mount -o remount,size=$size disk; {command}; echo status $?; done
    cp -r disk/run run"""
    output = finish(start(*private, "sh", "-c", script))
    statuses = [line.split()[1] for line in output.splitlines() if line.startswith("status")]
    assert statuses[:2] == ["1", "1"] and statuses[-1] == "0", output
    assert output.count("The disk is full") == statuses.count("1") and "Traceback" not in output, output
    assert is_whole()


def test_two_runs_into_one_folder(run, is_whole):
    processes = [run(), run()]
    outputs = [process.communicate(timeout=300)[0] for process in processes]
    for process, output in zip(processes, outputs, strict=True):
        assert process.returncode == 0 or (process.returncode == 2 and "is being written" in output), output
    finish(run())
    assert is_whole()


def test_s3_goes_away_for_some_seconds(s3, run, is_whole, tmp_path):
    out, cache = "s3://bucket/outage", ["--cluster.cache_dir", tmp_path, "--cluster.cache_gb", 0]
    process, work = run(out, *cache), Folder.at(out) / "model/_work"
    wait_for(lambda: any("checkpoint" in name for name in work.entries(recursive=True)), process, pause=0.05)
    s3.kill()
    time.sleep(3)
    s3.start()
    assert "does not answer" in finish(process)
    assert is_whole(out)
    assert json.loads(finish(run(out, "--json", "--quiet", *cache)))["model"]["skipped"]
    assert not list(tmp_path.glob("jat-files/[!.]*"))


def test_a_machine_fetches_each_file_once(s3, work, tmp_path):
    Folder.at("s3://bucket/in").upload(work.source, "edges.csv")
    graph = jat_pipeline.ingest("s3://bucket/in/edges.csv", "s3://bucket/once", settings={"data.spectral": 0})
    copies = []
    for out in "ab":
        finish(start(*JAT, "solve", graph.path, "--out", out, "--cluster.cache_dir", tmp_path))
        copies.append(
            {(path.name, path.stat().st_ino, path.stat().st_mtime_ns) for path in tmp_path.glob("jat-files/[!.]*")}
        )
    assert copies[0] == copies[1] and len(copies[0]) == 2
