"""One process, disturbed. Each run must end with the undisturbed run's predictions, bit for bit."""

import json
import shlex
import signal
import subprocess
from functools import partial
from pathlib import Path

import pytest

import jat_pipeline
from jat_pipeline.artifacts.predictions import StoredPredictions
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.lease import holder
from tests.support.processes import JAT, end_tree, finish, is_paused, pausing_jat, start, wait_for

pytestmark = pytest.mark.slow
STAGES = ["graph", "coefficients", "model", "predictions"]


@pytest.fixture
def run(work):
    return lambda out="run", *more, jat=JAT: start(*jat, "run", work.source, "--out", out, *work.flags, *more)


@pytest.fixture
def is_whole(undisturbed):
    def check(out="run"):
        leftovers = [name for name in Folder.at(out).entries(recursive=True) if "_work" in name or "partial" in name]
        table = StoredPredictions(Folder.at(out) / "predictions").table()
        return not leftovers and table.equals(undisturbed.predictions.table())

    return check


def writers():
    """The process that holds each stage's lease, for the stages that are being written."""
    notes = {stage: holder(Folder.at(f"run/{stage}/_work")) for stage in STAGES}
    return {stage: note.pid for stage, note in notes.items() if note}


def finished_stages():
    return [stage for stage in STAGES if Path("run", stage, "_manifest.json").exists()]


def test_the_driver_is_killed_in_every_stage(run, is_whole):
    """Each kill leaves a file half written. All but the first also leave finished pieces or epochs."""
    for stage, files in {"graph": 1, "coefficients": 8, "model": 20, "predictions": 8}.items():
        process = run(jat=pausing_jat(stage, files))
        try:
            wait_for(partial(is_paused, process), process)
            assert writers() == {stage: process.pid}
        finally:
            end_tree(process)
        assert process.returncode == -signal.SIGKILL
        assert finished_stages() == STAGES[: STAGES.index(stage)]
    finish(run())
    assert is_whole()


def test_ctrl_c(run, is_whole):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job would pass on ignoring it.
    process = run()
    wait_for(lambda: list(Path("run/model").glob("_work/*/checkpoint.safetensors")), process, pause=0.02)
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
    """They start together. The one that gets the lease pauses with it, so the other is sure to meet it."""
    processes = [run(jat=pausing_jat("graph", 1)) for _ in range(2)]
    try:
        wait_for(lambda: all(is_paused(process) or process.poll() is not None for process in processes))
        refused, writing = sorted(processes, key=is_paused)
        assert writers() == {"graph": writing.pid} and not is_paused(refused)
        assert f"is being written by process {writing.pid} " in finish(refused, 2)
        writing.send_signal(signal.SIGCONT)
        finish(writing)
    finally:
        for process in processes:
            end_tree(process)
    assert is_whole()


def test_s3_goes_away_for_some_seconds(s3, run, is_whole, tmp_path):
    out, cache = "s3://bucket/outage", ["--cluster.cache_dir", tmp_path, "--cluster.cache_gb", 0]
    process, work = run(out, *cache), Folder.at(out) / "model/_work"
    wait_for(lambda: any("checkpoint" in name for name in work.entries(recursive=True)), process, pause=0.05)
    s3.kill()
    has_complained = any("does not answer" in line for line in process.stdout)
    s3.start()
    finish(process)
    assert has_complained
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
