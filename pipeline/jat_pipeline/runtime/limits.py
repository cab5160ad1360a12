"""Sizes past which input is refused before anything is allocated for it."""

from jat_pipeline.errors import InputError

LIMITS = {"nodes": 2_000_000_000, "edges": 100_000_000_000, "feature columns": 5_000_000, "classes": 20_000}


def check_limit(what: str, count: int, where: object, fix: str = "Check that this is the right file.") -> None:
    if not 0 <= count <= LIMITS[what]:
        raise InputError(f"{where} has {count:,} {what}; the limit is {LIMITS[what]:,}. {fix}")


def check_memory(nbytes: int, what: str) -> None:
    import psutil

    if nbytes > (total := psutil.virtual_memory().total):
        raise InputError(
            f"{what} would take {nbytes / 2**30:,.0f} GB, and this machine has {total / 2**30:,.0f} GB. "
            "Check that the file is sound, or ingest it on a larger machine."
        )
