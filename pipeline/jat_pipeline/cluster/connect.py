"""Starting or joining Ray."""

import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import ray
from joblib import cpu_count
from ray.exceptions import AuthenticationError

from jat_pipeline.cluster.ray_internals import bound_to_loopback, end_idle_services, submitted_runtime_env, token_file
from jat_pipeline.errors import InputError, refusing
from jat_pipeline.runtime import progress
from jat_pipeline.runtime.code import PACKAGES
from jat_pipeline.storage.s3 import SHARED_VARIABLES

_LOOPBACK = "lo0" if os.uname().sysname == "Darwin" else "lo"
_LOOPBACK_ONLY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On every system, this binds Ray to 127.0.0.1.
    "GLOO_SOCKET_IFNAME": _LOOPBACK,
    "NCCL_SOCKET_IFNAME": _LOOPBACK,
}
# A task on a node that is cut off fails only when the driver's connection does, which takes Ray's defaults 7 minutes.
# Ray's servers hang up on a client that asks more often than once a minute.
_WATCHFUL = {"RAY_grpc_client_keepalive_time_ms": "65000", "RAY_grpc_client_keepalive_timeout_ms": "30000"}
# For a Ray without a dashboard, whose nodes cannot be taken away. Each of these costs a process, or steady polling.
_LEAN = {
    "RAY_enable_worker_prestart": "0",  # Those workers lack our runtime environment, so they would never be used.
    "RAY_prestart_worker_first_driver": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_event_stats": "0",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_TRAIN_METRICS_ENABLED": "0",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
}


@contextmanager
def environment(variables: dict[str, str]) -> Iterator[None]:
    """Ray and Ray Tune take some of their settings in no other way."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)


def _unless_set(variables: dict[str, str]) -> dict[str, str]:
    return {name: os.environ.get(name, value) for name, value in variables.items()}


@contextmanager
def loopback_only() -> Iterator[None]:
    """A Ray head started inside this contacts nothing outside the machine. Keep it open while the head runs.

    A head asks the cloud metadata addresses which provider it is on, even with usage statistics off, unless
    `~/ray_bootstrap_config.yaml` exists. So it gets a home of its own, which shares the user's Ray token.
    """
    with tempfile.TemporaryDirectory(prefix="jat-ray-home-") as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        if (token := token_file()).exists():
            Path(home, ".ray").mkdir(mode=0o700)
            shutil.copy(token, Path(home, ".ray"))
        with environment(_LOOPBACK_ONLY | {"HOME": home}), bound_to_loopback():
            yield


def connect(address: str, closing: ExitStack) -> None:
    """Start Ray (`local`) or join it, until `closing` ends. Workers get this process's copy of the code."""
    if ray.is_initialized():
        return  # The caller's own connection; each task still checks that it runs the same code.
    variables = {name: os.environ[name] for name in SHARED_VARIABLES if name in os.environ}
    # glibc serves other threads from small heaps that it cannot be told to keep, and Ray trains on one.
    variables["MALLOC_ARENA_MAX"] = "1"
    verbose = progress.verbosity > 1
    start = partial(ray.init, log_to_driver=verbose, logging_level=logging.INFO if verbose else logging.ERROR)
    if address == "local":
        paths = [*(str(package.parent) for package in PACKAGES), *filter(None, [os.environ.get("PYTHONPATH")])]
        variables |= {"HOME": str(Path.home()), "PYTHONPATH": os.pathsep.join(paths)}
        closing.enter_context(loopback_only())
        closing.enter_context(environment(_unless_set(_LEAN)))
        closing.callback(ray.shutdown)
        start(
            address="local",
            num_cpus=cpu_count(),
            include_dashboard=False,
            object_store_memory=2**28,  # Arrays travel through files.
            runtime_env={"env_vars": variables},
        )
        os.environ["HOME"] = variables["HOME"]
        end_idle_services(keep_logs=verbose)
        return
    if address.startswith("ray://"):
        raise InputError("Ray Client addresses cannot run Ray Train. Use `ray job submit` or `ray submit`.")
    closing.enter_context(environment(_unless_set(_WATCHFUL)))
    closing.callback(ray.shutdown)
    submitted = submitted_runtime_env()  # Ray refuses a driver that sets any of this again.
    variables = {name: value for name, value in variables.items() if name not in (submitted.get("env_vars") or {})}
    code = {} if submitted.get("py_modules") else {"py_modules": [str(package) for package in PACKAGES]}
    fix = "To run on this machine instead, use `--cluster.address local`."
    with refusing(f"Cannot join Ray at {address!r}", fix, ConnectionError, AuthenticationError, ValueError):
        start(address=address, runtime_env={"env_vars": variables, **code})
