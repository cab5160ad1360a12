"""The time to a finished result: whole commands, each beside its peer."""
