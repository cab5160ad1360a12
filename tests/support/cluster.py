"""A head without CPUs and some one-CPU nodes, on loopback, until standard input closes. Each line adds a node."""

import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from itertools import chain
from types import SimpleNamespace

import psutil

from jat.runtime.cache import cache_root
from tests.support.processes import CHECKOUT, end_tree, free_ports, start, wait_for

# A worker that Ray starts ahead lacks the job's runtime environment, so it is never used.
NO_SPARE_WORKERS = {"RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"}
_LEAN = NO_SPARE_WORKERS | {
    "RAY_idle_worker_killing_time_threshold_ms": "600000",  # Its successor would import torch again.
    "RAY_health_check_period_ms": "1000",  # A node is dead after five checks. A slow one still has 10 s for each.
    "RAY_enable_metrics_collection": "0",
    "RAY_event_stats": "0",
    "RAY_TRAIN_METRICS_ENABLED": "0",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
}


def shared_variables():
    """For a test cluster and its drivers alike."""
    return {
        "JAT_CACHE": str(cache_root()),  # A test cluster has another home, and would compile again.
        "RAY_AUTH_TOKEN": secrets.token_hex(16),
        "RAY_worker_niceness": "0",  # By default Ray's workers starve on a busy machine.
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "no_proxy": "127.0.0.1,localhost",
    }


@contextmanager
def running_cluster(folder, *tracer, nodes=3):
    ports = free_ports(3)
    environment = os.environ | _LEAN | CHECKOUT
    with (folder / "log").open("w") as log:
        command = *tracer, sys.executable, "-m", "tests.support.cluster", nodes, *ports
        process = start(*command, cwd=folder, env=environment, stdin=subprocess.PIPE, stdout=log)
    try:
        wait_for(lambda: "ready" in (folder / "log").read_text(), process, pause=0.2)
        address, cache = f"127.0.0.1:{ports[0]}", ["--cluster.cache_dir", folder / "cache"]
        yield SimpleNamespace(
            process=process,
            flags=["--cluster.address", address, *cache],
            cache=cache,
            dashboard=f"http://127.0.0.1:{ports[1]}",
        )
    finally:
        process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            process.wait(30)
        end_tree(process)


def worker(cluster, *titles):
    """One of the cluster's own processes that is doing one of these now."""
    for process in psutil.Process(cluster.process.pid).children(recursive=True):
        with suppress(psutil.Error):
            if " ".join(process.cmdline()).startswith(tuple(f"ray::{title}" for title in titles)):
                return process


def kill_node_of(process):
    raylet = next(parent for parent in process.parents() if parent.name() == "raylet")
    for member in [raylet, *raylet.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            member.kill()


def serve(nodes, port, dashboard, agent):
    from ray.cluster_utils import Cluster

    from jat_pipeline.cluster.connect import loopback_only

    small = {"object_store_memory": 80 * 2**20, "node_ip_address": "127.0.0.1"}
    with loopback_only(), tempfile.TemporaryDirectory(prefix="jat") as disks:
        # A submitted job finds its cluster through a file in this folder, which another test's head would overwrite.
        os.environ["RAY_TMPDIR"] = disks
        cluster = Cluster()
        head = {"gcs_server_port": port, "dashboard_port": dashboard, "dashboard_agent_listen_port": agent}
        cluster.add_node(num_cpus=0, include_dashboard=True, **head, **small)
        for number, _ in enumerate(chain(range(nodes), sys.stdin)):
            # In one folder, each node would unpack a job's code over the others'.
            own = {"temp_dir": f"{disks}/{number}", "dashboard_agent_listen_port": 0}
            cluster.add_node(wait=number < nodes, num_cpus=1, **own, **small)
            if number == nodes - 1:
                print("ready", flush=True)
        cluster.shutdown()


if __name__ == "__main__":
    serve(*map(int, sys.argv[1:]))
