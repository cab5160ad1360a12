"""Running a stage's work in this process. Solving alone never loads torch."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TYPE_CHECKING

from joblib import cpu_count

from jat_pipeline.cluster.runner import J, Loop, Runner, T
from jat_pipeline.errors import InputError
from jat_pipeline.storage.folder import Folder

if TYPE_CHECKING:
    import torch


def local_device(kind: str) -> "torch.device":
    """The CPU, or the GPU that this process was given."""
    import torch

    return torch.device("cuda", torch.cuda.current_device()) if kind == "cuda" else torch.device("cpu")


class LocalRunner(Runner):
    def check(self, folders: Sequence[Folder], trains: bool = False) -> None:
        if self.settings.device == "cuda":
            self.device()

    def device(self) -> str:
        import torch

        if self.settings.device == "cuda" and not torch.cuda.is_available():
            raise InputError("cluster.device is cuda, which needs 1 GPU, and torch finds 0 here. Use cpu or auto.")
        return "cuda" if self.settings.device != "cpu" and torch.cuda.is_available() else "cpu"

    def threads(self) -> int:
        import torch

        return self.settings.cpus_per_worker or min(cpu_count(), torch.get_num_threads())

    def map(self, task: Callable[[J], T], jobs: Sequence[J], uses_torch: bool = False) -> Iterator[tuple[J, T]]:
        if uses_torch:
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
