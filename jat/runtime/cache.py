"""Where this machine keeps what can be made again."""

import os
from pathlib import Path


def cache_root() -> Path:
    """`JAT_CACHE`, or `jat` in the user's cache folder."""
    if chosen := os.environ.get("JAT_CACHE"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jat"
