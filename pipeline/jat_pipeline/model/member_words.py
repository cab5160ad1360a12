"""A model's members in words."""

from jat_pipeline.artifacts.survey import Survey
from jat_pipeline.settings.schema import Settings


def trees_in_words(settings: Settings) -> str:
    model = settings.model
    parts = {
        "features": model.feature_weight != 0,
        "structure": model.structure != "none",
        "the edges' aggregates": model.edges,
    }
    return f"boosted; reads {', '.join(name for name, used in parts.items() if used)}, and their means nearby"


def network_in_words(settings: Settings, survey: Survey | None) -> str:
    """A network and its inputs."""
    model = settings.model
    depth = f"{model.blocks} block(s)" if model.blocks else f"{model.hops} hop(s)" if model.hops else None
    parts = {
        "features" if model.feature_weight == 1 else f"features x {model.feature_weight:g}": model.feature_weight,
        "bins": model.bins and survey and len(survey.bin_columns),
        "edge attributes": model.edges,
        "training labels": model.label_inputs,
        "eigenvectors": model.eigenvectors and survey and survey.findings.spectrum,
        "structure" if model.structure == "all" else "structure without C": model.structure in ("all", "without-c"),
    }
    shape = f"{depth or f'{model.layers} layer(s)'} of {model.heads} x {model.hidden}, dropout {model.dropout:g}"
    reads = ", ".join(name for name, used in parts.items() if used) or "nothing"
    return f"{model.network}, {shape}; reads {reads}" + "; NOT the edge attributes" * (model.edges is False)
