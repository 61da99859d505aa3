"""The reference page has an entry for every public name."""

import re
from pathlib import Path

import hushcube as hc


def test_the_reference_has_every_public_name():
    page = (Path(__file__).parents[1] / "docs" / "api.md").read_text("utf-8")
    assert set(hc.__all__) - set(re.findall(r"^::: .*\.(\w+)$", page, re.M)) == {"__version__"}
