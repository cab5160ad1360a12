"""Which code is running."""

import hashlib
from functools import cache
from pathlib import Path

import jat

PACKAGES = (Path(jat.__file__).parent, Path(__file__).parents[1])


@cache
def code_hash() -> str:
    """Covers both packages' source, wherever they are installed."""
    digest = hashlib.sha256()
    for package in PACKAGES:
        for file in sorted([*package.rglob("*.py"), *package.rglob("*.sql")]):
            digest.update(file.relative_to(package.parent).as_posix().encode() + file.read_bytes())
    return digest.hexdigest()[:12]
