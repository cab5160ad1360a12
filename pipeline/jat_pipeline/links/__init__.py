"""The stages after ingest, when the task is to recommend links."""
