"""Finished pieces of unfinished work. A piece counts once its receipt is written and its files match it."""

from typing import Any

from jat_pipeline.storage.folder import Folder

Receipt = dict[str, Any]  # files, and whatever the stage wants to remember


def save_piece(work: Folder, piece: str, files: dict[str, bytes], **facts: Any) -> Receipt:
    receipt = {"files": {name: work.write(name, data) for name, data in files.items()}, **facts}
    work.write_json(f"{piece}.done", receipt)
    return receipt


def is_intact(folder: Folder, receipt: Receipt) -> bool:
    return all(folder.checksum(name) == checksum for name, checksum in receipt["files"].items())


def finished_pieces(work: Folder) -> dict[str, Receipt]:
    receipts = {name.removesuffix(".done"): work.read_json(name) for name in work.entries() if name.endswith(".done")}
    return {piece: receipt for piece, receipt in receipts.items() if receipt and is_intact(work, receipt)}
