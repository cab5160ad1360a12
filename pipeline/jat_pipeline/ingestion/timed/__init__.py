"""Cases at moments, from a log of events. docs/future.md describes what this does."""
