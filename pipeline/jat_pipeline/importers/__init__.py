"""Formats and Python objects that hold a whole graph. None writes beside its input or runs code from it."""
