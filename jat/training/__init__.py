"""The training loop, its batches and its ranks."""
