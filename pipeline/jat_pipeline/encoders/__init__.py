"""One encoder a kind of column."""

from jat_pipeline.artifacts.graph_records import ColumnTransform
from jat_pipeline.encoders.dates import Age
from jat_pipeline.encoders.encoder import Cells, Encoder
from jat_pipeline.encoders.levels import Category, Tags
from jat_pipeline.encoders.numeric import Boolean, Number, Vector
from jat_pipeline.encoders.text import Text
from jat_pipeline.encoders.text_model import Embedding

ENCODERS: list[type[Encoder]] = [Tags, Vector, Age, Boolean, Number, Embedding, Text, Category]


def encoder_for(cells: Cells) -> type[Encoder] | None:
    """The first of `ENCODERS` that recognises the column. None for a type that cannot be a feature."""
    kinds: list[type[Encoder]] = [Embedding, Text] if cells.text else ENCODERS
    return next((kind for kind in kinds if kind.recognizes(cells)), None)


def restored(transform: ColumnTransform) -> Encoder:
    return {kind.KIND: kind for kind in ENCODERS}[transform.kind].model_validate(transform.to_json())
