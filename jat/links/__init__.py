"""Recommending links. A is close to CA, and the large entries of CA where A is zero are the missing links."""
