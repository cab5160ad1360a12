import shutil
import signal
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

import jat_pipeline
from tests.support.cluster import running_cluster
from tests.support.processes import JAT, addresses, finish, start, traced, wait_for
from tests.support.tables import NETWORK_ALONE, PAPER_NETWORK, flags


@pytest.mark.slow
@pytest.mark.skipif(not traced(""), reason="needs strace")
def test_a_test_cluster_connects_to_loopback_alone(tmp_path):
    with running_cluster(tmp_path, *traced(tmp_path / "trace"), nodes=1):
        time.sleep(3)  # The dashboard's modules go on starting.
    assert {address.is_loopback for address in addresses("trace")} == {True}, addresses("trace")


@pytest.mark.slow
def test_two_workers_match_one_process_and_connect_to_loopback_alone(work, monkeypatch):
    """Three epochs, since training magnifies rounding. A learning rate that is 1% off moves a probability by 9e-3.

    The refit needs a second group of workers.
    """
    settings = work.settings | {"train.epochs": 3, "train.refit": True}
    alone = jat_pipeline.run(work.source, "alone", settings=settings)
    for name in ("RAY_USAGE_STATS_ENABLED", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "GLOO_SOCKET_IFNAME"):
        monkeypatch.delenv(name, raising=False)  # The product must set these itself.
    command = *traced("trace"), *JAT, "run", work.source, "--out", "run", *flags(settings), "--cluster.workers", 2
    try:
        output = finish(start(*command))
    except AssertionError as failure:
        if "strace: ptrace(PTRACE_LISTEN" not in str(failure):  # strace itself can fail as Ray's processes end.
            raise
        shutil.rmtree("run")
        output = finish(start(*command))
    assert "2 worker(s)" in output and "(raylet" not in output and "pid=" not in output
    assert pd.read_parquet("run/coefficients").equals(pd.read_parquet(alone.coefficients))
    found, expected = (np.stack(pd.read_parquet(path).probabilities) for path in ("run/predictions", alone.predictions))
    np.testing.assert_allclose(found, expected, atol=1e-3)
    if not traced("trace"):
        pytest.skip("the run agreed, but checking its connections needs strace")
    assert {address.is_loopback for address in addresses("trace")} == {True}, addresses("trace")


def training_workers(process):
    found = []
    for member in psutil.Process(process.pid).children(recursive=True):
        with suppress(psutil.Error):
            found += [member] * " ".join(member.cmdline()).startswith("ray::RayTrainWorker")
    return found


@pytest.mark.slow
def test_a_lost_worker_and_ctrl_c_change_no_bit_and_leave_no_process(work, undisturbed):
    inputs = undisturbed.graph.path, "--coefficients", undisturbed.coefficients.path, *work.flags
    command = *JAT, "train", *inputs, *flags(NETWORK_ALONE), "--train.epochs", 20, "--cluster.workers", 2, "--out"
    finish(start(*command, "calm"))

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job would pass on ignoring it.
    process = start(*command, "run")
    wait_for(lambda: list(Path("run").glob("_work/*/checkpoint.safetensors")), process, pause=0.02)
    first = training_workers(process)
    first[0].kill()
    wait_for(lambda: len(set(training_workers(process)) - set(first)) == 2, process, pause=0.1)
    family = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in finish(process, 130)
    wait_for(lambda: not any(map(is_alive, family)), seconds=120, pause=0.2)

    assert "resuming after epoch" in finish(start(*command, "run"))
    assert Path("run/weights.safetensors").read_bytes() == Path("calm/weights.safetensors").read_bytes()


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


@pytest.mark.slow
def test_a_workers_error_reaches_the_user_in_its_own_words(work, undisturbed):
    inputs = undisturbed.graph.path, "--coefficients", undisturbed.coefficients.path, *flags(PAPER_NETWORK)
    command = *JAT, "train", *inputs, "--out", "model", *work.flags, "--cluster.workers", 2, "--train.lr", 1e30
    output = finish(start(*command), 1)
    assert "Training diverged" in output and "Traceback" not in output
