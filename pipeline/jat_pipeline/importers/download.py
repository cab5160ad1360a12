"""Fetching a named data set's files. pooch checks them, and a broken download goes on from where it stopped."""

import http.client
import os
import re
import tempfile
import time
import urllib.error
import urllib.request
import zipfile
import zlib
from pathlib import Path

from jat_pipeline.errors import InputError, RunError
from jat_pipeline.runtime.progress import Progress, log

_ATTEMPTS_WITHOUT_PROGRESS = 3


def download(url: str, target: Path, sha256: str | None = None) -> None:
    """`JAT_MIRROR`, if set, is a URL under which the same file names are served."""
    import pooch

    if mirror := os.environ.get("JAT_MIRROR"):
        url = f"{mirror.rstrip('/')}/{url.rpartition('/')[2]}"
    partial = target.with_name(target.name + ".partial")

    def resuming(url: str, output: str, _: object) -> None:
        log(f"downloading {url}")
        _finish(url, partial)
        partial.replace(output)

    pooch.get_logger().setLevel("WARNING")
    try:
        pooch.retrieve(url, sha256, target.name, target.parent, downloader=resuming)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise RunError(
            f"Cannot download {url}: {error}. Run again to resume, or put the data set under JAT_DATA."
        ) from None


def _finish(url: str, partial: Path) -> None:
    partial.touch()
    failures = 0
    most = partial.stat().st_size
    while True:
        try:
            return _continue(url, partial)
        except (urllib.error.URLError, http.client.HTTPException, ConnectionError, TimeoutError) as error:
            status = getattr(error, "code", None)
            if status == 416:  # What we hold is no beginning of this file.
                partial.write_bytes(b"")
            failures = 0 if partial.stat().st_size > most else failures + 1
            most = max(most, partial.stat().st_size)
            if failures >= _ATTEMPTS_WITHOUT_PROGRESS or status in (401, 403, 404):
                raise
            time.sleep(0.5 * failures)


def _continue(url: str, partial: Path) -> None:
    held = partial.stat().st_size
    request = urllib.request.Request(url, headers={"Range": f"bytes={held}-"} if held else {})
    with urllib.request.urlopen(request, timeout=60) as response:
        held = held if response.status == 206 else 0  # A server may ignore the range.
        total = held + (response.length or 0)
        with partial.open("ab" if held else "wb") as file, Progress("download", total, held) as progress:
            while block := response.read(2**18):
                file.write(block)
                progress.advance(len(block))
    if partial.stat().st_size < total:
        raise ConnectionError("the connection closed early")


def unpack(archive: Path, target: Path) -> None:
    """The archive's one top folder becomes `target`, all at once. The archive is removed."""
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        try:
            with zipfile.ZipFile(archive.replace(Path(scratch, archive.name))) as opened:
                for name in opened.namelist():
                    if name.startswith("/") or ".." in re.split(r"[/\\]", name):
                        raise InputError(
                            f"{archive.name} holds the path {name!r}, outside its folder. It was not used."
                        )
                opened.extractall(content := Path(scratch, "content"))
        except (zipfile.BadZipFile, zlib.error) as error:
            raise RunError(f"{archive.name} arrived damaged ({error}). Run again to fetch it afresh.") from None
        tops = [path for path in content.iterdir() if path.name != "__MACOSX"]
        (tops[0] if len(tops) == 1 and tops[0].name != "raw" else content).replace(target)
