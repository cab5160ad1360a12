"""Who runs a stage's jobs on Ray: tasks for CPUs, and one actor for each GPU."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

import ray

from jat_pipeline.cluster.ray_checks import require_same_code, require_visible
from jat_pipeline.cluster.runner import J, T
from jat_pipeline.runtime.code import code_hash

Stream = Any  # Ray's generator of references to what `_run` yields.


def _run(task: Callable[[J], T], job: J, code: str) -> Iterator[T | None]:
    """Yields once on starting, so that the driver can tell a slow task from one that waits for a node."""
    yield None
    require_same_code(code)
    require_visible(job.work)
    yield task(job)


class Workers(Protocol):
    def start(self, task: Callable[[J], T], job: J) -> Stream | None:
        """Returns None if nobody is free for it."""

    def ended(self, stream: Stream, lost: bool) -> None: ...


class Tasks:
    def __init__(self, cpus: int, selector: dict[str, str]) -> None:
        self._remote: Any = ray.remote(num_cpus=cpus, label_selector=selector, max_retries=0)(_run)

    def start(self, task: Callable[[J], T], job: J) -> Stream:
        return self._remote.remote(task, job, code_hash())

    def ended(self, stream: Stream, lost: bool) -> None:
        pass


class _GpuWorker:
    def ready(self) -> None:
        pass

    def run(self, task: Callable[[J], T], job: J, code: str) -> Iterator[T | None]:
        yield from _run(task, job, code)


class GpuActors:
    """A process keeps the GPU that CUDA first saw, so a reused task worker would ignore the one that Ray assigns.

    An actor keeps its GPU, and what it has loaded, until `dismiss`. Only those that have started are given jobs.
    """

    def __init__(self, cpus: int) -> None:
        self._kind: Any = ray.remote(_GpuWorker).options(num_cpus=cpus, num_gpus=1)
        self._starting: dict[Any, Any] = {}
        self._idle: list[Any] = []
        self._busy: dict[Stream, Any] = {}

    def grow_to(self, count: int) -> None:
        for _ in range(count - len(self._starting) - len(self._idle) - len(self._busy)):
            self._hire()

    def _hire(self) -> None:
        actor = self._kind.remote()
        self._starting[actor.ready.remote()] = actor

    def start(self, task: Callable[[J], T], job: J) -> Stream | None:
        if self._starting and not self._idle:
            ready, _ = ray.wait(list(self._starting), timeout=0 if self._busy else 1)
            self._idle += map(self._starting.pop, ready)  # One that died instead loses its job, which counts.
        if not self._idle:
            return None
        actor = self._idle.pop()
        stream = actor.run.remote(task, job, code_hash())
        self._busy[stream] = actor
        return stream

    def ended(self, stream: Stream, lost: bool) -> None:
        actor = self._busy.pop(stream)
        if lost:
            ray.kill(actor)
            self._hire()
        else:
            self._idle.append(actor)

    def dismiss(self) -> None:
        for actor in (*self._starting.values(), *self._idle, *self._busy.values()):
            ray.kill(actor)
