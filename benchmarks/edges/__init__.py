"""Predicting the future from a log: accuracy on real logs, the honesty of the printed score, and scale."""
