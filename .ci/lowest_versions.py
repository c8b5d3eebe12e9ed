"""Print pip constraints that hold each run-time dependency at its lower bound in pyproject.toml."""

import re
import sys
import tomllib
from pathlib import Path

PYPROJECT = Path(__file__).parents[1] / "pyproject.toml"
LOWER_BOUND = re.compile(r"(?P<name>[\w.-]+)(\[.*\])?>=(?P<version>[\w.]+)")

project = tomllib.loads(PYPROJECT.read_text(encoding="utf-8"))["project"]
for requirement in project["dependencies"] + project["optional-dependencies"]["serve"]:
    bound = LOWER_BOUND.match(requirement)
    if bound is None:
        sys.exit(f"{PYPROJECT}: {requirement!r} does not start with a lower bound; write it as NAME>=VERSION")
    print(f"{bound['name']}=={bound['version']}")
