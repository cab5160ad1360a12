"""Keeping a forked child, such as a `DataLoader`'s worker, away from threads that stayed with its parent.

GNU OpenMP, which torch and numba share, does not survive a fork. In the child, torch waits for the missing threads
for ever, and numba ends the process at its first parallel loop.
"""

import os
from functools import cache

import numba
import torch

_numba_lost_its_threads = False


def numba_has_threads() -> bool:
    return not _numba_lost_its_threads


@cache
def keep_torch_serial_in_children() -> None:
    """Call this before work that starts OpenMP's threads. A `DataLoader` does the same for its own workers."""
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


def _note_lost_threads() -> None:
    global _numba_lost_its_threads
    try:
        _numba_lost_its_threads = numba.threading_layer() == "omp"
    except ValueError:
        return  # The parent never started them, so the child can.


# From import on, since the user's own numba code starts the same threads.
os.register_at_fork(after_in_child=_note_lost_threads)
