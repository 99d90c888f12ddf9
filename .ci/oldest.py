"""Prints pip constraints that hold each dependency at the lowest version in pyproject.toml."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
for group in (project["dependencies"], *project["optional-dependencies"].values()):
    for requirement in group:
        if floor := re.match(r"([\w-]+)(?:\[.*\])?>=([\w.]+)", requirement):
            print(f"{floor[1]}=={floor[2]}")
