"""Columns of names: one feature for each of the commonest."""

from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat.graph.indicators import indicators
from jat.tasks.leaks import gives_labels_away
from jat_pipeline.features.encoders.encoder import ENOUGH_ROWS, Cells, Encoder, common_objection
from jat_pipeline.runtime.arrow import TEXT, places_in
from jat_pipeline.sources.source import Matrix
from jat_pipeline.tables.cells import all_match, as_text, is_text, matches, plain


class Category(Encoder):
    KIND = "category"
    MOST_LEVELS: ClassVar[int] = 1000

    levels: list[str]

    @classmethod
    def recognizes(cls, cells: Cells) -> bool:
        return cells.holds_scalars

    @classmethod
    def names(cls, cells: Cells) -> tuple[pa.Array, np.ndarray]:
        """Every name, and the row that it stands in."""
        return cells.column.values, np.arange(len(cells.column.values))

    @classmethod
    def text(cls, cells: Cells) -> tuple[pa.Array, np.ndarray]:
        count = len(cells.column.values)
        names, rows = (pa.nulls(count), np.arange(count)) if cells.is_empty else cls.names(cells)
        return pc.replace_substring(as_text(names), "\u00a0", " "), rows

    @classmethod
    def objection(cls, cells: Cells, seen: np.ndarray) -> str | None:
        filled = as_text(cells.column.values).filter(seen).drop_null()
        if reason := common_objection(cells.column.name, filled, seen.sum()):
            return reason
        most = 0.5 * len(filled) if len(filled) >= ENOUGH_ROWS else max(len(filled) - 1, 4)
        if len(pc.unique(filled)) <= most:
            return None
        return "looks like free text" if matches(filled, r"\s").mean() > 0.5 else "looks like an id"

    @classmethod
    def predicts_perfectly(cls, cells: Cells, nodes: np.ndarray, labels: np.ndarray) -> bool:
        return gives_labels_away(_codes(as_text(cells.column.values))[nodes], labels)

    @classmethod
    def fit(cls, cells: Cells, seen: np.ndarray) -> Self:
        text, rows = cls.text(cells)
        counts = pa.Table.from_struct_array(pc.value_counts(text.filter(seen[rows]).drop_null()))
        common = counts.sort_by([("counts", "descending"), ("values", "ascending")])[: cls.MOST_LEVELS]
        return cls(column=cells.column.name, kind=cls.KIND, levels=sorted(common["values"].to_pylist()))

    def transform(self, cells: Cells) -> tuple[Matrix, str]:
        text, rows = self.text(cells)
        places = places_in(text, pa.array(self.levels, TEXT))
        known = places >= 0
        words = [f"{self.kind}, {len(self.levels):,} values"]
        if text.null_count:
            words.append(f"{text.null_count:,} empty")
        if others := len(text) - text.null_count - known.sum():
            words.append(f"{others:,} unseen or rare, left at zero")
        return indicators(rows[known], places[known], (len(cells.column.values), len(self.levels))), "; ".join(words)


class Tags(Category):
    """Lists of names."""

    KIND, MOST_LEVELS, MARKS_PRESENCE = "tags", 20_000, True

    @classmethod
    def recognizes(cls, cells: Cells) -> bool:
        if cells.lists is None or not cells.holds_flat_lists:
            return False
        items = plain(cells.lists.flatten())[:100_000]
        if cells.categorical or (is_text(items) and not all_match(items, r"(?i)^[-+\d.e]+$|^-?(nan|inf)$")):
            return True
        same_length = len(pc.unique(pc.list_value_length(cells.lists).drop_null())) == 1
        return not same_length and all_match(as_text(items), r"^-?\d+$")

    @classmethod
    def names(cls, cells: Cells) -> tuple[pa.Array, np.ndarray]:
        return cells.items()

    @classmethod
    def objection(cls, cells: Cells, seen: np.ndarray) -> str | None:
        return None

    @classmethod
    def predicts_perfectly(cls, cells: Cells, nodes: np.ndarray, labels: np.ndarray) -> bool:
        text, rows = cls.text(cells)
        # A random number for each tag, so that only equal sets have equal sums.
        numbers = np.random.default_rng(0).integers(2**40, size=len(text) + 1)[_codes(text)]
        return gives_labels_away(np.bincount(rows, numbers, len(cells.column.values))[nodes], labels)


def _codes(text: pa.Array) -> np.ndarray:
    return pc.dictionary_encode(text, null_encoding="encode").indices.to_numpy()
