"""Finished pieces of unfinished work. A piece counts once its receipt is written and its files match it."""

from collections.abc import Callable
from typing import TypeVar

from pydantic import Field

from jat_pipeline.runtime.memory import PeakMemory
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.records import Checksum, Record


class Receipt(Record):
    files: dict[str, Checksum] = Field(default_factory=dict)
    memory: int = 0  # The peak of the process that made it.


R = TypeVar("R", bound=Receipt)


def save_piece(work: Folder, piece: str, files: dict[str, bytes], receipt: R) -> R:
    receipt = receipt.model_copy(update={"files": {name: work.write(name, data) for name, data in files.items()}})
    work.write_json(f"{piece}.done", receipt)
    return receipt


def make_piece(work: Folder, piece: str, make: Callable[[], tuple[dict[str, bytes], R]]) -> R:
    """Save the files and receipt that `make` gives, with the memory that it took."""
    memory = PeakMemory()
    try:
        files, receipt = make()
    finally:
        peak = memory.stop()
    return save_piece(work, piece, files, receipt.model_copy(update={"memory": peak}))


def finished_pieces(work: Folder, kind: type[R]) -> dict[str, R]:
    names = (name for name in work.entries() if name.endswith(".done"))
    receipts = {name.removesuffix(".done"): work.read_json(name, kind) for name in names}
    return {piece: receipt for piece, receipt in receipts.items() if receipt and not work.damaged(receipt.files)}
