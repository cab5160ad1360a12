"""Labels on edges: accuracy on three tables of edges, and scale."""
