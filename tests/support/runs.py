"""Short default runs on a user's files."""

import jat_pipeline


def brief_run(edges, nodes, out="run", **data):
    """Keywords are `data` settings, but for `settings`, which holds any others."""
    settings = {"train.epochs": 30, "predict.baselines": False, "data": data} | data.pop("settings", {})
    return jat_pipeline.run(edges, out, nodes=nodes, settings=settings)


def frame(predictions):
    return predictions.table().to_pandas()


def notes_with(words, result):
    return [note for note in result.notes if words in note]
