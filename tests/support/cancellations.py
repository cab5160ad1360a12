"""Ends a Ray map in several ways, and writes how many tasks each way cancelled."""

import json
import sys
import time
from contextlib import closing, suppress
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import ray

from jat_pipeline.cluster.connect import loopback_only
from jat_pipeline.cluster.ray_runner import RayRunner
from jat_pipeline.errors import InputError
from jat_pipeline.settings.schema import Cluster
from jat_pipeline.storage.folder import Folder


def act(job):
    if job.action == "refuse":
        raise InputError("no")
    if job.action == "linger":
        time.sleep(600)


def cancelled_after_the_first_outcome(runner, work, actions):
    jobs = [SimpleNamespace(work=work, action=action) for action in actions.split()]
    with (
        patch.object(ray, "cancel", wraps=ray.cancel) as cancel,
        suppress(InputError),
        closing(runner.map(act, jobs)) as results,
    ):
        next(results)
    return cancel.call_count


if __name__ == "__main__":
    work, *cases = Folder.at(Path(sys.argv[1])), *sys.argv[2:]
    with loopback_only():
        ray.init("local", num_cpus=4, include_dashboard=False, object_store_memory=80 * 2**20)
        with RayRunner(Cluster(address="local")) as runner:
            counts = {case: cancelled_after_the_first_outcome(runner, work, case) for case in cases}
        ray.shutdown()
    (work.path() / "result.json").write_text(json.dumps(counts))
