"""Cases: the things that get a score, each with its label, its split and any period."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from jat.tasks.labels import ClassName, Labels, Quantities
from jat.tasks.splits import SPLITS, TRAIN

CASES = "cases.arrow"


@dataclass(frozen=True)
class Cases:
    """Case i is node i of the graph."""

    labels: Labels
    split: np.ndarray  # int8 indices into `SPLITS`, or `NO_SPLIT`.
    periods: np.ndarray | None = None  # int8: the period in which each case first exists, if training is inductive.

    @property
    def seen(self) -> np.ndarray:
        """Marks the cases that training may see."""
        return np.ones(len(self.split), bool) if self.periods is None else self.periods == TRAIN

    @property
    def train(self) -> np.ndarray:
        return self.labelled("train")

    @property
    def valid(self) -> np.ndarray:
        return self.labelled("valid")

    def labelled(self, split: str) -> np.ndarray:
        """Returns the labelled cases of a split, or of "all"."""
        inside = True if split == "all" else self.split == SPLITS.index(split)
        return np.flatnonzero(self.labels.present & inside)

    def table(self) -> pa.Table:
        """Returns the content of `cases.arrow`, which shares its memory with these arrays."""
        label = pa.array(self.labels.values.reshape(-1))
        if self.labels.multilabel:
            label = pa.FixedSizeListArray.from_arrays(label, self.labels.values.shape[1])
        columns = {"label": label, "split": self.split}
        if self.periods is not None:
            columns["period"] = self.periods
        return pa.table(columns)

    @classmethod
    def from_table(cls, table: pa.Table, classes: list[ClassName]) -> "Cases":
        """The arrays are views of the table's memory."""
        label, split, *period = (column.chunk(0) for column in table.columns)
        if pa.types.is_fixed_size_list(label.type):
            values = label.values.to_numpy().reshape(len(label), -1)
        else:
            values = label.to_numpy()
        labels = Quantities([], values) if values.dtype.kind == "f" else Labels(classes, values)
        return cls(labels, split.to_numpy(), period[0].to_numpy() if period else None)
