"""One encoder a kind of column."""

from jat_pipeline.artifacts.graph import ColumnTransform
from jat_pipeline.features.encoders.encoder import Cells, Encoder
from jat_pipeline.features.encoders.levels import Category, Tags
from jat_pipeline.features.encoders.numeric import Boolean, Date, Number, Vector

ENCODERS: list[type[Encoder]] = [Tags, Vector, Date, Boolean, Number, Category]


def encoder_for(cells: Cells) -> type[Encoder] | None:
    """The first of `ENCODERS` that recognises the column. None for a type that cannot be a feature."""
    return next((kind for kind in ENCODERS if kind.recognizes(cells)), None)


def restored(transform: ColumnTransform) -> Encoder:
    return {kind.KIND: kind for kind in ENCODERS}[transform.kind].model_validate(transform.to_json())
