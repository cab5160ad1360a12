"""Joining edges, nodes, features and labels by their ids."""
