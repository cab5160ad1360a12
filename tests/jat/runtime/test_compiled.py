import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import jat
from jat.runtime.compiled import kernel

SCRIPT = """
import numpy as np
from jat.graph.csr import Graph, _neighbor_sums as kernel
print(Graph([0, 1, 2], [1, 0]).neighbor_sums(np.array([3.0, 4.0])), len(kernel.stats.cache_misses))
"""


@pytest.mark.slow
def test_kernels_compile_once_wherever_the_code_is_and_again_when_it_changes(tmp_path):
    def run(name, edit=str):
        shutil.copytree(Path(jat.__file__).parent, tmp_path / name / "jat", ignore=shutil.ignore_patterns("__pyc*"))
        source = tmp_path / name / "jat/graph/csr.py"
        source.write_text(edit(source.read_text()))
        before = set((tmp_path / name).rglob("*"))
        environment = os.environ | {"JAT_CACHE": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
        output = subprocess.check_output([sys.executable, "-c", SCRIPT], cwd=tmp_path / name, env=environment)
        assert set((tmp_path / name).rglob("*")) == before  # So the install may be read-only.
        return output.decode().strip()

    assert run("first") == "[4. 3.] 1"
    assert run("moved") == "[4. 3.] 0"
    assert run("edited", lambda text: text.replace("sums[node] +=", "sums[node] -=")) == "[-4. -3.] 1"


def compile_afresh():
    """What a new process would do: (the results for two signatures, the number of compilations)."""
    fresh = kernel(tripled)
    return [fresh(np.array([5], dtype))[0] for dtype in (np.int64, np.float32)], len(fresh.stats.cache_misses)


def tripled(values):
    values[0] *= 3
    return values


def flip_one_bit(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


DAMAGE = {
    "empty": lambda contents: [b"" for _ in contents],
    "truncated": lambda contents: [content[: len(content) // 2] for content in contents],
    "garbage": lambda contents: [np.random.default_rng(0).bytes(len(content)) for content in contents],
    "flipped": lambda contents: map(flip_one_bit, contents),
    "swapped": lambda contents: contents[1:] + contents[:1],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_is_rebuilt(damage, tmp_path, monkeypatch):
    monkeypatch.setenv("JAT_CACHE", str(tmp_path))
    assert compile_afresh() == ([15, 15], 2)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    for path, content in zip(files, DAMAGE[damage]([path.read_bytes() for path in files]), strict=True):
        path.write_bytes(content)
    assert compile_afresh() == ([15, 15], 2)
    assert compile_afresh() == ([15, 15], 0)


def test_a_cache_that_cannot_be_written_only_costs_compilations(tmp_path, monkeypatch):
    (tmp_path / "kernels").write_text("not a folder")
    monkeypatch.setenv("JAT_CACHE", str(tmp_path))
    assert [compile_afresh(), compile_afresh()] == [([15, 15], 2)] * 2
