"""Deciding which columns become features."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from jat.tasks.leaks import LeakCheck
from jat_pipeline.encoders.encoder import Cells, Encoder, Moment
from jat_pipeline.encoders.numeric import Boolean
from jat_pipeline.errors import InputError, listed, nearest
from jat_pipeline.features.encoding import COPIES_LABELS, Encoding, Training
from jat_pipeline.settings.schema import Data
from jat_pipeline.sources.source import Source
from jat_pipeline.tables.cells import as_booleans, fold
from jat_pipeline.tables.table import Column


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
    source: Source, data: Data, encoding: Encoding, moment: Moment | None, train: np.ndarray, node_kind: str
) -> dict[str, Encoder | str]:
    """For each column, its encoder fitted on the nodes of that `moment`, or why it is left out.

    Only the labels of the `train` nodes are looked at.
    """
    chosen, ignored, categorical, texts = (
        _named(source, node_kind, getattr(data, f"{name}_columns"))
        for name in ("feature", "ignore", "categorical", "text")
    )
    chosen |= texts
    check = LeakCheck.on(source.labels, train) if source.labels and source.columns else LeakCheck(train[:0], train[:0])
    wanted = [c for c in source.columns if c.name not in ignored and (data.feature_columns is None or c.name in chosen)]

    def cells(column: Column) -> Cells:
        is_text = None if data.text_columns is None else column.name in texts
        return Cells(column, data.decimal, column.name in categorical, is_text, data.text_model)

    fitted = encoding.fit(((cells(column), column.name in chosen) for column in wanted), Training(moment, check))
    found: dict[str, Encoder | str] = {column.name: "by the settings" for column in source.columns}
    found |= {column.name: each for column, each in zip(wanted, fitted, strict=True)}
    flags = [c for c in wanted if isinstance(found[c.name], Boolean) and c.name not in chosen]
    return found | dict.fromkeys(_one_hot_copies(flags, check), COPIES_LABELS)


def _one_hot_copies(flags: list[Column], check: LeakCheck) -> list[str]:
    """The names of yes/no columns that give the labels away together, though none does alone."""
    if len(flags) < 2:
        return []
    columns = [sparse.csc_array(as_booleans(flag.values.take(check.nodes))[0][:, None] == 1) for flag in flags]
    return [flags[index].name for index in check.copying_marks(sparse.hstack(columns, format="csr"))]
