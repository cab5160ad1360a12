"""Running a stage's work in this process. Solving alone never loads torch."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import cached_property

from joblib import cpu_count

from jat_pipeline.cluster.gpus import gpu_fault, local_device, unusable_gpu
from jat_pipeline.cluster.runner import J, Loop, Runner, T
from jat_pipeline.runtime.progress import log
from jat_pipeline.storage.folder import Folder


class LocalRunner(Runner):
    def check(self, folders: Sequence[Folder], trains: bool = False) -> None:
        if self.settings.device == "cuda":
            self.device()

    def device(self) -> str:
        return "cuda" if self.settings.device != "cpu" and self._has_gpu else "cpu"

    @cached_property
    def _has_gpu(self) -> bool:
        import torch

        fault = gpu_fault()
        if fault and self.settings.device == "cuda":
            raise unusable_gpu(fault)
        if fault and torch.cuda.device_count():
            log(f"using the CPUs, since {fault}")
        return fault is None

    def threads(self) -> int:
        import torch

        return self.settings.cpus_per_worker or min(cpu_count(), torch.get_num_threads())

    def map(self, task: Callable[[J], T], jobs: Sequence[J], device: str | None = None) -> Iterator[tuple[J, T]]:
        if device:
            yield from ((job, task(job)) for job in jobs)
            return
        pool = ThreadPoolExecutor(self.settings.tasks or cpu_count())
        try:
            running = {pool.submit(task, job): job for job in jobs}
            yield from ((running[future], future.result()) for future in as_completed(running))
        finally:
            pool.shutdown(cancel_futures=True)

    def train(self, loop: Loop[J, T], job: J, report: Callable[[T], None]) -> int:
        from jat.training.ranks import Ranks

        loop(job, local_device(self.device()), Ranks(), report)
        return 0
