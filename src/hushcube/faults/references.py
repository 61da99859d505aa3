"""What dark and white frames show, and the scene need not: bad elements and each line's noise."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from hushcube.calibration.camera import Camera
from hushcube.calibration.frames import is_full_scale
from hushcube.calibration.mean_frame import bridged
from hushcube.cube import Array, Floats
from hushcube.faults import pixel_correlation, shot_noise, stripes
from hushcube.faults.contract import Correction, Finding, LeftAlone, Legend
from hushcube.faults.dead import DeadLines
from hushcube.faults.evidence import Evidence
from hushcube.flags import Flag
from hushcube.scene.lines import LINES
from hushcube.scene.tiles import Tile
from hushcube.stats.limits import ratio_limit, spaced, spread

# An element with so many times its neighbours' noise is better predicted than read.
_NOISIER = 2
_NEIGHBOURS = 9
# The level follows the light smoothly, over this share of the detectors. Dividing by each
# detector's own would print their pattern on the scene again.
_SMOOTH = 0.02
# A mean over so many detectors keeps a fifth of the power of their own pattern.
_BROAD = 5
# In units of the noise's variance.
_HARMLESS = 0.1
# Levels that differ by less are not worth a word.
_EVEN = 1.05
# The references' noise is the scene's, unless the scene shows one that differs by this factor.
_CONTRADICTS = 1.4
# Below this standard deviation of the noise's relative variance, evening it out gains nothing.
_LEAST_CONTRAST = 0.05


def calibration_finding(camera: Camera) -> Finding:
    frames = " and ".join(f"{count} {name}" for name, count in camera.frames.items())
    missing = int(np.isnan(camera.response).sum())
    what = f"References of {frames} frames, for the detectors of the {camera.lines}"
    if missing:
        blind = {"saturated in the white": camera.saturated, "blind": missing - camera.saturated}
        counts = " and ".join(f"{count:,} are {kind}" for kind, count in blind.items() if count)
        what += f"; of {camera.response.size:,} elements, {counts}"
    what += "; the scene lacks their pattern" * camera.foreign
    action = "calibrated to reflectance" if camera.reflectance else "the dark subtracted"
    data = {
        "along": camera.lines,
        "frames": camera.frames,
        "reflectance": camera.reflectance,
        "pattern_fits": not camera.foreign,
        "missing_elements": missing,
        "saturated_elements": camera.saturated,
    }
    action += " with their smooth part" * camera.foreign + ", those elements missing" * bool(
        missing
    )
    return Finding("calibration", data, what, action)


@dataclass(frozen=True, eq=False)
class BadElements(DeadLines):
    def finding(self, legend: Legend) -> Finding | None:
        what = f"Elements that the references show to be noisy or weak ({self.dead.sum():,} in all)"
        found = super().finding(legend)
        return found and found._replace(what=what)


def detect_bad_elements(evidence: Evidence) -> Correction | None:
    """Fisher's test of each element's noise, once divided, against that of those beside it."""
    if (camera := evidence.hints.camera) is None:
        return None
    usable = evidence.scene.validity.usable
    response = bridged(camera.response[:, usable])
    noise = (_usual(response) / response) ** 2
    if camera.dark_variance is not None and camera.read_noise is not None:
        read_noise, degrees = camera.read_noise[usable], camera.frames["dark"] - 1
        chance = ratio_limit(noise.size, degrees, degrees * len(noise))
        # A camera whose noise is under one count flickers between two of them.
        own = camera.dark_variance[:, usable] / (read_noise + _quantum(camera))
        # In the light, noise in the dark is only a part of the whole.
        shot = 0 if camera.shot_gain is None else camera.shot_gain[usable] * _counts(evidence)
        share = read_noise / (read_noise + np.nan_to_num(shot) + 1e-30)
        noise *= 1 + share * np.where(own > chance, own - 1, 0)
    bad = (noise > _NOISIER**2) & np.isfinite(camera.response[:, usable])
    bad &= bad.mean(axis=0) < 0.5
    if not bad.any():
        return None
    rough = BadElements(camera.axis, bad)
    return replace(rough, model=evidence.after(rough).model)


@dataclass(frozen=True, eq=False)
class Saturation(Correction):
    """The camera's ceiling, which calibration has moved to another value at every element."""

    axis: int
    ceiling: Floats
    bands: Array

    def apply(self, tile: Tile) -> Tile:
        ceiling = np.expand_dims(self.ceiling[tile.window.slices[1 - self.axis]], self.axis)
        read, saturated = tile.values, tile.values >= ceiling
        flags = saturated * np.uint8(Flag.SATURATED) | (0 if tile.flags is None else tile.flags)
        tile = tile.transformed(read, lambda values: np.where(saturated, read, values))
        return replace(tile, flags=flags)

    def finding(self, legend: Legend) -> Finding:
        bands = legend.numbers(self.bands)
        return Finding("saturated_bands", bands, "Saturated samples", "left as they are", bands)


def detect_saturation(evidence: Evidence) -> Correction | None:
    if (camera := evidence.hints.camera) is None:
        return None
    units, usable = evidence.scene.units, evidence.scene.validity.usable
    dark, response = camera.dark[:, usable], camera.response[:, usable]
    counts = np.full(dark.shape, -np.inf)
    for tile in evidence.tiles:
        part = tile.window.slices[1 - camera.axis]
        highest = units.to_stored(tile.values.max(axis=camera.axis))
        counts[part] = np.fmax(counts[part], np.rint(highest * response[part] + dark[part]))
    # One element may reach such a count by chance.
    if not is_full_scale(top := counts.max()) or np.count_nonzero(counts == top) < 3:
        return None
    ceiling = units.to_working((top - 0.5 - dark) / response)
    return Saturation(camera.axis, ceiling, np.flatnonzero((counts == top).any(axis=0)))


@dataclass(frozen=True, eq=False)
class DividedNoise(Correction):
    """The noise that the division gives each line: most where the white is darkest."""

    axis: int
    mean: Floats
    # For each detector, with a mean square of 1.
    level: Floats
    # In each band; None where the references cannot say, or the scene contradicts them.
    known: Floats | None

    @property
    def sigma(self) -> Floats | None:
        return self.known

    def apply(self, tile: Tile) -> Tile:
        level = self.level[tile.window.slices[1 - self.axis], None]
        level, mean = np.expand_dims(level, self.axis), self.mean
        return tile.transformed(
            (tile.values - mean) / level + mean,
            lambda values: (values - mean) * level + mean,
            level,
        )

    def finding(self, legend: Legend) -> Finding:
        low, high = float(self.level.min()), float(self.level.max())
        source = "the scene" if self.known is None else "the references"
        what, action = f"The noise's level is that of {source}", "used for filtering"
        if high > _EVEN * low:
            what += (
                f", and calibration gives the {LINES[self.axis]} {low:.2f} to {high:.2f} times it"
            )
            action = "evened out for filtering"
        return Finding("divided_noise", {"range": [low, high], "from": source}, what, action)


def detect_growth(evidence: Evidence) -> Correction | None:
    """As the references measure it, or else as any scene shows it."""
    if (variance := _measured_variance(evidence)) is None:
        return shot_noise.detect(evidence)
    camera, scene, model = evidence.hints.camera, evidence.scene, evidence.model
    assert camera
    assert camera.shot_gain is not None
    usable = scene.validity.usable
    slope = camera.shot_gain[usable] / _usual(bridged(camera.response[:, usable]))
    mean = variance.mean(axis=0)
    growth = slope.mean(axis=0) / scene.units.scale / mean
    if np.median(growth * evidence.glance.std(axis=0)) < _LEAST_CONTRAST:
        return None
    mean, growth, steepest = (part.astype(np.float32) for part in (mean, growth, 1e7 / model.sigma))
    return shot_noise.ShotNoise(model, mean, growth, steepest)


def detect_level(evidence: Evidence) -> Correction | None:
    camera, usable = evidence.hints.camera, evidence.scene.validity.usable
    if camera is None or not camera.reflectance:
        return None
    measured = _measured_variance(evidence)
    # Without a measure, take it for shot noise, which the division changes least.
    variance = _usual(1 / bridged(camera.response[:, usable])) if measured is None else measured
    level = np.median(variance / variance.mean(axis=0), axis=1)
    level = np.exp(ndimage.gaussian_filter1d(np.log(level), max(_SMOOTH * len(level), 1)))
    level /= level.mean()
    valid = np.isfinite(camera.response[:, usable])
    sigma = np.sqrt(np.mean(variance / level[:, None], axis=0, where=valid))
    level, known = np.sqrt(level, dtype=np.float32), None if measured is None else sigma
    return DividedNoise(camera.axis, evidence.model.mean, level, known)


def detect_oblique(evidence: Evidence) -> Correction | None:
    """A scan that its references fit is on no map, so lines at a slant are the scene's own."""
    hints = evidence.hints
    return None if hints.camera and hints.stripes is None else stripes.detect_oblique(evidence)


def detect_along(evidence: Evidence, axis: int) -> Correction | None:
    """Flicker would have shown in the references, and so would a broad pattern of the detectors."""
    camera = evidence.hints.camera
    if camera is None or evidence.hints.stripes is not None:
        return stripes.detect_along(evidence, axis)
    if axis != camera.axis:
        return None if camera.steady else stripes.detect_along(evidence, axis)
    found, tile = stripes.detect_along(evidence, axis), evidence.tiles[0]
    if found is None or not camera.reflectance:
        return found
    removed = (tile.values - found.apply(tile).values) / evidence.model.sigma
    broad = np.mean(ndimage.uniform_filter1d(removed, _BROAD, axis=1 - axis) ** 2)
    if broad < max(np.mean(removed**2) / 2, _HARMLESS):
        return found
    remedy = f"The references lack them; if they are stripes, give --stripes {camera.lines}."
    return LeftAlone(f"broad lines along the {camera.lines}", remedy)


def detect_correlation(evidence: Evidence) -> Correction | None:
    """Dark frames are a better witness than a scene, whose fine texture may pass for noise."""
    camera = evidence.hints.camera
    if camera is not None and camera.independent and _measured_variance(evidence) is not None:
        return None
    return pixel_correlation.detect(evidence)


def _measured_variance(evidence: Evidence) -> Floats | None:
    """Of each element at the scene's mean; None if the references lack it or the scene differs."""
    camera, scene = evidence.hints.camera, evidence.scene
    if camera is None or camera.read_noise is None or camera.shot_gain is None:
        return None
    usable = scene.validity.usable
    counted = camera.read_noise[usable] + camera.shot_gain[usable] * _counts(evidence)
    if not (counted > 0).all():
        return None
    # Weak elements are rebuilt, so their noise is no part of the level.
    variance = _usual(counted / (bridged(camera.response[:, usable]) * scene.units.scale) ** 2)
    return variance if _agrees(evidence, np.sqrt(variance.mean(axis=0)), camera.axis) else None


def _agrees(evidence: Evidence, sigma: Floats, axis: int) -> bool:
    """Not if the scene or the references were averaged, smoothed or taken at another gain."""
    steps = np.diff(evidence.tiles[0].values, axis=axis).reshape(-1, len(sigma))
    if not len(steps):
        return True
    # Texture swells the steps between lines, and with few bands the model may err either way.
    most = np.median(spread(spaced(steps, 2000)) / np.sqrt(2) / sigma)
    modelled = np.median(evidence.model.sigma / sigma)
    least = modelled if evidence.model.spare_bands > evidence.bands / 2 + 4 else 0
    most = min(most, least or most)
    return bool(most * _CONTRADICTS > 1 and least < _CONTRADICTS)


def _counts(evidence: Evidence) -> Floats:
    """What each element reads above the dark at the scene's mean."""
    camera, scene = evidence.hints.camera, evidence.scene
    assert camera
    spectra = evidence.pick([tile.measured for tile in evidence.tiles])
    mean = np.maximum(scene.units.to_stored(spectra.mean(axis=0)), 0)
    return np.asarray(bridged(camera.response[:, scene.validity.usable]) * mean)


def _quantum(camera: Camera) -> float:
    assert camera.dark_variance is not None
    return float(np.min(camera.dark_variance, where=camera.dark_variance > 0, initial=np.inf))


def _usual(values: Floats) -> Floats:
    return np.asarray(ndimage.median_filter(values, (_NEIGHBOURS, 1), mode="mirror"))
