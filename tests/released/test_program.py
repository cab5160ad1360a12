"""Programs written against a release run unchanged. Beside each is what it printed under that release."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def leaves(content, path=""):
    if isinstance(content, dict | list) and content:
        items = content.items() if isinstance(content, dict) else enumerate(content)
        return {place: leaf for key, inner in items for place, leaf in leaves(inner, f"{path}/{key}").items()}
    return {path: content if content not in ([], {}) else "empty"}


@pytest.mark.slow
@pytest.mark.parametrize("program", ["program_1"])
def test_it_prints_what_it_did(program, tmp_path):
    for name in ("edges.csv", "nodes.csv"):
        shutil.copy(HERE.parent / "fixtures/format-1" / name, tmp_path)
    found = leaves(json.loads(subprocess.check_output([sys.executable, HERE / f"{program}.py"], cwd=tmp_path)))
    expected = leaves(json.loads((HERE / f"{program}.json").read_text()))
    # A later release may say more, and the solver's last digits depend on the processor.
    for place, value in expected.items():
        if not place.endswith("worst_violation"):
            assert found[place] == (pytest.approx(value, rel=1e-3, abs=2e-3) if type(value) is float else value), place
