"""Which path ``auto`` takes, and that the output says so."""

import numpy as np
import pytest
from planted import scene, with_noise

import hushcube as hc
from hushcube.weights import GRAPH


def many_components():
    rng = np.random.default_rng(0)
    return with_noise(rng.normal(size=(32, 32, 35)) @ rng.normal(size=(35, 100)), 0.05)


@pytest.mark.parametrize(
    ("cube", "method", "options", "path"),
    [
        (with_noise(scene()), "auto", {}, "thorough+network"),
        (with_noise(scene()), "eigennet", {}, "light+network"),
        (many_components(), "auto", {}, "light+network"),
        (many_components(), "nonlocal", {}, "light"),
    ],
)
def test_the_history_names_the_path(cube, method, options, path):
    words = hc.denoise(hc.Cube(cube), method, **options).history[-1].split()
    assert f"path={path}" in words
    assert any(word.startswith("components=") for word in words)


def test_a_large_scene_gets_the_network_only_if_it_is_asked_for(monkeypatch):
    monkeypatch.setattr("hushcube.methods.auto._MOST_REFINED", 30_000)
    cube = many_components()
    np.testing.assert_array_equal(hc.denoise(cube), hc.denoise(cube, "nonlocal"))
    assert "path=light+network" in hc.denoise(hc.Cube(cube), weights=GRAPH).history[-1]
