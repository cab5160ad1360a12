import numpy as np
import pytest
from numba import types

from jat.runtime.threads import parallel_kernel, rows_of, share_of, take_part, torch_threads

thread = types.ExternalFunction("pthread_self", types.uintp())


@parallel_kernel
def visit(team, indptr, rows, items):
    part = take_part(team)
    begin, end = rows_of(part, indptr)
    rows[begin:end] += 1
    begin, end = share_of(part, len(items))
    items[begin:end] += 1


@pytest.mark.parametrize("work", [0, 10**5, 10**9])
@pytest.mark.parametrize("lengths", [[], [0], [0, 500, 0, 1, 2, 0], range(300)], ids=len)
def test_the_parts_cover_everything_once(work, lengths):
    rows, items = np.zeros((2, len(lengths)))
    with torch_threads(3):
        visit(work, np.cumsum([0, *lengths]), rows, items)
    assert (rows == 1).all() and (items == 1).all()


@parallel_kernel
def note_threads(team, out):
    begin, end = share_of(take_part(team), len(out))
    for place in range(begin, end):
        out[place] = thread()
        out[place] += np.sort(np.arange(500_000.0)[::-1])[0]  # Long enough for the other thread to wake.


@pytest.mark.parametrize("count", [1, 2])
def test_kernels_use_torchs_number_of_threads(count):
    threads = np.zeros(16, np.uint64)
    with torch_threads(count):
        note_threads(10**9, threads)
    assert len(set(threads)) == count


@parallel_kernel
def allocate(team, out, size):
    begin, end = share_of(take_part(team), len(out))
    if begin < end:
        out[begin] = np.ones(size)[begin]


def test_a_threads_failure_is_raised():
    with torch_threads(2), pytest.raises(MemoryError):
        allocate(10**9, np.zeros(4), 2**55)
