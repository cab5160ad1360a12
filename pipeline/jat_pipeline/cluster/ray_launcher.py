"""What runs on the cluster while Ray Train trains: the workers, and the actor that owns them.

The work and its news pass through that actor pickled. Unpickling them would import torch, which takes seconds.
"""

import threading
import uuid
from collections import deque
from dataclasses import dataclass, replace
from typing import Any

import ray
from ray import cloudpickle

from jat_pipeline.cluster.ray_checks import require_same_code, require_visible
from jat_pipeline.cluster.ray_internals import data_parallel_trainer
from jat_pipeline.errors import InputError, RunError
from jat_pipeline.runtime.memory import lifetime_peak
from jat_pipeline.settings.schema import Cluster

SECONDS_BETWEEN_POSTS = 1.0  # Each one interrupts a worker, for which the others then wait.


@dataclass
class Mail:
    """Word from the workers."""

    news: bytes | None = None  # Rank 0's latest.
    memory: int = 0
    posts: int = 0
    starts: int = 0
    error: Exception | None = None


class Launcher:
    """Owns the Ray Train run, so that ending this actor ends the run. Its workers may start before their work comes."""

    def __init__(self) -> None:
        self._mail = Mail()
        self._work = b""
        self._has_work = threading.Event()
        self._has_ended = threading.Event()

    def assign(self, work: bytes) -> None:
        self._work = work
        self._has_work.set()

    def work(self) -> bytes:
        self._has_work.wait()
        return self._work

    def count_start(self) -> None:
        self._mail.starts += 1

    def post(self, news: bytes | None, memory: int, is_last: bool) -> None:
        self._mail.news = news
        self._mail.memory = memory
        self._mail.posts += 1
        if is_last:
            self._has_ended.set()

    def fail(self, error: Exception) -> None:
        self._mail.error = self._mail.error or error

    def read(self, seconds: float) -> tuple[bool, Mail]:
        """Waits so long for rank 0 to finish. Returns whether it has, and the mail."""
        return self._has_ended.wait(seconds), replace(self._mail)

    def fit(self, code: str, settings: Cluster, resources: dict[str, float], scratch: str, is_shared: bool) -> None:
        from ray.train import FailureConfig, RunConfig, ScalingConfig

        from jat_pipeline.cluster.process_group import rendezvous

        mailbox = ray.get_runtime_context().current_actor
        uses_gpu = "GPU" in resources
        data_parallel_trainer(is_shared)(
            lambda: _worker(code, mailbox),
            backend_config=rendezvous(uses_gpu, scratch),
            scaling_config=ScalingConfig(
                num_workers=settings.workers, use_gpu=uses_gpu, resources_per_worker=resources
            ),
            run_config=RunConfig(
                name=f"jat-{uuid.uuid4().hex[:12]}",
                storage_path=scratch,
                failure_config=FailureConfig(max_failures=settings.retries),
            ),
        ).fit()


def _worker(code: str, mailbox: Any) -> None:
    import ray.train.torch
    import torch

    import jat.training.trainer  # noqa: F401  (While it waits for its work.)
    from jat.training.ranks import Ranks

    context = ray.train.get_context()
    ranks = Ranks(context.get_world_rank(), context.get_world_size())
    stopped = threading.Event()
    latest = deque([None], maxlen=1)

    def post(is_last: bool = False) -> None:
        news = None if latest[-1] is None else cloudpickle.dumps(latest[-1])
        ray.get(mailbox.post.remote(news, lifetime_peak(), is_last))

    def post_regularly() -> None:
        while not stopped.wait(SECONDS_BETWEEN_POSTS):
            post()

    work = ray.get(mailbox.work.remote())
    poster = threading.Thread(target=post_regularly, daemon=True)
    if ranks.rank == 0:
        mailbox.count_start.remote()
        poster.start()
    try:
        require_same_code(code)
        loop, job = cloudpickle.loads(work)
        require_visible(job.work)
        if (device := ray.train.torch.get_device()).type == "cuda":
            torch.cuda.set_device(device)
        loop(job, device, ranks, latest.append)
    except (InputError, RunError, OSError) as error:
        # Starting again would only repeat these. A lost peer shows as a RuntimeError, and is retried.
        if not isinstance(error, ConnectionError):
            ray.get(mailbox.fail.remote(error))
        raise
    finally:
        stopped.set()
    if ranks.rank == 0:
        poster.join()  # Or an older post could arrive after the last.
        post(is_last=True)
