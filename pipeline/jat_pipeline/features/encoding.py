"""Fitting and applying the node columns' encoders, one column at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from jat_pipeline.errors import InputError
from jat_pipeline.features.encoders import encoder_for
from jat_pipeline.features.encoders.encoder import Cells, Encoder, Moment
from jat_pipeline.features.profiles import Profiles
from jat_pipeline.sources.joining.ids import is_row_counter
from jat_pipeline.sources.source import Matrix

Moments = dict[str, Moment]  # By view, for inductive training.


@dataclass(frozen=True)
class Training:
    """What an encoder may be fitted on, and checked against."""

    moment: Moment | None
    nodes: np.ndarray  # A sample of the labelled ones.
    labels: np.ndarray | None  # One number for each of those.


@dataclass(frozen=True)
class Encoded:
    part: Matrix
    treatment: str
    profiles: Profiles
    earlier: dict[str, Matrix]  # By view, if it depends on the moment.


class Encoding(Protocol):
    """Where that is done. Results come in the order of the columns."""

    def fit(self, columns: Iterable[tuple[Cells, bool]], training: Training) -> Iterator[Encoder | str]:
        """Takes each column with whether the user insists on it. Gives its encoder, or why it is left out."""

    def apply(self, columns: Iterable[tuple[Cells, Encoder]], moments: Moments) -> Iterator[Encoded]: ...


class EncodingHere:
    def fit(self, columns: Iterable[tuple[Cells, bool]], training: Training) -> Iterator[Encoder | str]:
        for cells, insisted in columns:
            cells = replace(cells, moment=training.moment)
            seen = training.moment.seen if training.moment else np.ones(len(cells.column.values), bool)
            if (kind := encoder_for(cells)) is None:
                reason = f"its type, {cells.column.values.type}, cannot be a feature"
                if insisted:
                    raise InputError(f"Column {cells.column.name!r}: {reason}. Remove it from the settings.")
                yield reason
            else:
                yield (None if insisted else _objection(cells, kind, seen, training)) or kind.fit(cells, seen)

    def apply(self, columns: Iterable[tuple[Cells, Encoder]], moments: Moments) -> Iterator[Encoded]:
        for cells, encoder in columns:
            part, treatment = encoder.transform(cells)
            profiles = encoder.profiles(f"column {encoder.column!r}", cells, part)
            views = moments if encoder.DEPENDS_ON_MOMENT else {}
            earlier = {view: encoder.transform(replace(cells, moment=moment))[0] for view, moment in views.items()}
            yield Encoded(part, treatment, profiles, earlier)


def _objection(cells: Cells, kind: type[Encoder], seen: np.ndarray, training: Training) -> str | None:
    if not cells.categorical and is_row_counter(cells.column.name):
        return "an unnamed column or a row number"
    if not cells.categorical and (reason := kind.objection(cells, seen)):
        return reason
    leaks = training.labels is not None and kind.predicts_perfectly(cells, training.nodes, training.labels)
    return "gives the label away" if leaks else None
