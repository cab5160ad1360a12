"""What a stage asks of the place where it runs, and the answer for this process."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from typing import Any, Self

from jat_pipeline.errors import InputError
from jat_pipeline.settings.schema import Cluster
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.node_cache import NodeCache


def usable_cores() -> int:
    """By this process's affinity and its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:
        with open("/sys/fs/cgroup/cpu.max") as file:
            quota, period = map(int, file.read().split())
        return max(1, min(cores, quota // period))
    except (OSError, ValueError):
        return cores


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


class Runner:
    """Runs everything in this process."""

    uses_ray = False

    def __init__(self, settings: Cluster) -> None:
        self.settings = settings
        self.cache = NodeCache(settings.cache_dir, settings.cache_gb)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cache.trim()  # The report, and checks of stages that are done, also fetch files.

    def check(self, folders: Sequence[Folder], trains: bool = False) -> None:
        """Refuse, before any work, what cannot be done here."""
        if self.settings.device == "cuda":
            self.device()

    def device(self) -> str:
        import torch

        if self.settings.device == "cuda" and not torch.cuda.is_available():
            raise InputError("cluster.device is cuda, which needs 1 GPU, and torch finds 0 here. Use cpu or auto.")
        return "cuda" if self.settings.device != "cpu" and torch.cuda.is_available() else "cpu"

    def threads(self) -> int:
        """For each training rank or predict task."""
        import torch

        return self.settings.cpus_per_worker or min(usable_cores(), torch.get_num_threads())

    def map(
        self, task: Callable[[Any], Any], jobs: Sequence[Any], uses_torch: bool = False
    ) -> Iterator[tuple[Any, Any]]:
        """(job, result) as each finishes. A task that uses torch has threads of its own."""
        if uses_torch:
            yield from ((job, task(job)) for job in jobs)
            return
        pool = ThreadPoolExecutor(self.settings.tasks or usable_cores())
        try:
            running = {pool.submit(task, job): job for job in jobs}
            yield from ((running[future], future.result()) for future in as_completed(running))
        finally:
            pool.shutdown(cancel_futures=True)

    def everywhere(self, task: Callable[[], Any]) -> None:
        """Run a small task once on each machine."""
        task()


def make_runner(settings: Cluster) -> Runner:
    if settings.address is None and settings.workers == 1:
        return Runner(settings)
    from jat_pipeline.cluster.ray_runner import RayRunner

    return RayRunner(settings)
