"""A short chaos run. Its training workers are on hosts of their own, so they meet over TCP, as on a real cluster."""

import shutil
import sys

import pytest

from tests.support.hosts import can_make_hosts
from tests.support.processes import ROOT, finish, start

_SECONDS = 1800
pytestmark = [pytest.mark.slow, pytest.mark.timeout(_SECONDS)]


def chaos(*words):
    """It fails if work stands still for too long, or if a file differs from an undisturbed run's."""
    if not shutil.which("weed") or not can_make_hosts():
        pytest.skip("needs SeaweedFS's `weed`, iproute2, socat, and private network namespaces")
    return finish(start(sys.executable, "-m", "tests.chaos", *words, cwd=ROOT), seconds=_SECONDS - 10)


def test_a_node_is_cut_off_in_each_stage():
    output = chaos("--faults", "cut")
    assert "cut: 1 in ingest, 1 in solve, 1 in train, 1 in predict" in output and "gave up 0 time(s)" in output


def test_the_head_dies_and_is_replaced():
    assert "head: 1 in solve, 1 in train" in chaos("--faults", "head", "--stages", "solve", "train")
