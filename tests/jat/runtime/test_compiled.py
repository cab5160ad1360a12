import os
import shutil
import subprocess
import sys
from pathlib import Path

import jat

SCRIPT = """
import numpy as np
from jat.graph.csr import Graph, _neighbor_sums as kernel
print(Graph([0, 1, 2], [1, 0]).neighbor_sums(np.array([3.0, 4.0])), len(kernel.stats.cache_misses))
"""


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
