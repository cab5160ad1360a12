"""Readers that turn what users have into a `Source`. None writes beside its input or runs code from it."""
