"""The other tests' Ray is bound to loopback, so their training workers meet in a file."""

import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

import jat_pipeline
from tests.support.cluster import NO_SPARE_WORKERS
from tests.support.processes import CHECKOUT, JAT, finish, start
from tests.support.tables import NETWORK_ALONE, flags
from tests.support.tcp_cluster import HOSTS, PORT, PRIVATE


@pytest.mark.slow
def test_workers_on_two_addresses_meet_over_tcp_and_match_one_process(work, undisturbed):
    if not shutil.which("ip") or not shutil.which("unshare") or subprocess.run([*PRIVATE, "true"]).returncode:
        pytest.skip("needs iproute2, and a private network namespace")
    inputs = undisturbed.graph.path, "--coefficients", undisturbed.coefficients.path
    where = "--cluster.address", f"{HOSTS[0]}:{PORT}", "--cluster.workers", 2
    settings = work.settings | NETWORK_ALONE | {"train.epochs": 5}
    command = *JAT, "train", *inputs, "--out", "model", *flags(settings), *where
    environment = os.environ | NO_SPARE_WORKERS | CHECKOUT
    output = finish(start(*PRIVATE, sys.executable, "-m", "tests.support.tcp_cluster", *command, env=environment))

    assert "Setting up process group for: env://" in output  # Ray Train's words for torch's TCP store.
    assert sorted(re.findall(r"\(ip=([\d.]+), pid=\d+\) world_rank", output)) == HOSTS
    model = jat_pipeline.train(undisturbed.graph, "model", coefficients=undisturbed.coefficients, settings=settings)
    assert model.skipped
    np.testing.assert_allclose(model.history()["loss"], undisturbed.model.history()["loss"][:5], rtol=1e-4)
