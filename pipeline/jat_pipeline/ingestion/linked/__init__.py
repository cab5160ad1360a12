"""A source of several tables that point at each other. docs/linked-tables.md describes what this does."""
