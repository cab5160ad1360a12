"""Many training runs on one graph: `compare`, `sweep`, and what they share with the accuracy benchmark."""
