"""Keeping a forked child, such as a `DataLoader`'s worker, away from threads that stayed with its parent.

GNU OpenMP does not survive a fork: the child would wait for the missing threads for ever.
"""

import os
from functools import cache

import torch


@cache
def keep_torch_serial_in_children() -> None:
    """Call this before work that starts OpenMP's threads. A `DataLoader` does the same for its own workers."""
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))
