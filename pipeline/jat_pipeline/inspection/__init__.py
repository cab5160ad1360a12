"""Looking at a finished run: `status`, `explain` and the report."""
