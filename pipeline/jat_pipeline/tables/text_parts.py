"""Spark's and Hadoop's folders of text parts, as one file."""

import re
from pathlib import Path

from jat_pipeline.errors import InputError
from jat_pipeline.storage.records import fingerprint
from jat_pipeline.tables.parquet import is_parquet, parts_of
from jat_pipeline.tables.text_file import open_unpacked

_PART = re.compile(r"part-(?:[mr]-)?\d+(?:-(?P<job>[\da-f-]{36})[-.]c\d+)?(?:\.(?:csv|tsv|txt))?(?:\.(?:gz|bz2|zst))?")
_FIRST_BYTES = 2**20


def as_one_table(path: Path, scratch: Path) -> Path:
    """Such a folder's parts end to end, under `scratch`; the text reader skips their repeated header.

    Any other path is returned as it is.
    """
    parts = parts_of(path) if path.is_dir() else []
    texts = {part for part in parts if _is_text(part)}
    if not texts:
        return path
    names = [_PART.fullmatch(part.name) for part in parts]
    if not any(names):
        first = min(texts).name
        raise InputError(f"{path} is a folder of text files, such as {first}. Give the one file that you mean.")
    for part, name in zip(parts, names, strict=True):
        if name is None or part not in texts or part.parent != path:
            raise InputError(
                f"{path} is a folder of text parts that cannot be joined, because of {part.relative_to(path)}. "
                "Write it as Parquet; or without partitionBy, plain or gzipped, and with no other file beside them."
            )
    joined = scratch / fingerprint(str(path)) / f"{path.absolute().name} (its parts end to end)"
    joined.parent.mkdir(exist_ok=True)
    first_lines = set()
    with joined.open("wb") as out:
        for part in parts:
            with open_unpacked(part, "detect") as stream:
                if start := stream.read(_FIRST_BYTES):
                    first_lines.add(start.splitlines()[0])
                    while block := stream.read(_FIRST_BYTES):
                        out.write(start)
                        start = block
                    out.write(start if start.endswith(b"\n") else start + b"\n")
    if len(first_lines) > 1 and len({name["job"] for name in names if name}) > 1:
        raise InputError(
            f"{path} was written by several jobs, and its parts do not start with the same header, so their columns "
            "may differ. Write it again in one job, or as Parquet."
        )
    return joined


def _is_text(file: Path) -> bool:
    is_named_so = bool({".csv", ".tsv", ".txt"} & {*file.suffixes} or _PART.fullmatch(file.name))
    return is_named_so and not is_parquet(file)
