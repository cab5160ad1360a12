"""Folders on disk or S3, and the protocol that keeps them whole."""
