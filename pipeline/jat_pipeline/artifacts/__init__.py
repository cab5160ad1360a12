"""The four folders' contents: one module writes and reads each. docs/formats.md describes them."""
