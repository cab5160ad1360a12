"""The titles of all that a model's members read."""

from jat.structure.channels import NODE_MEASURES
from jat_pipeline.artifacts.edges import EdgeTransform
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.graph_records import Transforms
from jat_pipeline.artifacts.scored_graph import ScoredGraph
from jat_pipeline.encoders import restored
from jat_pipeline.encoders.titles import Title
from jat_pipeline.model.derived import Derived, reads_structure

_POSITION = Title.of_part("its place in the graph")


def input_titles(graph: ScoredGraph, member: str) -> list[Title]:
    """Of one of the model's networks, in the order in which `Derived.inputs` lays them out."""
    model, survey = graph.model, graph.model.survey
    settings, titles = model.settings_of(member), feature_titles(graph)
    if survey and settings.model.edges:
        titles += aggregate_titles(graph, model.description.edges)
    if survey and reads_structure(settings):
        titles += map(Title.of_number, NODE_MEASURES)
    if survey and settings.model.eigenvectors and survey.findings.spectrum:
        titles += [_POSITION] * survey.vectors.shape[1]
    if survey and settings.model.bins:
        titles += [titles[column] for column in survey.bin_columns]
    return titles + [Title.of_mark("its own label")] * (model.task.input_width * bool(settings.model.label_inputs))


def tree_titles(graph: ScoredGraph) -> list[Title]:
    """Of `NodeTable.own_inputs`."""
    model, titles = graph.model, feature_titles(graph)
    if model.settings.model.structure != "none":
        titles += map(Title.of_number, NODE_MEASURES)
    return titles + (aggregate_titles(graph, model.description.edges) if model.reads_edges else [])


def aggregate_titles(graph: StoredGraph, edges: list[EdgeTransform] | None) -> list[Title]:
    names = Derived(graph, None, edges=edges).summaries.aggregate_names()
    return [Title.of_number(f"edges ({name})") for name in names]


def feature_titles(graph: StoredGraph) -> list[Title]:
    transforms, spectral = graph.description.transforms, graph.facts.spectral_features
    titles = _of_columns(transforms, graph.is_sparse)
    if transforms.kinds:
        titles = [title for own in transforms.kinds.values() for title in _of_columns(own, not own.matrix_scaling)]
        titles += [Title("its kind", "")] * len(transforms.kinds)
        titles += [Title.of_mark(f"linked to {key}") for key in transforms.links or ()]
    if len(titles) != (width := graph.facts.features - spectral):  # The lone constant, or an encoder without titles.
        titles = [Title.of_number(f"feature {number}") for number in range(width)]
    return titles + [_POSITION] * spectral


def _of_columns(transforms: Transforms, are_marks: bool) -> list[Title]:
    title = Title.of_mark if are_marks else Title.of_number
    titles = [title(f"feature {number}") for number in range(transforms.matrix_width)]
    return titles + [each for transform in transforms.columns for each in restored(transform).titles()]
