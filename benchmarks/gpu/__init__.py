"""Training, inference and whole runs on one GPU, with the peers on the same card."""
