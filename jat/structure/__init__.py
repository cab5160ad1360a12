"""The structural coefficients C."""
