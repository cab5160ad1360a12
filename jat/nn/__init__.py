"""Joint attention as torch modules."""

from jat.nn.conv import JATConv
from jat.nn.jat import JAT

__all__ = ["JAT", "JATConv"]
