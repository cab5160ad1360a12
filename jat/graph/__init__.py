"""The graph: its rows, the blocks that are cut from it, its spectrum, and generators."""
