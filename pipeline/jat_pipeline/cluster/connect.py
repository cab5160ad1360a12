"""Starting or joining Ray."""

import json
import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import ray

from jat_pipeline.cluster.runner import usable_cores
from jat_pipeline.errors import InputError
from jat_pipeline.runtime import progress
from jat_pipeline.runtime.code import PACKAGES
from jat_pipeline.storage.s3 import SHARED_VARIABLES

_LOOPBACK_ONLY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On every system, this binds Ray to 127.0.0.1.
    "GLOO_SOCKET_IFNAME": "lo0" if os.uname().sysname == "Darwin" else "lo",
}


@contextmanager
def loopback_only() -> Iterator[None]:
    """A Ray head started inside this contacts nothing outside the machine. Keep it open while the head runs.

    A head asks the cloud metadata addresses which provider it is on, even with usage statistics off, unless
    `~/ray_bootstrap_config.yaml` exists. So it gets a home of its own, which shares the user's Ray token.
    """
    from ray._private import ray_constants
    from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled

    before = {name: os.environ.get(name) for name in (*_LOOPBACK_ONLY, "HOME")}
    was_enabled = ray_constants.ENABLE_RAY_CLUSTER  # Read from the environment when Ray was imported.
    with tempfile.TemporaryDirectory(prefix="jat-ray-home-") as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        ensure_token_if_auth_enabled()  # As `ray.init` would, but in the real home, where workers look.
        if (token := Path.home() / ".ray" / "auth_token").exists():
            Path(home, ".ray").mkdir(mode=0o700)
            shutil.copy(token, Path(home, ".ray"))
        os.environ.update(_LOOPBACK_ONLY, HOME=home)
        ray_constants.ENABLE_RAY_CLUSTER = False
        try:
            yield
        finally:
            ray_constants.ENABLE_RAY_CLUSTER = was_enabled
            for name, value in before.items():
                if value is None:
                    os.environ.pop(name, None)
                else:
                    os.environ[name] = value


def connect(address: str, closing: ExitStack) -> None:
    """Start Ray (`local`) or join it, until `closing` ends. Workers get this process's copy of the code."""
    if ray.is_initialized():
        return  # The caller's own connection; each task still checks that it runs the same code.
    variables = {name: os.environ[name] for name in SHARED_VARIABLES if name in os.environ}
    # glibc serves other threads from small heaps that it cannot be told to keep, and Ray trains on one.
    variables["MALLOC_ARENA_MAX"] = "1"
    verbose = progress.verbosity > 1
    options: dict[str, Any] = {"log_to_driver": verbose, "logging_level": logging.INFO if verbose else logging.ERROR}
    if address == "local":
        paths = [*(str(package.parent) for package in PACKAGES), *filter(None, [os.environ.get("PYTHONPATH")])]
        variables |= {"HOME": str(Path.home()), "PYTHONPATH": os.pathsep.join(paths)}
        closing.enter_context(loopback_only())
        closing.callback(ray.shutdown)
        ray.init(
            address="local",
            num_cpus=usable_cores(),
            include_dashboard=False,
            object_store_memory=2**28,  # Arrays travel through files.
            runtime_env={"env_vars": variables},
            **options,
        )
        os.environ["HOME"] = variables["HOME"]
        return
    if address.startswith("ray://"):
        raise InputError("Ray Client addresses cannot run Ray Train. Use `ray job submit` or `ray submit`.")
    closing.callback(ray.shutdown)
    try:
        code = {"py_modules": [str(package) for package in PACKAGES], "env_vars": variables}
        ray.init(address=address, runtime_env=_without_the_jobs_own(code), **options)
    except (ConnectionError, ray.exceptions.AuthenticationError, ValueError) as error:
        raise InputError(
            f"Cannot join Ray at {address!r}: {' '.join(str(error).split())} "
            "To run on this machine instead, use `--cluster.address local`."
        ) from None


def _without_the_jobs_own(runtime_env: dict[str, Any]) -> dict[str, Any]:
    """Ray refuses a driver that sets again what `ray job submit` has set."""
    given = json.loads(os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")).get("runtime_env") or {}
    variables = {name: v for name, v in runtime_env["env_vars"].items() if name not in (given.get("env_vars") or {})}
    return {key: value for key, value in runtime_env.items() if not given.get(key)} | {"env_vars": variables}
