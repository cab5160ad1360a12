import json
import sys

import pytest

from tests.support.processes import ROOT, finish, start

pytestmark = pytest.mark.slow


def test_only_unfinished_tasks_are_cancelled(tmp_path):
    """Cancelling a task just as it ends aborts Ray's driver, about once in a few thousand times."""
    expected = {"finish": 0, "refuse": 0, "finish linger": 1, "refuse linger": 1}
    finish(start(sys.executable, "-m", "tests.support.cancellations", tmp_path, *expected, cwd=ROOT))
    assert json.loads((tmp_path / "result.json").read_text()) == expected
