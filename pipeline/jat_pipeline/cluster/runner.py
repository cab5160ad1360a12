"""What a stage asks of the place where it runs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Protocol, Self, TypeVar

from jat_pipeline.cluster import per_process
from jat_pipeline.settings.schema import Cluster
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.node_cache import NodeCache

if TYPE_CHECKING:
    import torch

    from jat.training.ranks import Ranks


class Job(Protocol):
    @property
    def work(self) -> Folder:
        """The folder that the job writes to."""


J = TypeVar("J", bound=Job)
T = TypeVar("T")
Loop = Callable[[J, "torch.device", "Ranks", Callable[[T], None]], object]


class Runner(ABC):
    def __init__(self, settings: Cluster) -> None:
        self.settings = settings
        self.cache = NodeCache(settings.cache_dir, settings.cache_gb)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cache.trim()  # The report, and checks of stages that are done, also fetch files.

    @abstractmethod
    def check(self, folders: Sequence[Folder], trains: bool = False) -> None:
        """Refuse, before any work, what cannot be done here."""

    @abstractmethod
    def device(self) -> str:
        """Returns cpu or cuda."""

    @abstractmethod
    def threads(self) -> int:
        """Returns the threads of each training rank or predict task."""

    def threads_alone(self) -> int:
        """Returns the threads of a task that is all that its stage runs."""
        return self.threads()

    @abstractmethod
    def map(self, task: Callable[[J], T], jobs: Sequence[J], device: str | None = None) -> Iterator[tuple[J, T]]:
        """Yields each job with its result as it finishes.

        A task has one core, unless it uses torch on a `device`. It then has `threads` cores, and with cuda a GPU.
        """

    def call(self, task: Callable[[J], T], job: J, device: str = "cpu") -> T:
        """Runs one task that uses torch."""
        ((_, result),) = self.map(task, [job], device)
        return result

    @abstractmethod
    def train(self, loop: Loop[J, T], job: J, report: Callable[[T], None]) -> int:
        """Run `loop` on every rank. Rank 0's latest news reaches `report`. Returns its peak memory, if it is remote."""

    def expect_training(self) -> None:  # noqa: B027
        """A hint that `train` will be called, after other work."""

    def release(self) -> None:
        """Free what `map` keeps from one call to the next."""
        per_process.forget()

    def everywhere(self, task: Callable[[], object]) -> None:
        """Run a small task once on each machine."""
        task()
