"""The first stage: tables and their schema in; ids, adjacency, features and cases out."""
