"""Installed away from the checkout. The dependencies are borrowed from this environment."""

import json
import site
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.processes import ROOT, STARTUP, finish, start

pytestmark = pytest.mark.slow


def files_to_install(origin):
    """git installs the last commit, and a wheel holds the files that are there now."""
    listing = "ls-tree -r --name-only HEAD" if origin == "git" else "ls-files"
    names = subprocess.check_output(["git", *listing.split(), "jat", "pipeline"], cwd=ROOT, text=True).splitlines()
    return [name.removeprefix("pipeline/") for name in names if origin == "git" or (ROOT / name).exists()]


@pytest.mark.parametrize(("origin", "workers"), [("wheel", 2), ("git", 1)])
def test_every_file_is_installed_and_the_demo_runs(origin, workers, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(STARTUP))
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
    assert [name for name in files_to_install(origin) if not (packages / name).exists()] == []
    words = f"run demo --out run --train.epochs 4 --cluster.workers {workers} --json"
    if workers > 1:
        words += " --model.trees false --predict.baselines false"  # The run in one process has them.
    summary = json.loads(subprocess.check_output(["venv/bin/jat", *words.split()]))
    assert summary["model"]["workers"] == workers and summary["metrics"]["test"]["accuracy"] > 0.6
    assert "The learned balance" in Path(summary["report"]).read_text()
