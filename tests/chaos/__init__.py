"""Faults on a cluster of several hosts, while `jat run` works."""
