"""Deciding which columns become features."""

from collections.abc import Iterable, Iterator

import numpy as np

from jat.tasks.leaks import one_number_each
from jat_pipeline.errors import InputError, listed, nearest
from jat_pipeline.features.encoders import encoder_for
from jat_pipeline.features.encoders.encoder import Cells, Encoder, Moment
from jat_pipeline.settings.schema import Data
from jat_pipeline.sources.joining.ids import is_row_counter
from jat_pipeline.sources.source import Source
from jat_pipeline.tables.cells import fold

_MOST_NODES_TO_SCREEN = 200_000


def check_named_columns(source: Source, data: Data) -> None:
    parts = source.by_kind or {"": source}
    of_edges = {fold(name) for t in source.edge_tables or () for name in (*t.unread, *(c.name for c in t.columns))}
    for setting in ("feature_columns", "ignore_columns", "categorical_columns", "text_columns"):
        for wanted in getattr(data, setting) or ():
            if any(_named(part, kind, [wanted]) for kind, part in parts.items()):
                continue
            if setting in ("ignore_columns", "categorical_columns") and fold(wanted) in of_edges:
                continue
            roles = [role for part in parts.values() for name, role in part.roles.items() if fold(name) == fold(wanted)]
            if roles and setting in ("feature_columns", "text_columns"):
                raise InputError(
                    f"data.{setting} lists {wanted!r}, which is the {roles[0]} and cannot be a feature. Remove it."
                )
            if not roles and (setting, wanted.lower()) != ("text_columns", "none"):
                known = [column.name for part in parts.values() for column in part.columns]
                raise InputError(
                    f"There is no column {wanted!r} (data.{setting}).{nearest(wanted, known)} "
                    f"The columns are: {listed(known, 20) or 'none, without data.nodes'}."
                )


def _named(source: Source, kind: str, wanted: Iterable[str] | None) -> set[str]:
    """A kind's column may also be given as `kind.column`."""
    names = [name.removeprefix(f"{kind}.") if kind else name for name in wanted or ()]
    return {column.name for column in source.columns for name in names if column.table.lookup(name) == column.name}


def screen(
    source: Source, data: Data, moment: Moment | None, train: np.ndarray, node_kind: str
) -> Iterator[tuple[str, Encoder | str]]:
    """For each column, its encoder fitted on the nodes of that `moment`, or why it is left out.

    Only the labels of the `train` nodes are looked at.
    """
    chosen, ignored, categorical, texts = (
        _named(source, node_kind, getattr(data, f"{name}_columns"))
        for name in ("feature", "ignore", "categorical", "text")
    )
    chosen, seen = chosen | texts, moment.seen if moment else np.ones(len(source.ids), bool)
    train = train[:: max(1, len(train) // _MOST_NODES_TO_SCREEN)]
    labels = one_number_each(source.labels.values[train]) if source.labels and source.columns else None

    def objection(cells: Cells, kind: type[Encoder]) -> str | None:
        if not cells.categorical and is_row_counter(cells.column.name):
            return "an unnamed column or a row number"
        if not cells.categorical and (reason := kind.objection(cells, seen)):
            return reason
        leaks = labels is not None and kind.predicts_perfectly(cells, train, labels)
        return "gives the label away" if leaks else None

    for column in source.columns:
        name, is_text = column.name, None if data.text_columns is None else column.name in texts
        cells = Cells(column, data.decimal, name in categorical, is_text, data.text_model, moment)
        if name in ignored or (data.feature_columns is not None and name not in chosen):
            yield name, "by the settings"
        elif (kind := encoder_for(cells)) is None:
            reason = f"its type, {column.values.type}, cannot be a feature"
            if name in chosen:
                raise InputError(f"Column {name!r}: {reason}. Remove it from the settings.")
            yield name, reason
        else:
            yield name, (None if name in chosen else objection(cells, kind)) or kind.fit(cells, seen)
