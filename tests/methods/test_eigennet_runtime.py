import os
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage import data

from hushcube.errors import InputError, OptionError
from hushcube.methods import eigennet_runtime
from hushcube.methods.eigennet_runtime import load_network, refine_eigenimages
from hushcube.methods.nonlocal_filter import LIGHT, THOROUGH, clean_nonlocally
from hushcube.tiling.threads import at_most


def clean_eigenimages(images):
    images = images.astype(np.float32)
    return refine_eigenimages(images, clean_nonlocally(images, LIGHT))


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
    clean = refine_eigenimages(images, np.broadcast_to(levels, images.shape))
    assert (clean.shape, clean.dtype) == (images.shape, np.float32)
    assert np.abs(clean - levels).max() < 5


@pytest.mark.parametrize("count", [1, 5, 25, 40])
def test_every_component_loses_most_of_its_noise(count):
    clean = patches(count, 64, 56)
    assert rms(clean_eigenimages(clean + noise(*clean.shape)) - clean).max() < 0.4


@pytest.mark.parametrize("passes", [LIGHT, THOROUGH], ids=["light", "thorough"])
def test_the_network_improves_on_its_pilot(passes):
    # A photograph that it was not trained on.
    picture = data.stereo_motorcycle()[0][150:278, 300:428].reshape(-1, 3) / 25
    centred = picture - picture.mean(0)
    clean = (np.linalg.svd(centred, full_matrices=False)[2] @ centred.T).reshape(3, 128, 128)
    noisy = (clean + noise(*clean.shape)).astype(np.float32)
    pilot = clean_nonlocally(noisy, passes)
    refined = refine_eigenimages(noisy, pilot)
    assert np.sum((refined - clean) ** 2) < 0.97 * np.sum((pilot - clean) ** 2)


def test_no_peak_is_raised_past_the_input():
    noisy = noise(2, 32, 32)
    assert (refine_eigenimages(noisy, 3 * noisy).max((1, 2)) <= noisy.max((1, 2))).all()


def test_a_graph_without_a_pilot_is_averaged_with_it(tmp_path):
    shape = [1, 12, "rows", "cols"]
    ends = [[onnx.helper.make_tensor_value_info(name, 1, shape)] for name in ("noisy", "clean")]
    graph = onnx.helper.make_graph([onnx.helper.make_node("Neg", ["noisy"], ["clean"])], "a", *ends)
    opsets = [onnx.helper.make_opsetid("", 18)]
    onnx.save(
        onnx.helper.make_model(graph, ir_version=8, opset_imports=opsets), tmp_path / "a.onnx"
    )
    noisy, pilot = noise(2, 14, 9, 35)
    refined = refine_eigenimages(noisy, pilot, weights=tmp_path / "a.onnx")
    np.testing.assert_allclose(refined, (pilot - noisy) / 2, atol=1e-6)


@pytest.mark.parametrize("shape", [(1, 96, 96), (4, 97, 100), (20, 96, 96), (40, 65, 66)])
def test_pure_noise_comes_out_flat_up_to_the_corners(shape):
    images = noise(*shape, seed=3)
    pilot = clean_nonlocally(images, LIGHT)
    flat = refine_eigenimages(images, pilot)
    assert rms(flat).max() < 0.06
    # With dozens of components, the pilot leaves a few spikes on the border.
    assert np.abs(flat).max() < (0.25 if len(flat) <= 20 else 0.8 * np.abs(pilot).max())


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
        "import sys, numpy; from hushcube.methods.eigennet_runtime import refine_eigenimages;"
        "refine_eigenimages(*numpy.ones((2, 1, 1, 1))); assert 'torch' not in sys.modules"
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
