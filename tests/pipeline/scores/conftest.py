import shutil
from pathlib import Path

import pytest

CASES = Path(__file__).parents[2] / "fixtures/scores"


@pytest.fixture
def case():
    """Copies some made-up inputs into the test's own folder."""

    def copy(*names):
        for name in names:
            shutil.copytree(CASES / name, ".", dirs_exist_ok=True)

    return copy
