"""The training loop, layer-wise inference and metrics."""
