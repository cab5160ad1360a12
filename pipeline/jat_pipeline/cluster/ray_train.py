"""Launching the training loop on several workers with Ray Train."""

import tempfile
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from jat_pipeline.cluster.ray_checks import require_same_code, require_visible, timed_out
from jat_pipeline.cluster.runner import Job, Loop
from jat_pipeline.errors import InputError, RunError
from jat_pipeline.runtime.code import code_hash
from jat_pipeline.runtime.memory import lifetime_peak
from jat_pipeline.runtime.progress import log
from jat_pipeline.settings.schema import Cluster

_SECONDS_TO_START = 90  # Processes, imports and the process group, once the cluster has room.


@dataclass
class _Mail:
    """Word from the workers."""

    news: Any = None  # Rank 0's latest.
    memory: int = 0
    posts: int = 0
    starts: int = 0
    error: Exception | None = None


def _worker(loop: Loop, job: Job, code: str, mailbox: Any) -> None:
    import ray.train.torch

    from jat.training.ranks import Ranks

    context = ray.train.get_context()
    ranks, stopped = Ranks(context.get_world_rank(), context.get_world_size()), threading.Event()
    latest = deque([None], maxlen=1)

    def post_regularly() -> None:
        while not stopped.wait(0.5):
            ray.get(mailbox.post.remote(latest[-1], lifetime_peak()))

    poster = threading.Thread(target=post_regularly, daemon=True)
    if ranks.rank == 0:
        mailbox.count_start.remote()
        poster.start()
    try:
        require_same_code(code)
        require_visible(job.work)
        loop(job, ray.train.torch.get_device(), ranks, latest.append)
    except (InputError, RunError, OSError) as error:
        # Starting again would only repeat these. A lost peer shows as a RuntimeError, and is retried.
        if not isinstance(error, ConnectionError):
            ray.get(mailbox.fail.remote(error))
        raise
    finally:
        stopped.set()
    if ranks.rank == 0:
        poster.join()  # Or an older post could arrive after the last.
        ray.get(mailbox.post.remote(latest[-1], lifetime_peak()))


class _Launcher:
    """Owns the Ray Train run, so that ending this actor ends the run, and carries word from its workers."""

    def __init__(self) -> None:
        self.mail = _Mail()

    def post(self, news: object, memory: int) -> None:
        self.mail.news, self.mail.memory = news, memory
        self.mail.posts += 1

    def count_start(self) -> None:
        self.mail.starts += 1

    def fail(self, error: Exception) -> None:
        self.mail.error = self.mail.error or error

    def read(self) -> _Mail:
        return replace(self.mail)

    def fit(self, loop: Loop, job: Job, code: str, settings: Cluster, resources: dict[str, float]) -> None:
        from ray.train import FailureConfig, RunConfig, ScalingConfig
        from ray.train.torch import TorchTrainer

        from jat_pipeline.cluster.process_group import torch_config

        mailbox = ray.get_runtime_context().current_actor
        workers, uses_gpu = settings.workers, "GPU" in resources
        # The checkpoint is our own, so Ray Train's folder holds nothing worth keeping or sharing.
        with tempfile.TemporaryDirectory(prefix="jat-train-") as scratch:
            TorchTrainer(
                lambda: _worker(loop, job, code, mailbox),
                torch_config=torch_config(uses_gpu, scratch),
                scaling_config=ScalingConfig(num_workers=workers, use_gpu=uses_gpu, resources_per_worker=resources),
                run_config=RunConfig(
                    name=f"jat-{uuid.uuid4().hex[:12]}",
                    storage_path=scratch,
                    failure_config=FailureConfig(max_failures=settings.retries),
                ),
            ).fit()


def train_on_ray(settings: Cluster, cpus: int, uses_gpu: bool, loop: Loop, job: Job, report: Callable) -> int:
    """See `Runner.train`."""
    wanted = f"{settings.workers} worker(s) of {cpus} CPUs and {int(uses_gpu)} GPUs"
    resources: dict[str, float] = {"CPU": cpus, "GPU": 1} if uses_gpu else {"CPU": cpus}
    _wait_for_room(settings, resources, wanted)
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    launcher: Any = ray.remote(_Launcher).options(num_cpus=0, max_concurrency=4, scheduling_strategy=here).remote()
    try:
        fitting = launcher.fit.remote(loop, job, code_hash(), settings, resources)
        mail, last_heard, done = _Mail(), time.monotonic(), False
        while not done:
            done = bool(ray.wait([fitting], timeout=0.5)[0])
            before, mail = mail, ray.get(launcher.read.remote())
            if mail.error:
                raise mail.error
            if mail.starts > max(before.starts, 1):
                log("train: a worker was lost; the workers have started again from the last checkpoint")
            if mail.posts > before.posts:
                last_heard = time.monotonic()
                if mail.news is not None:
                    report(mail.news)
            elif time.monotonic() - last_heard > settings.wait_timeout + _SECONDS_TO_START:
                raise timed_out(settings, wanted)
        ray.get(fitting)
        return mail.memory
    except ray.exceptions.RayError as error:
        raise RunError(
            f"Training failed after {settings.retries} restart(s). Run again to resume. {str(error)[-1500:]}"
        ) from None
    finally:
        with suppress(Exception):
            ray.kill(launcher)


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
