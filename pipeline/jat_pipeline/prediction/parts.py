"""The Parquet parts of unfinished predictions, and the CSV file that can be made of them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from jat_pipeline.artifacts.predictions import CSV
from jat_pipeline.storage.folder import Folder, checksum_file
from jat_pipeline.storage.records import Checksum
from jat_pipeline.tables import spreadsheet


@dataclass(frozen=True)
class Parts:
    """Every case's predictions, in the graph's order."""

    work: Folder
    names: list[str]

    def tables(self, columns: list[str] | None = None) -> Iterator[pa.Table]:
        return (pq.read_table(pa.BufferReader(self.work.read(name)), columns=columns) for name in self.names)

    def numbers(self, column: str) -> np.ndarray:
        """A list counts as its largest item. A node whose kind is not predicted gets NaN."""
        return np.concatenate([_largest(table[column].combine_chunks()) for table in self.tables([column])])

    def take(self, nodes: np.ndarray) -> pa.Table:
        ascending = np.sort(nodes)
        found = []
        start = 0
        for table in self.tables():
            low, high = np.searchsorted(ascending, [start, start + len(table)])
            found.append(table.take(ascending[low:high] - start))
            start += len(table)
        return pa.concat_tables(found).take(np.searchsorted(ascending, nodes))


def _largest(cells: pa.Array) -> np.ndarray:
    if not pa.types.is_list(cells.type):
        return cells.to_numpy(zero_copy_only=False)
    largest = np.where(cells.is_valid().to_numpy(zero_copy_only=False), 0.0, np.nan)
    np.maximum.at(largest, pc.list_parent_indices(cells).to_numpy(), cells.flatten().to_numpy())
    return largest


def save_csv(
    work: Folder, tables: Iterable[pa.Table], rows: int, titles: dict[str, list[str]], notes: list[str]
) -> Checksum:
    """The `tables` have so many `rows` in all. `titles` name the columns that a column of lists becomes."""
    with work.staging() as directory:
        with (directory / CSV).open("wb") as stream:
            if guarded := spreadsheet.write_csv(tables, stream, titles):
                notes.append(f"{guarded:,} cells start with an apostrophe, so that a spreadsheet keeps them as text.")
        if rows > spreadsheet.MOST_ROWS:
            notes.append(f"A spreadsheet shows only the first {spreadsheet.MOST_ROWS:,} rows of {CSV}.")
        return checksum_file(directory / CSV)
