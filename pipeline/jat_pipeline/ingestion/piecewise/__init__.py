"""Ingesting edge tables in pieces, as tasks, so that no process holds all the edges."""
