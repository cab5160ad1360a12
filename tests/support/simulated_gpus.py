"""Maps jobs over a Ray that claims two GPUs, and prints where each ran. Then it tries to train."""

import json
import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import ray

from jat_pipeline.cluster import per_process
from jat_pipeline.cluster.connect import loopback_only
from jat_pipeline.cluster.ray_runner import RayRunner
from jat_pipeline.errors import RunError
from jat_pipeline.settings.schema import Cluster
from jat_pipeline.storage.folder import Folder


@dataclass(frozen=True)
class Job:
    work: Folder
    number: int


def where(job):
    if job.number == 25 and not job.work.has("died"):
        job.work.write("died", b"")
        os._exit(1)
    # Like CUDA, this reads the variable once in the life of a process.
    used = per_process.once("cuda", lambda: os.environ["CUDA_VISIBLE_DEVICES"])
    job.work.write(f"met-{used}", b"")
    while not (job.work.has("met-0") and job.work.has("met-1")):
        time.sleep(0.05)
    return {"process": os.getpid(), "assigned": str(ray.get_gpu_ids()[0]), "used": used}


if __name__ == "__main__":
    work = Folder.at(Path(sys.argv[1]))
    work.write("start", b"")
    with loopback_only():
        ray.init("local", num_cpus=4, num_gpus=2, include_dashboard=False, object_store_memory=80 * 2**20)
        with RayRunner(Cluster(address="local", cpus_per_worker=2)) as runner:
            runner._gpu_fault = None  # These jobs need no torch.
            jobs = [[Job(work, number) for number in range(start, start + 10)] for start in (0, 10, 20)]
            passes = [{job.number: ran for job, ran in runner.map(where, some, "cuda")} for some in jobs]
            on_cpus = runner.call(lambda job: ray.get_gpu_ids(), jobs[0][0])
            both_gpus = ray.util.placement_group([{"GPU": 1}] * 2)
            is_freed = on_cpus == [] and both_gpus.wait(60)
            ray.util.remove_placement_group(both_gpus)
            try:
                runner.train(lambda *_: None, jobs[0][0], print)  # This torch has no NCCL.
            except RunError as error:
                print(error)
        ray.shutdown()
    (work.path() / "result.json").write_text(json.dumps({"passes": passes, "is_freed": is_freed}))
