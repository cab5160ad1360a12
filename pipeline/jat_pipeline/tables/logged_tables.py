"""Delta Lake, Iceberg and Hudi tables. They keep replaced files, so reading all their Parquet would bring rows back."""

from collections.abc import Iterator
from pathlib import Path

from pyarrow import fs

from jat_pipeline.errors import InputError
from jat_pipeline.storage.folder import Folder

_KINDS = {"_delta_log": ("a Delta", "delta"), ".hoodie": ("a Hudi", "hudi"), "metadata": ("an Iceberg", "iceberg")}


def refuse_logged_table(location: Folder, path: Path) -> None:
    """Refuse Parquet that is such a table, lies in one or holds one. `path` is its local copy."""
    inside = (Folder.at(log.parent) for log in path.rglob("*") if log.name in _KINDS)
    for folder in (*_and_above(Folder.at(path.resolve()) if location.is_local else location), *inside):
        for log, (kind, spark_format) in _KINDS.items():
            if not _is_log(folder / log):
                continue
            export = f"spark.read.format({spark_format!r}).load({str(folder)!r}).write.parquet('exported')"
            if spark_format == "delta":
                rows = f"deltalake.DeltaTable({str(folder)!r}).to_pyarrow_table()"
                export += f", or without Spark: pyarrow.parquet.write_table({rows}, 'exported.parquet')"
            raise InputError(
                f"{folder} is {kind} table, and only its log says which of its files still count. "
                f"Export it as plain Parquet, to a place outside it: {export}"
            )


def _and_above(folder: Folder) -> Iterator[Folder]:
    """Yield a folder and its parents. On S3 only a table's own count, as the user may have no right to the others."""
    yield folder
    parent, name = folder.location.rsplit("/", 1)
    is_part = "=" in name or name == "data" or name.startswith("part-")
    if parent.strip("/") not in ("", "s3:") and (folder.is_local or is_part):
        yield from _and_above(Folder(parent))


def _is_log(folder: Folder) -> bool:
    if folder.info().type != fs.FileType.Directory:
        return False
    return not folder.location.endswith("/metadata") or any(n.endswith(".metadata.json") for n in folder.entries())
