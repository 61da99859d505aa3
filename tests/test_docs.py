"""The examples in the manual and in docstrings run, and the manual names every method."""

import doctest
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import hushcube as hc
from hushcube import pipeline
from hushcube.cli.commands import app
from hushcube.methods.table import METHODS

ROOT = Path(__file__).parents[1]
GUIDES = [
    ROOT / "docs" / f"{name}.md"
    for name in ("satellite", "lab", "counts", "before-and-after", "judging")
]


def blocks_of(page, languages="python"):
    return re.findall(rf"^```({languages})\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


PAGES = [
    page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if page not in GUIDES and blocks_of(page)
]


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.name)
def test_a_guide_runs_from_an_empty_folder_and_its_claims_hold(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, blocks = {}, blocks_of(page, "python|sh")
    assert {language for language, _ in blocks} == {"python", "sh"}
    for language, block in blocks:
        if language == "python":
            exec(compile(block, str(page), "exec"), names)
            continue
        for program, *words in map(shlex.split, block.splitlines()):
            assert program == "hushcube"
            result = CliRunner().invoke(app, words, catch_exceptions=False)
            assert result.exit_code == 0, result.output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run_and_leave_their_input_alone(page, run_examples):
    _, noisy = run_examples(page, [block for _, block in blocks_of(page)])
    np.testing.assert_array_equal(hc.read("scene.hdr").data, noisy)


def test_the_docstring_examples_hold():
    failed, attempted = doctest.testmod(pipeline)
    assert attempted
    assert not failed


def test_the_manual_names_every_method():
    text = (ROOT / "docs" / "methods.md").read_text("utf-8")
    assert [method.name for method in METHODS if f"`{method.name}`" not in text] == []
