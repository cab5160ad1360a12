"""Fitting and applying the node columns' encoders, one column at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from jat.tasks.leaks import LeakCheck
from jat_pipeline.encoders import encoder_for
from jat_pipeline.encoders.encoder import Cells, Encoder, Moment
from jat_pipeline.encoders.profiles import Profiles
from jat_pipeline.errors import InputError
from jat_pipeline.runtime.matrices import Matrix
from jat_pipeline.sources.joining.ids import is_row_counter

COPIES_LABELS = "gives the label away"
Moments = dict[str, Moment]  # By view, for inductive training.


@dataclass(frozen=True)
class Training:
    """What an encoder may be fitted on, and checked against."""

    moment: Moment | None
    check: LeakCheck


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
            elif not insisted and (objection := _objection(cells, kind, seen)):
                yield objection
            else:
                encoder = kind.fit(cells, seen)
                is_checked = not insisted and len(training.check.nodes) > 0
                yield COPIES_LABELS if is_checked and encoder.copies_labels(cells, training.check) else encoder

    def apply(self, columns: Iterable[tuple[Cells, Encoder]], moments: Moments) -> Iterator[Encoded]:
        for cells, encoder in columns:
            part, treatment = encoder.transform(cells)
            profiles = encoder.profiles(f"column {encoder.column!r}", cells, part)
            views = moments if encoder.DEPENDS_ON_MOMENT else {}
            earlier = {view: encoder.transform(replace(cells, moment=moment))[0] for view, moment in views.items()}
            yield Encoded(part, treatment, profiles, earlier)


def _objection(cells: Cells, kind: type[Encoder], seen: np.ndarray) -> str | None:
    if cells.categorical:
        return None
    return "an unnamed column or a row number" if is_row_counter(cells.column.name) else kind.objection(cells, seen)
