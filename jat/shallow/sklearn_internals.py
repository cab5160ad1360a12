"""scikit-learn has no public way to read a histogram booster's trees, and saves one only as a pickle."""

from typing import Any

import numpy as np


def starting_scores(booster: Any) -> np.ndarray:
    """[trees an iteration]"""
    return np.ravel(booster._baseline_prediction)


def tree_nodes(booster: Any) -> list[list[np.ndarray]]:
    """By iteration and output: records with feature_idx, num_threshold, left, right, is_leaf and value."""
    return [[tree.nodes for tree in iteration] for iteration in booster._predictors]
