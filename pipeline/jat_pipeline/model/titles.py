"""What the inputs are called in reasons and notes."""

from jat.structure.channels import NODE_MEASURES
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.graph_records import Transforms
from jat_pipeline.encoders import restored
from jat_pipeline.encoders.titles import Title
from jat_pipeline.model.setup import Setup

POSITION = Title.of_part("its place in the graph")
STRUCTURE_TITLES = [Title.of_number(name) for name in NODE_MEASURES]


def aggregate_titles(setup: Setup) -> list[Title]:
    return [Title.of_number(f"edges ({name})") for name in setup.view().aggregate_names()]


def feature_titles(graph: StoredGraph) -> list[Title]:
    transforms = graph.description.transforms
    titles = _of_columns(transforms, graph.is_sparse)
    if transforms.kinds:
        titles = [title for own in transforms.kinds.values() for title in _of_columns(own, not own.matrix_scaling)]
        titles += [Title("its kind", "")] * len(transforms.kinds)
        titles += [Title.of_mark(f"linked to {key}") for key in transforms.links or ()]
    if transforms.of_edges is not None:  # An edge's row has the columns of its source.
        titles = [Title(*(words and f"source's {words}" for words in title)) for title in titles]
        titles += [each for transform in transforms.of_edges for each in restored(transform).titles()]
    if transforms.histories:
        titles += [Title.of_number(column.title) for column in transforms.histories.columns]
    width = graph.facts.features - graph.facts.spectral_features
    if len(titles) != width:  # The only feature is a constant, or an encoder gives no titles.
        titles = [Title.of_number(f"feature {number}") for number in range(width)]
    return titles + [POSITION] * graph.facts.spectral_features


def _of_columns(transforms: Transforms, are_marks: bool) -> list[Title]:
    title = Title.of_mark if are_marks else Title.of_number
    titles = [title(f"feature {number}") for number in range(transforms.matrix_width)]
    return titles + [each for transform in transforms.columns for each in restored(transform).titles()]
