"""Installed away from the checkout. The dependencies are borrowed from this environment."""

import json
import site
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.processes import ROOT, finish, start

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_runs(origin, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "venv"], check=True)
    packages = next(tmp_path.glob("venv/lib/*/site-packages"))
    (packages / "libraries.pth").write_text(site.getsitepackages()[0])
    pip, offline = ["venv/bin/python", "-m", "pip"], ["--no-deps", "--no-build-isolation", "--no-index"]
    source = f"git+{ROOT.as_uri()}"
    if origin == "wheel":
        finish(start(*pip, "wheel", *offline, ROOT))
        (source,) = Path().glob("*.whl")
        assert {name.split("/")[0] for name in zipfile.ZipFile(source).namelist() if ".dist-info" not in name} == {
            "jat",
            "jat_pipeline",
        }
    finish(start(*pip, "install", *offline, "--ignore-installed", source))
    assert str(packages) in finish(start("venv/bin/python", "-c", "import jat, jat_pipeline; print(jat, jat_pipeline)"))
    for workers in (1, 2):
        words = f"run demo --out run{workers} --train.epochs 4 --cluster.workers {workers} --json"
        summary = json.loads(subprocess.check_output(["venv/bin/jat", *words.split()]))
        assert summary["model"]["workers"] == workers and summary["metrics"]["test"]["accuracy"] > 0.6
        assert "The learned balance" in Path(summary["report"]).read_text()
