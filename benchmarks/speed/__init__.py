"""Ours and the peer in turn, on the same cores and the same work: `python -m benchmarks.speed`."""
