import platform
import subprocess
import sys
from pathlib import Path

import pytest

# In a process of its own, whose heap has no free room left by other tests.
STEPS = """
import sys, numpy as np, psutil
from jat.runtime.allocator import HeapGuard, reusing_memory

def resident():
    return psutil.Process().memory_info().rss

with reusing_memory():
    guard, start = HeapGuard(int(sys.argv[1])), resident()
    guard.after_step()
    np.ones(2**28, np.uint8)
    guard.after_step()
    print((resident() - start) / 2**28)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
@pytest.mark.parametrize(("slack", "share_kept"), [(2**27, 0), (2**29, 1)])
def test_freed_memory_is_kept_for_the_next_step_only_within_the_slack(slack, share_kept):
    output = subprocess.check_output([sys.executable, "-c", STEPS, str(slack)], cwd=Path(__file__).parents[3])
    assert float(output) == pytest.approx(share_kept, abs=0.1)
