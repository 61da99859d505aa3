"""What the dark and white references say of each detector element.

An element reads ``dark + response * reflectance``, with noise of variance
``read_noise + shot_gain * response * reflectance``.
"""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hushcube.calibration.foreign import has_pattern, smooth_if_foreign
from hushcube.calibration.frames import Frames, summarise_frames
from hushcube.calibration.mean_frame import denoised_mean
from hushcube.calibration.references import files_of, fit_references, open_reference
from hushcube.calibration.view import calibrated_view
from hushcube.cube import Cube, Floats
from hushcube.errors import InputError
from hushcube.formats.originals import derived
from hushcube.scene.lines import LINES

log = logging.getLogger(__name__)

# In standard errors of the means: a white that is brighter by less may be no brighter at all.
_BRIGHTER = 3
# With a larger share of outliers, the frames do not all show the same thing.
_UNSTEADY = 0.02
# Of the white's level: frames that vary by more than this beyond their noise do not either.
_UNEVEN = 0.03
# Adjacent detectors whose noise correlates by less count as independent.
_SHARED_NOISE = 0.1


@dataclass(frozen=True, eq=False)
class Camera:
    """The arrays are (detectors, bands), in counts, with NaN at elements that are of no use."""

    # The axis of the scene along which an element repeats.
    axis: int
    dark: Floats
    # White less dark; 1 without a white reference.
    response: Floats
    # The variance of what is left of the noise in each mean; 0 where it is unknown.
    dark_error: Floats
    white_error: Floats
    # How many frames each reference has.
    frames: dict[str, int]
    # Each element's variance in the dark, and each band's; None without repeated dark frames.
    dark_variance: Floats | None
    read_noise: Floats | None
    # In each band, the variance that one count of light adds; None unless both are repeated.
    shot_gain: Floats | None
    # Whether the dark frames show that adjacent detectors share no noise.
    independent: bool
    # Whether the frames show that neither the lamp nor the camera flickers from line to line.
    steady: bool
    # Whether the scene lacks the references' pattern, so that only their smooth part is used.
    foreign: bool
    saturated: int
    files: tuple[Path, ...]

    @classmethod
    def of(
        cls, scene: Cube, dark: Any, white: Any, band_axis: int | None = None
    ) -> "Camera | None":
        """From what the user gave for ``dark`` and ``white``. None if neither was given."""
        given = {"white": white, "dark": dark}
        cubes = {k: open_reference(v, scene, band_axis) for k, v in given.items() if v is not None}
        if not cubes:
            return None
        references = fit_references(cubes, scene)
        frames = {name: summarise_frames(one) for name, one in references.items()}
        axis = next(iter(references.values())).axis
        unlit, lit = frames.get("dark"), frames.get("white")
        blank = np.zeros((scene.shape[1 - axis], scene.shape[2]))
        offset, dark_error = _mean(unlit) if unlit else (blank, blank)
        unity = np.where(np.isnan(offset), np.nan, 1.0)
        response, white_error = _response(lit, unlit, offset) if lit else (unity, blank)
        read_noise, shot_gain = unlit.noise if unlit else None, None
        if lit and lit.noise is not None and read_noise is not None:
            light = np.ma.masked_invalid(response).mean(axis=0).filled(np.nan)
            shot_gain = np.maximum(lit.noise - read_noise, 0) / light
            # The white's error is known for the mean light, and grows with each element's own.
            share = (read_noise + shot_gain * response) / (lit.noise + 1e-30)
            white_error = white_error * np.nan_to_num(share)
        for name, one in frames.items():
            _warn_if_unsteady(name, one, response if one is lit else None)
        # References that show only their own noise would pass for foreign with any scene.
        patterned = all(one.count > 1 for one in frames.values()) and has_pattern(
            lit or frames["dark"]
        )
        if smooth := patterned and smooth_if_foreign(scene, axis, offset, response):
            (offset, response), dark_error, white_error = smooth, blank, blank
            log.warning(
                "The scene lacks the references' pattern, so only their smooth part is used. "
                "Check that they show the same %s of the same camera.",
                LINES[axis],
            )
        return cls(
            axis=axis,
            dark=offset,
            response=response,
            dark_error=dark_error,
            white_error=white_error,
            frames={name: one.count for name, one in reversed(frames.items())},
            dark_variance=unlit.variance if unlit and unlit.count > 1 and not smooth else None,
            read_noise=read_noise,
            shot_gain=shot_gain,
            independent=bool(unlit and unlit.count > 1 and abs(unlit.correlation) < _SHARED_NOISE),
            steady=bool(lit) and all(one.steady for one in frames.values()),
            foreign=bool(smooth),
            saturated=int(np.count_nonzero(lit.saturated)) if lit else 0,
            files=tuple(file for cube in cubes.values() for file in files_of(cube)),
        )

    @property
    def reflectance(self) -> bool:
        return "white" in self.frames

    @property
    def lines(self) -> str:
        return LINES[self.axis]

    def calibrate(self, scene: Cube) -> Cube:
        """The scene in float32, with NaN where it is missing. Samples are read when sliced."""
        dark, response = (np.expand_dims(part, self.axis) for part in (self.dark, self.response))
        scaling = ("offset values", *(("gain values", "scale factor") if self.reflectance else ()))
        source = derived(scene).source
        if source and scene.source:
            source = replace(source, files=source.files + self.files, mask=scene.source.mask)
        counts = " and ".join(f"{count} {name}" for name, count in self.frames.items())
        result = "reflectance" if self.reflectance else "counts above the dark"
        incomplete = scene.nodata is not None or np.isnan(self.response).any()
        return replace(
            scene,
            data=calibrated_view(scene.data, dark, response, scene.nodata),
            nodata=np.nan if incomplete else None,
            gains=None if self.reflectance else scene.gains,
            offsets=None,
            attributes={
                k: v for k, v in scene.attributes.items() if not any(s in k for s in scaling)
            },
            history=(*scene.history, f"calibrated to {result} with {counts} frames"),
            source=source,
        )


def _mean(frames: Frames) -> tuple[Floats, Floats]:
    """Denoised, and NaN where saturated; and the variance of the error that is left in it."""
    mean = np.where(frames.saturated, np.nan, frames.mean)
    denoised = denoised_mean(mean, frames.error)
    # What a Wiener filter removes is unrelated to what it leaves, so their variances add up.
    removed = np.ma.masked_invalid((mean - denoised) ** 2).mean(axis=0).filled(0)
    return denoised, np.broadcast_to(np.maximum(frames.error - removed, 0), mean.shape)


def _response(white: Frames, dark: Frames | None, offset: Floats) -> tuple[Floats, Floats]:
    """White less dark, and the variance of the white's error."""
    if white.saturated.mean() > 0.9:
        raise InputError("the white reference is saturated: record it with a shorter exposure")
    # Less the dark first: its pattern is in the white too, and is known better.
    response, error = _mean(replace(white, mean=white.mean - offset))
    # An element that sees no light has the noise of the dark.
    chance = dark.error * (1 + dark.count / white.count) if dark and dark.count > 1 else white.error
    lit = response > _BRIGHTER * np.sqrt(chance)
    if lit.mean() <= max(float(np.mean(response < 0)), 0.05):
        raise InputError(
            "the white reference is no brighter than the dark one: check that they are not swapped"
        )
    return np.where(lit, response, np.nan), error


def _warn_if_unsteady(name: str, frames: Frames, response: Floats | None) -> None:
    uneven = 0.0
    if response is not None and frames.noise is not None:
        known = np.isfinite(response + frames.noise)
        excess = (frames.variance - frames.noise)[known]
        uneven = np.sqrt(max(excess.sum(), 0) / (np.sum(response[known] ** 2) + 1e-30))
    if frames.left_out > _UNSTEADY or uneven > _UNEVEN:
        log.warning(
            "The lines of the %s reference differ by more than noise, and one mean line stands "
            "for them all. Crop it to the lines that show the %s alone.",
            name,
            "white tile" if name == "white" else "dark",
        )
