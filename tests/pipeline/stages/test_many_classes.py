"""With thousands of classes, nothing holds a number for each node and class."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import jat_pipeline
from jat.tasks.multiclass import Multiclass
from tests.support.tables import NETWORK_ALONE, QUICK

CLASSES, COUNT = 1100, 5500
RANDOM = np.random.default_rng(0)
EDGES = pd.DataFrame({"source": np.arange(COUNT), "target": (np.arange(COUNT) + CLASSES) % COUNT})
NODES = pd.DataFrame({"id": range(COUNT), "x": RANDOM.normal(size=COUNT), "label": np.arange(COUNT) % CLASSES})
SETTINGS = QUICK | {"train.epochs": 2, "model.label_inputs": True, "predict.baselines": False, "data.spectral": 0}


@pytest.mark.slow
@pytest.mark.parametrize("network", [{"model.blocks": 1}, {"model.network": "paper"}], ids=["deep", "paper"])
def test_validation_and_prediction_go_piece_by_piece_and_agree(network, monkeypatch):
    heights, real = [], Multiclass.probabilities
    monkeypatch.setattr(Multiclass, "probabilities", lambda task, z: heights.append(len(z)) or real(task, z))
    monkeypatch.setattr("jat.inference.layerwise.FLOATS_A_CHUNK", 2**18)
    monkeypatch.setattr("jat_pipeline.training.members._MOST_CELLS", 2**20)
    settings = SETTINGS | network | NETWORK_ALONE | {"model.eigenvectors": False, "predict.probabilities": True}
    result = jat_pipeline.run(EDGES, "run", nodes=NODES, settings=settings)
    valid = result.predictions.table().to_pandas().query("split == 'valid'")
    best = result.model.history().to_pylist()[result.model.facts["best_epoch"] - 1]
    expected = log_loss(valid.label, np.stack(valid.probabilities), labels=range(CLASSES))
    assert best["valid_loss"] == pytest.approx(expected, rel=1e-4)
    assert best["valid_accuracy"] == pytest.approx((valid.label == valid.prediction).mean())
    assert max(heights) < len(valid)
    calibrated = jat_pipeline.run(EDGES, "calibrated", nodes=NODES, settings=settings | {"train.calibrate": True})
    assert calibrated.predictions.metrics["valid"]["log_loss"] < expected
