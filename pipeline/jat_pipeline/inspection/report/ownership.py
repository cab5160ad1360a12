"""Telling our page from a file of the user's that happens to have its name."""

from jat_pipeline.errors import InputError
from jat_pipeline.storage.folder import Folder

NAME = "report.html"
_MARK = b'<meta name="generator" content="jat-gnn">'


def check_report_is_ours(root: Folder) -> None:
    if root.has(NAME) and _MARK not in root.read(NAME)[:1000]:
        raise InputError(f"{root}/{NAME} was not written by jat. Move it away, or choose another --out.")
