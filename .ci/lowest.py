"""Write pip constraints that pin each library to the lowest version that pyproject.toml allows."""

import re
import sys
import tomllib
from itertools import chain
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
for requirement in chain(project["dependencies"], *project["optional-dependencies"].values()):
    if bound := re.fullmatch(r"([\w-]+)(?:\[.*\])?>=(.+)", requirement):
        sys.stdout.write(f"{bound[1]}=={bound[2]}\n")
