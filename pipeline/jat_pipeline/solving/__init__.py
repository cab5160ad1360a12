"""The second stage: graph/ in, coefficients/ out."""
