"""Whether the default's scores mean what they say: probabilities, totals and intervals on real data."""
