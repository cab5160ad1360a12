"""What compiled code stands on: its cache, threads, vector operations and keyed draws."""
