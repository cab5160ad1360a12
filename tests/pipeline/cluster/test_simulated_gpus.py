import json
import os
import sys

import pytest

from tests.support.processes import ROOT, finish, start

pytestmark = pytest.mark.slow


def test_each_gpu_has_one_process_which_lasts_from_pass_to_pass_and_is_replaced_if_lost(tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    output = finish(start(sys.executable, "-m", "tests.support.simulated_gpus", tmp_path, cwd=ROOT, env=environment))
    result = json.loads((tmp_path / "result.json").read_text())
    first, second, third = (list(each.values()) for each in result["passes"])
    assert len(first) == len(second) == len(third) == 10
    assert all(job["used"] == job["assigned"] for job in first + second + third)
    assert sorted(gpu for _, gpu in {(job["process"], job["used"]) for job in first + second}) == ["0", "1"]
    assert output.count("a task was lost") == 1 and result["is_freed"]
