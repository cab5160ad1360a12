"""Encoders turn a typed column into a matrix. There is one for each kind of column, and none knows of files."""

from jat_pipeline.artifacts.graph_records import ColumnTransform
from jat_pipeline.encoders.dates import Age
from jat_pipeline.encoders.encoder import Cells, Encoder
from jat_pipeline.encoders.levels import Category, Tags
from jat_pipeline.encoders.numeric import Boolean, Number, Vector
from jat_pipeline.encoders.text import Text
from jat_pipeline.encoders.text_model import Embedding

ENCODERS: list[type[Encoder]] = [Tags, Vector, Age, Boolean, Number, Embedding, Text, Category]


def encoder_for(cells: Cells) -> type[Encoder]:
    """The first of `ENCODERS` that suits the column's type."""
    return next(encoder for encoder in ENCODERS if encoder.suits(cells))


def restored(transform: ColumnTransform) -> Encoder:
    return {encoder.KIND: encoder for encoder in ENCODERS}[transform.kind].model_validate(transform.to_json())
