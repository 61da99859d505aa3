"""What a new user meets first: the package's names and the help pages."""

import re
import subprocess
import sys

import pytest
from planted import scene, with_noise

import hushcube as hc


def test_every_name_resolves_without_a_prior_import():
    code = "import hushcube as hc; [getattr(hc, name) for name in hc.__all__]; "
    code += "print(hc.noise.parse_noise('camera'), hc.report.write_report.__name__)"
    said = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert said.stdout.split() == ["camera", "write_report"]


def test_errors_can_be_caught_by_their_public_names(tmp_path):
    with pytest.raises(hc.InputError):
        hc.read(tmp_path / "missing.tif")
    with pytest.raises(hc.OptionError):
        hc.denoise(scene(), "unheard-of")


def test_the_listed_options_are_those_that_denoise_takes():
    methods = {method.name: method for method in hc.list_methods()}
    assert next(iter(methods)) == "auto"
    assert list(methods["mnf"].options) == ["components", "snr", "noise"]
    defaults = {name: option.default for name, option in methods["mnf"].options.items()}
    noisy = with_noise(scene())
    assert (hc.denoise(noisy, "mnf", **defaults) == hc.denoise(noisy, "mnf")).all()


@pytest.mark.parametrize("name", ["", "denoise", "check", "compare", "train"])
def test_help_names_no_python_type(command, name):
    status, said, _ = command(f"{name} --help")
    assert status == 0
    assert not re.search(r"<\w+(\[\w+\])?>|list\[|int range", said)
    assert not name or "PATH" in said
