import sys

import psutil
import pytest

from jat_pipeline.cli import head_start
from tests.support.processes import finish, start


def helpers():
    return [child for child in psutil.Process().children() if head_start.__file__ in child.cmdline()]


def test_only_the_first_run_gets_a_helper_which_ends_with_it(tmp_path, monkeypatch):
    monkeypatch.setenv("JAT_CACHE", str(tmp_path))
    monkeypatch.setattr(head_start, "cpu_count", lambda: 2)
    for expected in (1, 0):
        with head_start.compiling_ahead():
            assert len(helpers()) == expected
        assert not helpers()


@pytest.mark.slow
def test_the_helper_leaves_kernels_in_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("JAT_CACHE", str(tmp_path))
    finish(start(sys.executable, "-P", head_start.__file__))
    compiled = " ".join(path.name for path in tmp_path.rglob("*.nbc"))
    assert all(name in compiled for name in ("cpu_softmax.backward", "_assemble", "_descend_on_rows"))


@pytest.mark.slow
def test_the_pipeline_never_loads_pyg():
    modules = "jat_pipeline.training.stage, jat_pipeline.prediction.stage, jat.nn.paper, jat.nn.deep, jat.nn.multi_hop"
    assert "False" in finish(
        start(sys.executable, "-c", f"import sys, {modules}; print('torch_geometric' in sys.modules)")
    )
