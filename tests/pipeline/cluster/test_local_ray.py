import shutil

import numpy as np
import pandas as pd
import pytest

from tests.support.processes import JAT, addresses, finish, start, traced


def test_two_workers_match_one_process_and_connect_to_loopback_alone(work, undisturbed, monkeypatch):
    for name in ("RAY_USAGE_STATS_ENABLED", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "GLOO_SOCKET_IFNAME"):
        monkeypatch.delenv(name, raising=False)  # The product must set these itself.
    command = *traced("trace"), *JAT, "run", work.source, "--out", "run", *work.flags, "--cluster.workers", 2
    try:
        output = finish(start(*command))
    except AssertionError as failure:
        if "strace: ptrace(PTRACE_LISTEN" not in str(failure):  # strace itself can fail as Ray's processes end.
            raise
        shutil.rmtree("run")
        output = finish(start(*command))
    assert "2 worker(s)" in output and "(raylet" not in output and "pid=" not in output
    assert pd.read_parquet("run/coefficients").equals(pd.read_parquet(undisturbed.coefficients))
    found, expected = (
        np.stack(pd.read_parquet(path).probabilities) for path in ("run/predictions", undisturbed.predictions)
    )
    np.testing.assert_allclose(found, expected, atol=2e-3)
    if not traced("trace"):
        pytest.skip("the run agreed, but checking its connections needs strace")
    assert {address.is_loopback for address in addresses("trace")} == {True}, addresses("trace")
