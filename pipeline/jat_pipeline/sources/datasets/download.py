"""Fetching a named data set's files. A broken download goes on from where it stopped."""

import fcntl
import http.client
import os
import shutil
import time
import urllib.error
import urllib.request
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from jat_pipeline.errors import InputError, RunError
from jat_pipeline.runtime.progress import Progress, log

_ATTEMPTS_WITHOUT_PROGRESS = 3


@contextmanager
def exclusively(folder: Path) -> Iterator[None]:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_name(f".{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def download(url: str, target: Path) -> None:
    """`JAT_MIRROR`, if set, is a URL under which the same file names are served."""
    if target.exists():
        return
    if mirror := os.environ.get("JAT_MIRROR"):
        url = f"{mirror.rstrip('/')}/{url.rpartition('/')[2]}"
    partial = target.with_name(target.name + ".partial")
    partial.parent.mkdir(parents=True, exist_ok=True)
    partial.touch()
    log(f"downloading {url}")
    failures, most = 0, partial.stat().st_size
    while True:
        try:
            _continue(url, partial)
            partial.replace(target)
            return
        except (urllib.error.URLError, http.client.HTTPException, ConnectionError, TimeoutError) as error:
            status = getattr(error, "code", None)
            if status == 416:  # What we hold is no beginning of this file.
                partial.write_bytes(b"")
            failures = 0 if partial.stat().st_size > most else failures + 1
            most = max(most, partial.stat().st_size)
            if failures >= _ATTEMPTS_WITHOUT_PROGRESS or status in (401, 403, 404):
                raise RunError(
                    f"Cannot download {url}: {error}. Run again to resume, or put the data set under JAT_DATA."
                ) from None
            time.sleep(0.5 * failures)


def _continue(url: str, partial: Path) -> None:
    held = partial.stat().st_size
    request = urllib.request.Request(url, headers={"Range": f"bytes={held}-"} if held else {})
    with urllib.request.urlopen(request, timeout=60) as response:
        held *= response.status == 206  # A server may ignore the range.
        length = response.headers.get("Content-Length")
        total = held + int(length) if length else None
        with partial.open("ab" if held else "wb") as file, Progress("download", total or 0, held) as progress:
            while block := response.read(2**18):
                file.write(block)
                progress.advance(len(block))
    if total is not None and partial.stat().st_size < total:
        raise ConnectionError("the connection closed early")


def unpack(archive: Path, target: Path) -> None:
    """The archive's one top folder becomes `target`, all at once."""
    partial = target.with_name(target.name + ".unpacking")
    shutil.rmtree(partial, ignore_errors=True)
    try:
        with zipfile.ZipFile(archive) as opened:
            for name in opened.namelist():
                path = PurePosixPath(name.replace("\\", "/"))
                if path.is_absolute() or ".." in path.parts:
                    raise InputError(
                        f"{archive.name} holds the path {name!r}, outside its folder. It was not unpacked."
                    )
            opened.extractall(partial)
        tops = [path for path in partial.iterdir() if path.name != "__MACOSX"]
        (tops[0] if len(tops) == 1 and tops[0].name != "raw" else partial).replace(target)
    except (zipfile.BadZipFile, zlib.error) as error:
        archive.unlink()
        raise RunError(f"{archive.name} arrived damaged ({error}). Run again to fetch it afresh.") from None
    except InputError:
        archive.unlink()
        raise
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    archive.unlink()
