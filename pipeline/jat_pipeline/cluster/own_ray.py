"""A Ray that this run starts on this machine, and shares with nobody."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

from joblib import cpu_count

from jat_pipeline.cluster.ray_runner import RayRunner
from jat_pipeline.cluster.ray_train import WorkerGroup
from jat_pipeline.cluster.runner import J, Loop, T

_NO_CORES = {"CPU": 0.0, "memory": 1.0}  # Ray Train must reserve something.


class OwnRayRunner(RayRunner):
    """Its stages take turns, so training on CPUs need reserve none.

    Ray Train's processes, which start one after another, can then do so during the earlier stages. And Ray keeps the
    solve's idle workers for predict.
    """

    _workers: WorkerGroup | None = None

    def __exit__(self, *_: object) -> None:
        if self._workers:
            self._workers.dismiss()
        super().__exit__()

    def expect_training(self) -> None:
        with ThreadPoolExecutor(1) as thread:  # Starting Ray is mostly waiting.
            thread.map(import_module, ["torch", "sklearn.metrics"])
            self.check([], trains=True)
            if self._workers is None and self.device() == "cpu":
                self._workers = WorkerGroup(self.settings, _NO_CORES, is_shared=False)

    def threads_alone(self) -> int:
        return self.settings.cpus_per_worker or min(cpu_count(), 32)

    def train(self, loop: Loop[J, T], job: J, report: Callable[[T], None]) -> int:
        if self.device() != "cpu":
            return super().train(loop, job, report)
        workers = self._workers or WorkerGroup(self.settings, _NO_CORES, is_shared=False)
        self._workers = None
        return workers.train(loop, job, report, f"{self.settings.workers} worker(s) to start")
