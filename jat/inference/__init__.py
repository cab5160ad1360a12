"""Exact inference, layer by layer, over any network."""
