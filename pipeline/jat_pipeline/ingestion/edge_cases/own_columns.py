"""The columns of the edges that are cases: those that become their features, and those that are their ids."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat.graph.indicators import indicators
from jat_pipeline.artifacts.graph_records import ColumnTransform
from jat_pipeline.encoders import restored
from jat_pipeline.encoders.encoder import Moment
from jat_pipeline.encoders.profiles import Profiles
from jat_pipeline.ingestion.edge_cases.cases import EdgeCases
from jat_pipeline.ingestion.features import Features, fit_transforms, model_column
from jat_pipeline.ingestion.ids import as_stored
from jat_pipeline.ingestion.screening import Screened, screen
from jat_pipeline.ingestion.typed_columns import typed
from jat_pipeline.runtime.spelling import fold
from jat_pipeline.tables.cells import as_text, is_text
from jat_pipeline.tables.inference import declared_type, type_of
from jat_pipeline.tables.names import is_named_like_key
from jat_pipeline.tables.table import Column

# A carried id must not take the name of another column of the predictions.
_TAKEN_NAMES = {"row", "source", "target", "time", "kind", "prediction", "confidence", "label", "split", "score"}
_TAKEN_NAMES |= {"rank", "reasons", "expected", "low", "high", "probabilities", "embedding"}


class OwnColumns:
    """The labelled edges' other columns, with a cell for each case. They are screened and encoded as nodes' are."""

    def __init__(self, cases: EdgeCases) -> None:
        self._cases = cases
        self._columns = [each.take(cases.rows) for each in cases.file.columns if each.name != cases.table.time_column]
        self._screened = Screened()
        self.treatments = dict(cases.file.roles)
        self.treatments |= {column.name: "left out: not used in training" for column in self._columns}
        self.transforms: list[ColumnTransform] = []
        self.profiles = Profiles()
        self.copies: list[str] = []
        if cases.model:
            self.transforms = cases.model.description.transforms.of_edges or []
            table = cases.table
            table.carried = list(filter(None, map(table.rows.table.lookup, table.context.stored.carried)))

    def fit(self, train: np.ndarray, moment: Moment | None) -> None:
        """Only the labels of the `train` cases are looked at. What is left out here stays out of the histories too."""
        cases = self._cases
        rows = replace(cases.file, ids=pa.array(cases.file_rows), columns=self._columns)
        self._screened = found = screen(rows, cases.labels, train, moment)
        self.transforms = fit_transforms(rows, found, moment).columns
        self.copies = found.copies
        self.treatments |= {name: f"left out: {reason}" for name, reason in found.left_out.items()}
        cases.table.context.left_out.update(found.left_out | cases.file.roles)
        unused = [column for column in self._columns if column.name in found.left_out.keys() - found.copies]
        cases.table.carried = [column.name for column in unused if _holds_ids(column)]
        # A later file need not have the other columns, so the schema does not list them.
        for name in cases.table.context.types.keys() - {*found.encoders, cases.table.time_column}:
            del cases.table.context.types[name]

    def add_to(self, features: Features, case_of_row: np.ndarray, profiled: np.ndarray, has_dates: bool) -> None:
        """Rows that are no case get zeros. Drift is measured on the `profiled` cases."""
        cases = self._cases
        rows = np.flatnonzero(case_of_row >= 0)
        spread = indicators(rows, case_of_row[rows], (len(case_of_row), len(cases.rows)))
        by_name = {fold(column.name): column for column in self._columns} | {c.name: c for c in self._columns}
        for transform in self.transforms:
            column = model_column(transform.column, by_name, str(cases.table.rows.table.path), "")
            encoder = restored(transform)
            cells = self._screened.cells.pop(column.name, None) or typed(column, type_of(column))
            part, self.treatments[column.name] = encoder.transform(
                replace(cells, moments=cases.moments if has_dates else None)
            )
            some = replace(cells, values=cells.values.take(profiled))
            self.profiles |= encoder.profiles(f"edge column {encoder.column!r}", some, part[profiled])
            features.add(spread @ part, encoder.IS_WIDE, changes=True)
        self.treatments |= dict.fromkeys(cases.table.carried, "an id, which the predictions repeat")
        features.transforms = features.transforms.model_copy(update={"of_edges": self.transforms})

    def carried_ids(self) -> pa.Table:
        """Returns the edges' own ids, with a row for each row of the file and none for those of a history."""
        file = self._cases.file
        first = -file.ids[0].as_py()
        found = {}
        for column in (column for column in file.columns if column.name in self._cases.table.carried):
            cells = column.values[first:]
            name = f"edge_{column.name}" if fold(column.name) in _TAKEN_NAMES else column.name
            found[name] = cells if column.table.typed else as_stored(as_text(cells), keep_text=False)
        return pa.table(found)


def _holds_ids(column: Column) -> bool:
    """Whether a column that is no feature names its edges: by the settings, by its name, or by never repeating."""
    declared = declared_type(column)
    if declared == "id" or is_named_like_key(column.name):
        return True
    kind = column.table.context.types.get(column.name)
    may_be_ids = is_text(column.values) or pa.types.is_integer(column.values.type)
    is_read_as_ids = kind is not None and kind.type in ("category", "number") and declared is None
    return may_be_ids and is_read_as_ids and len(pc.unique(column.values)) == len(column.values)
