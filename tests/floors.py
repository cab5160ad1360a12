"""Prints the lowest version that pyproject.toml allows of each dependency, as constraints for `make floors`."""

import re
import tomllib
from pathlib import Path

if __name__ == "__main__":
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    for requirement in (*project["dependencies"], *project["optional-dependencies"]["text"]):
        if not (found := re.match(r"([\w.-]+)(?:\[.*\])?>=([\d.]+)", requirement)):
            raise SystemExit(f"{requirement} has no floor.")
        print(f"{found[1]}=={found[2]}")
