"""Running a stage's work on Ray."""

import os
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from typing import Any, NamedTuple, cast

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from jat_pipeline.cluster.capacity import Capacity, NodeKind, autoscaler_limits, is_reserved
from jat_pipeline.cluster.connect import connect
from jat_pipeline.cluster.gpus import unusable_gpu
from jat_pipeline.cluster.ray_checks import gpu_fault_on_a_worker, timed_out, unseen_folder
from jat_pipeline.cluster.ray_internals import HEAD_RESOURCE
from jat_pipeline.cluster.ray_train import train_on_ray
from jat_pipeline.cluster.ray_workers import GpuActors, Tasks, Workers
from jat_pipeline.cluster.runner import J, Loop, Runner, T
from jat_pipeline.errors import InputError, RunError, SetupError
from jat_pipeline.runtime.code import code_hash
from jat_pipeline.runtime.progress import log
from jat_pipeline.settings.schema import Cluster
from jat_pipeline.storage.folder import Folder

_SECONDS_FOR_NODES_TO_JOIN = 15  # A cluster started by hand may still be coming up.
_MOST_TASKS = 1024


def _missing(paths: list[str]) -> list[str]:
    deadline = time.monotonic() + 3  # A network file system may take a moment to show a new file.
    while (missing := [path for path in paths if not os.path.exists(path)]) and time.monotonic() < deadline:
        time.sleep(0.2)
    return missing


class RayRunner(Runner):
    """Connects on first use, so that a run whose stages are all finished never starts Ray."""

    def __init__(self, settings: Cluster) -> None:
        super().__init__(settings)
        self.address = settings.address or "local"
        self._closing = ExitStack()
        self._connected = False
        self._is_own = self.address == "local" and not ray.is_initialized()
        self._limits: list[NodeKind] | None = None
        self._visible: set[Folder] = set()
        self._gpu_actors: GpuActors | None = None

    def __exit__(self, *_: object) -> None:
        self.release()
        self._closing.close()
        super().__exit__()

    def start(self) -> None:
        if self._connected:
            return
        log(f"{'starting Ray' if self.address == 'local' else 'joining Ray at ' + self.address}; code {code_hash()}")
        connect(self.address, self._closing)
        self._connected = True
        if self.address != "local":
            port = str(ray.get_runtime_context().gcs_address).rpartition(":")[2]
            heads = [node for node in _nodes() if HEAD_RESOURCE in node.resources]
            self._limits = next(iter(_on(heads, partial(autoscaler_limits, port)).values()), None)

    def capacity(self) -> Capacity:
        self.start()
        now = [NodeKind(n.resources.get("CPU", 0), n.resources.get("GPU", 0), 1, n.is_reserved) for n in _nodes()]
        return Capacity(now, self._limits)

    def check(self, folders: Sequence[Folder], trains: bool = False) -> None:
        self.start()
        if trains:
            self.require(self.settings.workers, self.threads(), self.device() == "cuda")
            if ray.available_resources().get("GPU", 0) >= 1:  # None is rented or waited for before it is needed.
                self.check_gpu()
        local = [folder for folder in folders if folder.is_local and folder not in self._visible]
        if local and len(_nodes()) > 1:
            self._probe(local)
            self._visible.update(local)

    def _probe(self, folders: list[Folder]) -> None:
        """A path may exist on two nodes and be two folders, so look for a file that only this one has."""
        with ExitStack() as tidy:
            probes = {}
            for folder in folders:
                place = next(path for path in (folder.path(), *folder.path().parents) if path.is_dir())
                probe = place / f"_probe-{uuid.uuid4().hex}"
                try:
                    probe.touch()
                    tidy.callback(probe.unlink)
                except OSError:
                    probe = place  # A read-only input; its checksums tell whether it is the same one.
                probes[str(probe)] = folder
            for host, missing in _on(_nodes(), partial(_missing, list(probes))).items():
                if missing:
                    raise unseen_folder(probes[missing[0]].location, f"the node {host}")

    def require(self, workers: int, cpus: int, uses_gpu: bool) -> None:
        deadline = time.monotonic() + min(self.settings.wait_timeout, _SECONDS_FOR_NODES_TO_JOIN)
        while (capacity := self.capacity()).holds(cpus, uses_gpu) < workers:
            if self.address == "local" or time.monotonic() > deadline:
                raise SetupError(
                    f"{workers} worker(s) need {workers * cpus} CPUs and {workers * uses_gpu} GPUs, but the cluster "
                    f"{capacity.describe()}: room for {capacity.holds(cpus, uses_gpu):g}. "
                    "Lower cluster.workers or cluster.cpus_per_worker, change cluster.device, or add nodes."
                )
            time.sleep(1)

    def device(self) -> str:
        if self.settings.device != "auto":
            return self.settings.device
        # The user of a joined cluster pays for its GPUs, and is told of their fault by `check_gpu` instead.
        return "cuda" if self.capacity().has_gpus and not (self._is_own and self._gpu_fault) else "cpu"

    def check_gpu(self) -> None:
        """Refuses to go on if the work is for GPUs, and a worker cannot use its own."""
        if self.device() == "cuda" and self._gpu_fault:
            raise unusable_gpu(self._gpu_fault)

    @cached_property
    def _gpu_fault(self) -> str | None:
        fault = gpu_fault_on_a_worker(self.settings)
        if fault and self._is_own and self.settings.device == "auto":
            log(f"using the CPUs, since {fault}")
        return fault

    def threads(self) -> int:
        settings = self.settings
        return settings.cpus_per_worker or self.capacity().fair_cpus(settings.workers, self.device() == "cuda")

    def map(self, task: Callable[[J], T], jobs: Sequence[J], device: str | None = None) -> Iterator[tuple[J, T]]:
        if not jobs:
            return
        cpus = self.threads() if device else 1
        gpus = int(device == "cuda")
        self.require(1, cpus, bool(gpus))
        capacity = self.capacity()
        most = self.settings.tasks or _MOST_TASKS
        workers: Workers
        if gpus:
            self.check_gpu()
            workers = self._gpu_actors = self._gpu_actors or GpuActors(cpus)
            workers.grow_to(int(min(most, len(jobs), capacity.holds(cpus, gpus))))
        else:
            self.release()  # Idle actors would hold their GPUs, and the cores that these tasks need.
            workers = Tasks(cpus, capacity.cpu_selector(cpus, device == "cpu" and self.device() == "cuda"))
            most = int(min(most, capacity.most_cpu_tasks(cpus)))
        waiting = deque((job, 0) for job in jobs)
        running = dict[Any, tuple[J, int]]()
        started: set[Any] = set()
        last_active = time.monotonic()
        try:
            while waiting or running:
                while waiting and len(running) < most and (stream := workers.start(task, waiting[0][0])) is not None:
                    running[stream] = waiting.popleft()
                for stream in cast(list[Any], ray.wait(list(running), timeout=1)[0]):
                    # Out before its outcome is handed on: cancelling a task as it ends can abort Ray's driver.
                    job, losses = running.pop(stream)
                    try:
                        result = ray.get(next(stream))
                    except ray.exceptions.RayTaskError as error:
                        is_ours = isinstance(error.cause, InputError | RunError | OSError)
                        raise (error.cause if is_ours else error) from None
                    except (ray.exceptions.RayError, StopIteration) as error:
                        self._lost(losses + 1, error)
                        workers.ended(stream, lost=True)
                        waiting.appendleft((job, losses + 1))
                    else:
                        if stream not in started:
                            started.add(stream)
                            running[stream] = job, losses
                            continue
                        workers.ended(stream, lost=False)
                        yield job, result
                    started.discard(stream)
                    last_active = time.monotonic()
                if not started and time.monotonic() - last_active > self.settings.wait_timeout:
                    raise timed_out(self.settings, f"{cpus} free CPUs and {gpus} GPUs on one node")
        finally:
            for stream in running:
                with suppress(Exception):
                    ray.cancel(stream)

    def release(self) -> None:
        if self._gpu_actors is not None:
            self._gpu_actors.dismiss()
        self._gpu_actors = None

    def _lost(self, times: int, error: Exception) -> None:
        if times > self.settings.retries:
            raise RunError(
                f"A task was lost {times} time(s), last with {type(error).__name__}. If the nodes are short of "
                f"memory, lower cluster.tasks. Run again to resume. {str(error)[:300]}"
            )
        log(f"a task was lost ({type(error).__name__}); starting it again")

    def train(self, loop: Loop[J, T], job: J, report: Callable[[T], None]) -> int:
        self.check_gpu()
        self.release()
        return train_on_ray(self.settings, self.threads(), self.device() == "cuda", loop, job, report)

    def everywhere(self, task: Callable[[], object]) -> None:
        if self._connected and self.address != "local":
            _on(_nodes(), task)
        task()


class _Node(NamedTuple):
    id: str
    host: str
    resources: dict[str, float]
    is_reserved: bool


def _nodes() -> list[_Node]:
    alive = (node for node in ray.nodes() if node["Alive"])
    return [_Node(n["NodeID"], n["NodeManagerHostname"], n["Resources"], is_reserved(n["Labels"])) for n in alive]


def _on(nodes: list[_Node], task: Callable[[], T]) -> dict[str, T]:
    """Runs the task on each node, and returns the results of those that answer."""
    remote: Any = ray.remote(num_cpus=0, max_retries=0)(lambda task: task())
    calls = {}
    results = {}
    for node in nodes:
        there = NodeAffinitySchedulingStrategy(node.id, soft=False)
        calls[f"{node.host} ({node.id[:8]})"] = remote.options(scheduling_strategy=there).remote(task)
    deadline = time.monotonic() + 60
    for name, call in calls.items():
        with suppress(ray.exceptions.RayError):
            results[name] = ray.get(call, timeout=max(deadline - time.monotonic(), 0.1))
    return results
