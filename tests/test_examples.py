import re
import sys

import pytest

from tests.support.processes import ROOT, finish, start

LEAST_ACCURACY = {"sampled_blocks": 0.85, "swap_gatconv": 0.6}  # Four classes each.


@pytest.mark.slow
@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda script: script.stem)
def test_it_runs_and_learns(script, tmp_path):
    output = finish(start(sys.executable, script, cwd=tmp_path))
    assert float(re.findall(r"accuracy ([\d.]+)", output)[-1]) > LEAST_ACCURACY[script.stem]
