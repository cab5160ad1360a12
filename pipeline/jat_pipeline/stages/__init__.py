"""The four stages. Each reads folders and writes one, and runs the same code in this process or on Ray."""
