"""A model's members in words."""

from jat_pipeline.model.inputs import input_blocks
from jat_pipeline.model.setup import Setup


def _features_in_words(setup: Setup) -> str:
    return "histories and features" if setup.graph.has_moments else "features"


def trees_in_words(setup: Setup) -> str:
    model = setup.settings.model
    parts = {
        _features_in_words(setup): model.feature_weight != 0,
        "structure": model.structure != "none",
        "the edges' aggregates": model.edges and not setup.graph.has_moments,
    }
    return f"boosted; reads {', '.join(name for name, used in parts.items() if used)}, and their means nearby"


def network_in_words(setup: Setup) -> str:
    model = setup.settings.model
    inputs = {
        "features": _features_in_words(setup) + ("" if model.feature_weight == 1 else f" x {model.feature_weight:g}"),
        "bins": "bins",
        "aggregates": "edge attributes",
        "labels": "training labels",
        "eigenvectors": "eigenvectors",
        "structure": "structure" if model.structure == "all" else "structure without C",
    }
    if not model.feature_weight:
        del inputs["features"]
    reads = ", ".join(words for block, words in inputs.items() if block in input_blocks(setup)) or "nothing"
    if model.edges is False:
        reads += "; NOT the edge attributes"
    depths = {"block(s)": model.blocks, "hop(s)": model.hops, "layer(s)": model.layers}
    depth = next(f"{count} {unit}" for unit, count in depths.items() if count)
    return f"{model.network}, {depth} of {model.heads} x {model.hidden}, dropout {model.dropout:g}; reads {reads}"
