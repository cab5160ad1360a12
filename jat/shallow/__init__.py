"""Models without message passing, on a table of features, neighbourhood means and node structure."""
