"""Where the page goes, and telling ours from a file of the user's that happens to have its name."""

from jat_pipeline.artifacts.predictions import CSV, PredictionsManifest
from jat_pipeline.errors import InputError
from jat_pipeline.storage.folder import Folder

NAME = "report.html"
_MARK = b'<meta name="generator" content="jat-gnn">'


def report_name(root: Folder) -> str:
    """Among Parquet files it starts with `_`, or the folder would no longer read as one table."""
    scored = PredictionsManifest.find_of_any_task(root)
    return f"_{NAME}" if scored and CSV not in scored.files else NAME


def is_our_report(root: Folder, name: str) -> bool:
    return root.has(name) and _MARK in root.read(name)[:1000]


def check_report_is_ours(root: Folder, name: str = NAME) -> None:
    if root.has(name) and not is_our_report(root, name):
        raise InputError(f"{root}/{name} was not written by jat. Move it away, or choose another --out.")


def remove_outdated_report(root: Folder) -> None:
    for name in (NAME, f"_{NAME}"):
        if is_our_report(root, name):
            root.remove(name)
