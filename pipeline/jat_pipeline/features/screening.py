"""Deciding which columns become features."""

from collections.abc import Iterator

import numpy as np

from jat_pipeline.errors import InputError, listed, nearest
from jat_pipeline.features.encoders import encoder_for
from jat_pipeline.features.encoders.encoder import Cells, Encoder
from jat_pipeline.settings.schema import Data
from jat_pipeline.sources.joining.ids import is_row_counter
from jat_pipeline.sources.source import Source
from jat_pipeline.tables.cells import fold

_MOST_NODES_TO_SCREEN = 200_000


def named_columns(source: Source, data: Data, setting: str) -> set[str]:
    found = set()
    for wanted in getattr(data, setting) or ():
        names = {c.name for c in source.columns if c.table.lookup(wanted) == c.name}
        role = next((role for name, role in source.roles.items() if fold(name) == fold(wanted)), None)
        if not names and role and setting == "feature_columns":
            raise InputError(
                f"data.{setting} lists {wanted!r}, which is the {role} and cannot be a feature. Remove it."
            )
        if not names and not role:
            known = [column.name for column in source.columns]
            raise InputError(
                f"There is no column {wanted!r} (data.{setting}).{nearest(wanted, known)} "
                f"The columns are: {listed(known, 20) or 'none, without data.nodes'}."
            )
        found |= names
    return found


def screen(source: Source, data: Data, seen: np.ndarray, train: np.ndarray) -> Iterator[tuple[str, Encoder | str]]:
    """For each column, its encoder fitted on the nodes marked `seen`, or why it is left out.

    Only the labels of the `train` nodes are looked at.
    """
    chosen, ignored, categorical = (
        named_columns(source, data, f"{name}_columns") for name in ("feature", "ignore", "categorical")
    )
    train = train[:: max(1, len(train) // _MOST_NODES_TO_SCREEN)]

    def objection(cells: Cells, kind: type[Encoder]) -> str | None:
        if not cells.categorical and is_row_counter(cells.column.name):
            return "an unnamed column or a row number"
        if not cells.categorical and (reason := kind.objection(cells, seen)):
            return reason
        leaks = source.labels and kind.predicts_perfectly(cells, train, source.labels.values[train])
        return "gives the label away" if leaks else None

    for column in source.columns:
        name, cells = column.name, Cells(column, data.decimal, column.name in categorical)
        if name in ignored or (data.feature_columns is not None and name not in chosen):
            yield name, "by the settings"
        elif (kind := encoder_for(cells)) is None:
            reason = f"its type, {column.values.type}, cannot be a feature"
            if name in chosen:
                raise InputError(f"Column {name!r}: {reason}. Remove it from data.feature_columns.")
            yield name, reason
        else:
            yield name, (None if name in chosen else objection(cells, kind)) or kind.fit(cells, seen)
