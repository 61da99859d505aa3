"""What the stored files were made from."""

from dataclasses import replace

import numpy as np
from planted import scene, with_noise

import hushcube as hc
from hushcube.cube import Georeference

# Each output, and the input whose form it took.
OUTPUTS = {f"a.{suffix}": "scene.hdr" for suffix in ("hdr", "tif", "mat", "nc", "h5", "zarr")}
OUTPUTS |= {"pages.tif": "pages.tif", "large.mat": "large.mat"}

STUDY = """format = 1
title = "Does the grid matter?"
seeds = [0]

[train]
cubes = "cubes/"
network = "hsid-cnn"
width = 4
crop = 8
batch = 2
steps = 4
rate = 0.01
validations = 2
validation-crop = 16
precision = "float32"

[grid]
augment = ["patchmask:p=0.9,patches=4"]
"""


def described():
    """A cube with every kind of metadata."""
    counts = np.rint(5000 * with_noise(scene(9, 7, 4), 0.02)).astype("i2")
    counts[0, 0] = -9999
    return hc.Cube(
        counts,
        wavelengths=[400.5, 500, 600, 1700.25],
        wavelength_units="Nanometers",
        fwhm=[5, 5.5, 6, 11],
        good_bands=[True, True, False, True],
        nodata=-9999,
        history=("calibrated",),
        band_names=("blue", "green", "red", "far"),
        gains=[0.5, 0.5, 0.25, 0.25],
        offsets=[0, 1, 2, 3],
        georeference=Georeference((30, 0, 380952.5, 0, -30, 5820372.25), "EPSG:32633"),
        interleave="bil",
        attributes={"pilot": "Ada"},
        band_attributes={"detector": ("a", "a", "b", "b")},
    )


def _portable(settings):
    """A run records where its cubes lie, and only a relative path is right on every machine."""
    return replace(settings, cubes=("cubes",))


def portable_settings():
    from learn.small_cubes import quick

    options = {"network": "hsid-cnn", "optimizer": "muon", "rate": 0.01, "precision": "float32"}
    return _portable(quick("cubes", noise="case5", validations=2, **options))


def portable_study(study):
    arms = (replace(arm, settings=_portable(arm.settings)) for arm in study.arms)
    return replace(study, arms=tuple(arms))
