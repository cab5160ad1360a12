"""Launching the training loop on several workers with Ray Train."""

import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import ray
from ray import cloudpickle
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from jat_pipeline.cluster.ray_checks import timed_out
from jat_pipeline.cluster.ray_launcher import SECONDS_BETWEEN_POSTS, Launcher, Mail
from jat_pipeline.cluster.runner import Job, Loop
from jat_pipeline.errors import RunError
from jat_pipeline.runtime.code import code_hash
from jat_pipeline.runtime.progress import log
from jat_pipeline.settings.schema import Cluster

_SECONDS_TO_START = 90  # Processes, imports and the process group, once the cluster has room.


class WorkerGroup:
    """The workers for one training. They start at once, each with these `resources`, and wait for it."""

    def __init__(self, settings: Cluster, resources: dict[str, float], is_shared: bool) -> None:
        """`is_shared` says whether the cluster outlives this run."""
        self._settings = settings
        self._is_shared = is_shared
        self._starts = 0
        # The checkpoint is our own, so Ray Train's folder holds nothing worth keeping or sharing.
        self._scratch = tempfile.TemporaryDirectory(prefix="jat-train-", ignore_cleanup_errors=True)
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        calls = (settings.retries + 1) * settings.workers + 4  # A lost worker's call for work goes on waiting.
        kind: Any = ray.remote(Launcher).options(num_cpus=0, max_concurrency=calls, scheduling_strategy=here)
        self._launcher = kind.remote()
        self._fitting = self._launcher.fit.remote(code_hash(), settings, resources, self._scratch.name, is_shared)

    def train(self, loop: Loop, job: Job, report: Callable, wanted: str) -> int:
        """See `Runner.train`. `wanted` says what was waited for, if the workers never start."""
        try:
            self._launcher.assign.remote(cloudpickle.dumps((loop, job)))
            memory = self._follow(report, wanted)
            if self._is_shared:
                ray.get(self._fitting)  # Ray Train tidies up.
            return memory
        except ray.exceptions.RayError as error:
            when = f"after {self._starts - 1} restart(s)" if self._starts else "before its workers had started"
            raise RunError(f"Training failed {when}. Run again to resume. {str(error)[-1500:]}") from None
        finally:
            self.dismiss()

    def _follow(self, report: Callable, wanted: str) -> int:
        mail = Mail()
        last_heard = time.monotonic()
        done = False
        while not done:
            has_stopped = bool(ray.wait([self._fitting], timeout=0)[0])
            before = mail
            done, mail = ray.get(self._launcher.read.remote(SECONDS_BETWEEN_POSTS))
            self._starts = mail.starts
            if mail.error:
                raise mail.error
            if mail.starts > max(before.starts, 1):
                log("train: a worker was lost; the workers have started again from the last checkpoint")
            if mail.posts > before.posts:
                last_heard = time.monotonic()
                if mail.news is not None:
                    report(cloudpickle.loads(mail.news))
            elif has_stopped:
                ray.get(self._fitting)  # Raises why Ray Train gave up.
            elif time.monotonic() - last_heard > self._settings.wait_timeout + _SECONDS_TO_START:
                raise timed_out(self._settings, wanted)
        return mail.memory

    def dismiss(self) -> None:
        with suppress(Exception):
            ray.kill(self._launcher)
        self._scratch.cleanup()


def train_on_ray(settings: Cluster, cpus: int, uses_gpu: bool, loop: Loop, job: Job, report: Callable) -> int:
    """See `Runner.train`."""
    wanted = f"{settings.workers} worker(s) of {cpus} CPUs and {int(uses_gpu)} GPUs"
    resources: dict[str, float] = {"CPU": cpus, "GPU": 1} if uses_gpu else {"CPU": cpus}
    _wait_for_room(settings, resources, wanted)
    return WorkerGroup(settings, resources, is_shared=True).train(loop, job, report, wanted)


def _wait_for_room(settings: Cluster, resources: dict[str, float], wanted: str) -> None:
    """Asking for the whole group at once is also what makes an autoscaler grow."""
    group = ray.util.placement_group([resources] * settings.workers)
    try:
        if not group.wait(min(5, settings.wait_timeout)):
            log(f"train: waiting up to {settings.wait_timeout:g} s for {wanted}")
            deadline = time.monotonic() + settings.wait_timeout - 5
            while not group.wait(1):
                if time.monotonic() > deadline:
                    raise timed_out(settings, wanted)
    finally:
        ray.util.remove_placement_group(group)
