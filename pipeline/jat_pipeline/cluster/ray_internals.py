"""All that we use of Ray beyond its public interface. Check each against a new version of Ray."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
from ray._private import ray_constants, worker
from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled

# `ray.nodes()` marks the head in no other way, and the state API needs the dashboard.
HEAD_RESOURCE = "node:__internal_head__"


@contextmanager
def bound_to_loopback() -> Iterator[None]:
    """Ray reads RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER once, on import, and the caller may have imported it already."""
    before = ray_constants.ENABLE_RAY_CLUSTER
    ray_constants.ENABLE_RAY_CLUSTER = False
    try:
        yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = before


def token_file() -> Path:
    """Makes the user's token if need be. `ray.init` would make it in the head's own home, where no worker looks."""
    ensure_token_if_auth_enabled()
    return Path.home() / ".ray" / "auth_token"


def submitted_runtime_env() -> Mapping[str, Any]:
    """Returns what `ray job submit` has set. The public way to ask works only after `ray.init`, which needs this."""
    return json.loads(os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")).get("runtime_env") or {}


def end_idle_services(keep_logs: bool) -> None:
    """Ends two services of the Ray that this process has just started. `ray.init` cannot leave them out.

    The autoscaler has no nodes to add, and delays the end by a second. The log monitor polls, which stalls training.
    """
    node: Any = worker._global_node
    node.kill_monitor(check_alive=False)
    if not keep_logs:
        node.kill_log_monitor(check_alive=False)


def data_parallel_trainer(is_shared: bool) -> Any:
    """On a Ray that ends with the run, Ray Train's class goes without two helpers that no setting turns off.

    Each is a process that takes 2 s to start. One serves Ray Data, and one frees what a lost run had reserved.
    """
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    class Lean(DataParallelTrainer):
        def _create_default_callbacks(self) -> list[Any]:
            idle = "DatasetsCallback", "PlacementGroupCleanerCallback"
            return [each for each in super()._create_default_callbacks() if type(each).__name__ not in idle]

    return DataParallelTrainer if is_shared else Lean


def autoscaler_flags(gcs_port: str) -> dict[str, str] | None:
    """Returns the flags of any autoscaler on this machine. No call tells how far a cluster may grow."""
    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or []
        flags = dict(word.split("=", 1) for word in words if word.startswith("--") and "=" in word)
        is_autoscaler = any(word.endswith("monitor.py") and "autoscaler" in word for word in words)
        if is_autoscaler and flags.get("--gcs-address", "").endswith(f":{gcs_port}"):
            return flags
    return None
