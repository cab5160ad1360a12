"""Joint attention as two operations, each with three back ends: reference, numba and triton.

`weigh` turns scores into a weight for each entry and head, [E, H]. `aggregate` sums the sources'
values by those weights. Only the reference ever holds a tensor of edges x width.
"""
