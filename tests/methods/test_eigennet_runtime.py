import os
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage import data

from hushcube.errors import InputError, OptionError
from hushcube.methods import eigennet_runtime
from hushcube.methods.eigennet_runtime import clean_eigenimages, load_network
from hushcube.tiling.threads import at_most


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def patches(count, rows, cols):
    """Regions of constant spectrum, whose components fall from 10 to 0.3 times the noise."""
    regions = ndimage.gaussian_filter(noise(6, rows, cols, seed=1), (0, 5, 5)).argmax(0)
    return (noise(count, 6, seed=2) * np.geomspace(10, 0.3, count)[:, None])[:, regions]


def rms(values):
    return np.sqrt(np.mean(np.square(values), axis=(-2, -1)))


@given(st.integers(1, 22), st.integers(1, 40), st.integers(1, 40))
def test_any_shape_comes_back_in_place_and_order(count, rows, cols):
    levels = 100 * np.arange(count, 0, -1, dtype=np.float32)[:, None, None]
    images = levels + noise(count, rows, cols)
    images.flags.writeable = False
    clean = clean_eigenimages(images)
    assert (clean.shape, clean.dtype) == (images.shape, np.float32)
    assert np.abs(clean - levels).max() < 5


@pytest.mark.parametrize("count", [1, 5, 25, 40])
def test_every_component_loses_most_of_its_noise(count):
    clean = patches(count, 64, 56)
    assert rms(clean_eigenimages(clean + noise(*clean.shape)) - clean).max() < 0.4


@pytest.mark.parametrize("shape", [(1, 96, 96), (4, 97, 100), (20, 96, 96), (40, 65, 66)])
def test_pure_noise_comes_out_flat_up_to_the_corners(shape):
    flat = clean_eigenimages(noise(*shape, seed=3))
    assert rms(flat).max() < 0.05
    assert np.abs(flat).max() < 0.25


@pytest.mark.parametrize("strength", [1e2, 1e4, 1e6])
def test_a_strong_component_passes_unharmed_while_the_others_are_cleaned(strength):
    clean = patches(4, 64, 64)
    clean[0] = (data.camera()[100:164, 200:264] / 64 - 2) * strength
    errors = rms(clean_eigenimages((clean + noise(4, 64, 64)).astype(np.float32)) - clean)
    assert (errors < [1.02, 0.9, 0.45, 0.3]).all()


def test_components_beyond_what_training_saw_are_left_as_they_are():
    images = 1e4 * noise(14, 20, 20)
    np.testing.assert_array_equal(clean_eigenimages(images), images)


def test_pieces_leave_no_seams_and_threads_no_trace(monkeypatch):
    images = (patches(3, 90, 130) + noise(3, 90, 130)).astype(np.float32)
    whole = clean_eigenimages(images)
    monkeypatch.setattr(eigennet_runtime, "_PIECE_SIDE", 72)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    pieces = clean_eigenimages(images)
    assert rms(pieces - whole).max() < 0.01
    assert np.abs(pieces - whole).max() < 0.25
    with at_most(1):
        np.testing.assert_array_equal(clean_eigenimages(images), pieces)


def test_it_needs_no_torch():
    code = (
        "import sys, numpy; from hushcube.methods.eigennet_runtime import clean_eigenimages;"
        "clean_eigenimages(numpy.ones((1, 1, 1))); assert 'torch' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_bad_weights_are_refused(tmp_path):
    with pytest.raises(InputError, match="no weights at"):
        load_network(tmp_path)
    (tmp_path / "eigennet.onnx").write_text("not a graph")
    with pytest.raises(InputError, match="cannot be loaded"):
        load_network(tmp_path)


def test_bad_devices_are_refused(monkeypatch):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CPUExecutionProvider"])
    with pytest.raises(OptionError, match="unknown device"):
        load_network(device="cuda:x")
    with pytest.raises(OptionError, match="onnxruntime-gpu"):
        load_network(device="CUDA:1")


def test_the_cuda_libraries_from_pip_are_loaded_before_the_session(monkeypatch):
    steps = []

    def start(*arguments, **options):
        steps.append("session")
        raise RuntimeError("no driver")

    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: steps.append("libraries"))
    monkeypatch.setattr(onnxruntime, "InferenceSession", start)
    with pytest.raises(InputError, match="on cuda:7: no driver"):
        load_network(device="cuda:7")
    assert steps == ["libraries", "session"]


def test_running_the_network_leaves_no_telemetry_identifier(tmp_path):
    hidden = ("ORT_DISABLE_TELEMETRY", "XDG_CACHE_HOME", "CI")
    environment = {key: value for key, value in os.environ.items() if key not in hidden}
    script = "from hushcube.methods.eigennet_runtime import load_network; load_network()"
    subprocess.run(
        [sys.executable, "-c", script], env=environment | {"HOME": str(tmp_path)}, check=True
    )
    assert list(tmp_path.rglob("*")) == []
