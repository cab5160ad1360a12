"""The four folders as typed records, each with its own format version. docs/formats.md describes them."""
