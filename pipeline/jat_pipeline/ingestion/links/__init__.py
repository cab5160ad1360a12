"""Reading a source in order to recommend links: which edges those are, what holds for them, and which are held out."""
