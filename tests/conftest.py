import os
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and os.environ.get("JAT_SLOW") != "1":
        pytest.skip("starts clusters or servers, or takes long: set JAT_SLOW=1")
    if item.get_closest_marker("pyg_lib") and not find_spec("pyg_lib"):
        pytest.skip("pyg-lib is not installed")


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("JAT_DATA"):
        pytest.skip("needs real graphs: set JAT_DATA")
    return Path(os.environ["JAT_DATA"])
