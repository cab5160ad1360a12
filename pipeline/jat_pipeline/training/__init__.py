"""The third stage: graph/ and coefficients/ in, model/ out."""
