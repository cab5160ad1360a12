"""Launching the training loop on several workers with Ray Train."""

import tempfile
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from jat_pipeline.cluster.ray_runner import RayRunner, require_same_code, require_visible
from jat_pipeline.errors import InputError, RunError
from jat_pipeline.runtime.code import code_hash
from jat_pipeline.runtime.progress import log

_SECONDS_TO_START = 90  # Processes, imports and the process group, once the cluster has room.


def _worker(loop: Callable[..., None], job: Any, code: str, mailbox: Any) -> None:
    import ray.train.torch

    from jat.training.ranks import Ranks

    context = ray.train.get_context()
    ranks, stopped = Ranks(context.get_world_rank(), context.get_world_size()), threading.Event()
    latest: dict[str, Any] = {}

    def report_regularly() -> None:
        while not stopped.wait(0.5):
            mailbox.post.remote(dict(latest))

    if ranks.rank == 0:
        mailbox.count_start.remote()
        threading.Thread(target=report_regularly, daemon=True).start()
    try:
        require_same_code(code)
        require_visible(job.work)
        loop(job, ray.train.torch.get_device(), ranks, latest.update)
    except (InputError, RunError, OSError) as error:
        # Starting again would only repeat these. A lost peer shows as a RuntimeError, and is retried.
        if not isinstance(error, ConnectionError):
            ray.get(mailbox.fail.remote(error))
        raise
    finally:
        stopped.set()
    if ranks.rank == 0:
        ray.get(mailbox.post.remote(dict(latest)))


class _Launcher:
    """Owns the Ray Train run, so that ending this actor ends the run, and carries word from its workers."""

    def __init__(self) -> None:
        self.news: dict[str, Any] = {"posts": 0, "starts": 0, "error": None, "latest": {}}

    def post(self, latest: dict[str, Any]) -> None:
        self.news |= {"posts": self.news["posts"] + 1, "latest": latest}

    def count_start(self) -> None:
        self.news["starts"] += 1

    def fail(self, error: Exception) -> None:
        self.news["error"] = self.news["error"] or error

    def read(self) -> dict[str, Any]:
        return self.news

    def fit(self, loop: Any, job: Any, code: str, workers: int, cpus: int, uses_gpu: bool, retries: int) -> None:
        from ray.train import FailureConfig, RunConfig, ScalingConfig
        from ray.train.torch import TorchTrainer

        from jat_pipeline.cluster.process_group import torch_config

        mailbox = ray.get_runtime_context().current_actor
        resources = {"CPU": cpus, "GPU": 1} if uses_gpu else {"CPU": cpus}
        # The checkpoint is our own, so Ray Train's folder holds nothing worth keeping or sharing.
        with tempfile.TemporaryDirectory(prefix="jat-train-") as scratch:
            TorchTrainer(
                lambda: _worker(loop, job, code, mailbox),
                torch_config=torch_config(uses_gpu, scratch),
                scaling_config=ScalingConfig(num_workers=workers, use_gpu=uses_gpu, resources_per_worker=resources),
                run_config=RunConfig(
                    name=f"jat-{uuid.uuid4().hex[:12]}",
                    storage_path=scratch,
                    failure_config=FailureConfig(max_failures=retries),
                ),
            ).fit()


def train_on_ray(runner: RayRunner, loop: Callable[..., None], job: Any, report: Callable[[dict], None]) -> None:
    """Run `loop(job, device, ranks, report)` on every worker. Rank 0's reports arrive at `report`."""
    settings, cpus, uses_gpu = runner.settings, runner.threads(), runner.device() == "cuda"
    wanted = f"{settings.workers} worker(s) of {cpus} CPUs and {int(uses_gpu)} GPUs"
    _wait_for_room(runner, [{"CPU": cpus, "GPU": int(uses_gpu)}] * settings.workers, wanted)
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    launcher: Any = ray.remote(_Launcher).options(num_cpus=0, max_concurrency=4, scheduling_strategy=here).remote()
    try:
        fitting = launcher.fit.remote(loop, job, code_hash(), settings.workers, cpus, uses_gpu, settings.retries)
        seen, last_heard, done = {"posts": 0, "starts": 1}, time.monotonic(), False
        while not done:
            done = bool(ray.wait([fitting], timeout=0.5)[0])
            news = ray.get(launcher.read.remote())
            if news["error"]:
                raise news["error"]
            if news["starts"] > seen["starts"]:
                log("train: a worker was lost; the workers have started again from the last checkpoint")
            if news["posts"] > seen["posts"]:
                last_heard = time.monotonic()
                report(news["latest"])
            elif time.monotonic() - last_heard > settings.wait_timeout + _SECONDS_TO_START:
                raise runner.timed_out(wanted)
            seen = {"posts": news["posts"], "starts": max(news["starts"], 1)}
        ray.get(fitting)
    except ray.exceptions.RayError as error:
        raise RunError(
            f"Training failed after {settings.retries} restart(s). Run again to resume. {str(error)[-1500:]}"
        ) from None
    finally:
        with suppress(Exception):
            ray.kill(launcher)


def _wait_for_room(runner: RayRunner, bundles: list[dict[str, Any]], wanted: str) -> None:
    """Asking for the whole group at once is also what makes an autoscaler grow."""
    group = ray.util.placement_group([{name: n for name, n in bundle.items() if n} for bundle in bundles])
    try:
        if not group.wait(min(5, runner.settings.wait_timeout)):
            log(f"train: waiting up to {runner.settings.wait_timeout:g} s for {wanted}")
            deadline = time.monotonic() + runner.settings.wait_timeout - 5
            while not group.wait(1):
                if time.monotonic() > deadline:
                    raise runner.timed_out(wanted)
    finally:
        ray.util.remove_placement_group(group)
