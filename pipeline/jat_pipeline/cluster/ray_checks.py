"""What can be amiss on a worker or in a cluster, in words."""

import socket

import ray

from jat_pipeline.cluster.gpus import gpu_fault
from jat_pipeline.errors import RunError, SetupError
from jat_pipeline.runtime.code import PACKAGES, code_hash
from jat_pipeline.settings.schema import Cluster
from jat_pipeline.storage.folder import Folder

_SECONDS_TO_LOAD_TORCH = 60


def require_same_code(expected: str) -> None:
    if code_hash() != expected:
        raise SetupError(
            f"A worker on {socket.gethostname()} loaded code {code_hash()} from {PACKAGES[1]}, but code {expected} "
            "was submitted. Install the same jat-gnn there, or let jat call ray.init, which sends its code along."
        )


def unseen_folder(location: str, hosts: str) -> SetupError:
    return SetupError(
        f"{location} is a local path that {hosts} cannot see: the nodes do not share this disk. "
        "Use an s3:// URL, or a folder that every node mounts at the same path."
    )


def require_visible(folder: Folder) -> None:
    """A node may have joined after the run's first check."""
    if folder.is_local and not folder.path().exists():
        raise unseen_folder(folder.location, socket.gethostname())


def gpu_fault_on_a_worker(settings: Cluster) -> str | None:
    """Returns `gpu_fault` of a process that holds one of the cluster's GPUs."""
    call = ray.remote(num_cpus=0, num_gpus=1, max_calls=1)(gpu_fault).remote()
    try:
        return ray.get(call, timeout=settings.wait_timeout + _SECONDS_TO_LOAD_TORCH)
    except ray.exceptions.GetTimeoutError:
        ray.cancel(call)
        raise timed_out(settings, "a GPU") from None
    except ray.exceptions.RayError as error:
        return f"a worker failed while it tried its GPU: {str(error).strip().splitlines()[-1].rstrip('.')}"


def timed_out(settings: Cluster, wanted: str) -> RunError:
    free = ray.available_resources()
    return RunError(
        f"Waited {settings.wait_timeout:g} s for {wanted}; {free.get('CPU', 0):g} CPUs and "
        f"{free.get('GPU', 0):g} GPUs are free. Raise cluster.wait_timeout, or run again later to resume."
    )
