"""An earlier release's code, as a benchmark's peer."""

import io
import subprocess
import tarfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
RELEASE = "ea50c04"


def unpack(revision: str, folder: Path) -> bool:
    """Put the revision's two packages into the folder. Return whether git has that revision."""
    try:
        archive = subprocess.check_output(["git", "archive", revision, "jat", "pipeline"], cwd=ROOT)
    except (OSError, subprocess.CalledProcessError):
        return False
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return True
