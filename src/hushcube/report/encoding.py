"""Samples as compact text, which assets/samples.js turns back into samples.

A value is held as a whole number of steps from its band's origin. Steps are powers of two, so
whole numbers stay exact where there is room, and are otherwise a small share of the noise.
"""

import base64
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from hushcube.cube import Array, Floats
from hushcube.report.change import MASKED, NONE_AFTER, NONE_BEFORE, Samples, in_units
from hushcube.report.evidence import MOST_THREADS
from hushcube.report.parts import Part
from hushcube.report.spectra import thinned
from hushcube.tiling.threads import at_most, in_threads
from hushcube.tiling.windows import strips

# Characters for all the samples.
ROOM = 24_000_000
# Steps in a standard deviation of the noise.
_FINEST, _COARSEST = 512.0, 2.0**-20
# The farthest code either way; the difference of two still fits in 32 bits.
_OFF_SCALE = 2**29
# Uncertainties are held to 3 %, on a logarithmic scale around the band's unit.
_PER_OCTAVE, _UNIT_CODE = 12, 240
# Each code is predicted from these (bands, pixels) back, with weights in fixed point.
_TAPS = ((1, 0), (2, 0), (3, 0), (0, 1), (1, 1), (2, 1))
_WEIGHT_BITS = 10
_FITTED_PIXELS = 400
_STRIP_SAMPLES, _TRIAL_SAMPLES = 700_000, 200_000

# For each run of rows, the text of each layer.
_Strips = list[dict[str, str]]


@dataclass(frozen=True, eq=False)
class Scale:
    """For every band."""

    # Before and after. They differ only in a band that was rebuilt.
    origins: Floats
    # The finest change that matters: the noise, or less in a band of little contrast.
    unit: Floats
    least_step: float

    @classmethod
    def of(cls, samples: Samples, noise: Floats) -> "Scale":
        """``noise`` is 0 in bad bands."""
        *stored, state = (layer[0] for layer in thinned(samples, 2000))
        low, middle, high = np.stack(
            [
                _percentiles(values, state & (MASKED | none) == 0)
                for values, none in zip(stored, (NONE_BEFORE, NONE_AFTER), strict=True)
            ],
            axis=1,
        )
        contrast = (high - low) / 16
        choices = [
            np.where(noise > 0, np.fmin(noise, contrast[1]), contrast.max(0) / 4),
            noise,
            # A constant band: fine enough to show a 16-bit value whole.
            np.abs(middle[1]) / 2**16,
        ]
        unit = np.select([choice > 0 for choice in choices], choices, 1)
        whole = all(values.dtype.kind != "f" for values in stored)
        tiny = np.finfo(np.result_type(*stored, np.float32)).tiny
        return cls(np.where(noise > 0, middle[0], middle), unit, 1 if whole else float(tiny))

    def steps(self, fineness: float) -> Floats:
        steps: Floats = 2 ** np.floor(np.log2(self.unit / fineness))
        return steps.clip(self.least_step)


def _percentiles(values: Array, valid: Array) -> Floats:
    """The valid samples at 1, 50 and 99 % of each band; 0 for a band without any."""
    ordered = np.sort(np.vstack([np.where(valid, values, np.nan), np.nan * valid.sum(0)]), 0)
    places = np.rint(np.outer([0.01, 0.5, 0.99], np.maximum(valid.sum(0) - 1, 0))).astype(int)
    return np.asarray(np.nan_to_num(np.take_along_axis(ordered, places, 0)), float)


def encode_parts(parts: list[Part], scale: Scale) -> tuple[list[_Strips], dict[str, Any]]:
    """Each part's text, in the finest steps that fit the page, and the key to it.

    A trial on a few rows finds those steps quickly.
    """
    samples = sum(part.samples.state.size for part in parts)
    every = max(samples // _TRIAL_SAMPLES, 1)
    trial = [part.rows(slice(None, None, every)) for part in parts]
    fineness = _FINEST
    for chosen in (trial, parts) if every > 1 else (parts,):
        count = sum(part.samples.state.size for part in chosen)
        while True:
            encoded = [_encode(part, scale, scale.steps(fineness)) for part in chosen]
            size = sum(len(text) for part in encoded for strip in part for text in strip.values())
            excess_bits = 6 * (size / count - ROOM / samples)
            if excess_bits <= 0 or fineness < _COARSEST:
                break
            # A step of twice the size saves a bit before and a bit after.
            fineness /= 2 ** max(excess_bits / 2, 0.5)
    return encoded, {
        "origins": scale.origins.tolist(),
        "units": scale.unit.tolist(),
        "steps": scale.steps(fineness).tolist(),
        "whole": scale.least_step == 1,
        "code": {
            "weightBits": _WEIGHT_BITS,
            "offScale": _OFF_SCALE,
            "perOctave": _PER_OCTAVE,
            "unitCode": _UNIT_CODE,
        },
        "parts": [
            {"name": part.name, "window": part.view.window, "step": part.view.step}
            for part in parts
        ],
    }


def _encode(part: Part, scale: Scale, steps: Floats) -> _Strips:
    def encode_strip(strip: Part) -> dict[str, str]:
        *stored, state = strip.samples
        before, after = (
            np.rint(in_units(values, origin, steps, _OFF_SCALE))
            for values, origin in zip(stored, scale.origins, strict=True)
        )
        if state.any():
            after[state & NONE_AFTER > 0] = 0
            np.copyto(before, after, where=state & NONE_BEFORE > 0)
        codes = _by_band(after, np.int32)
        layers = {
            "state": _packed(_by_band(state, np.uint8)),
            "after": _packed(_predicted(codes), zlib.Z_RLE),
            "residual": _packed(_predicted(_by_band(before, np.int32) - codes), zlib.Z_RLE),
        }
        if strip.flags is not None:
            layers["flags"] = _packed(_by_band(strip.flags, np.uint8))
        if strip.uncertainty is not None:
            codes = _by_band(_logarithmic(strip.uncertainty, scale.unit), np.int32)
            layers["uncertainty"] = _packed(_predicted(codes), zlib.Z_RLE)
        return layers

    windows = strips(part.samples.state.shape, _STRIP_SAMPLES)
    with at_most(MOST_THREADS):
        return in_threads(encode_strip, [part.rows(window.slices[0]) for window in windows])


def _logarithmic(uncertainty: Array, unit: Floats) -> Floats:
    """0 stands for none."""
    with np.errstate(all="ignore"):
        codes = np.log2(uncertainty / unit.astype(np.float32)) * _PER_OCTAVE + _UNIT_CODE
    return np.where(np.isfinite(codes), np.rint(codes).clip(1), 0)


def _by_band(values: Array, dtype: type) -> Array:
    return values.reshape(-1, values.shape[2]).T.astype(dtype, order="C")


def _predicted(codes: Array) -> Array:
    """The bytes of each band's weights, then those of the errors, least significant first.

    Sums wrap around in 32 bits, as they do in the page, so nothing is lost.
    """
    bands, pixels = codes.shape
    back, left = np.max(_TAPS, axis=0)
    padded = np.pad(codes, ((back, 0), (left, 0)))
    taps = [padded[back - b :, left - p :][:bands, :pixels] for b, p in _TAPS]
    some = slice(None, None, pixels // _FITTED_PIXELS | 1)
    known = np.stack([tap[:, some] for tap in taps], axis=1, dtype=float)
    normal = known @ known.mT + np.eye(len(taps))
    normal *= 1 + 1e-9 * np.eye(len(taps))
    fitted = np.linalg.solve(normal, known @ codes[:, some, None]) * 2**_WEIGHT_BITS
    weights = np.rint(fitted).clip(-(2**15), 2**15 - 1).astype("<i2")
    total = np.full(codes.shape, 2 ** (_WEIGHT_BITS - 1), np.int32)
    for number, tap in enumerate(taps):
        total += weights[:, number].astype(np.int32) * tap
    errors = codes - (total >> _WEIGHT_BITS)
    # 0, -1, 1, -2 ... become 0, 1, 2, 3 ...
    folded = ((errors << 1) ^ (errors >> 31)).astype("<i4", copy=False).view("<u4")
    width = (int(folded.max()).bit_length() + 7) // 8
    planes = folded.view(np.uint8).reshape(-1, 4).T[:width]
    return np.concatenate([weights.ravel().view(np.uint8), *planes])


def _packed(data: Array, strategy: int = zlib.Z_DEFAULT_STRATEGY) -> str:
    packer = zlib.compressobj(1, strategy=strategy)
    return base64.b64encode(packer.compress(data.data) + packer.flush()).decode()


def listed(values: Array, digits: int = 4) -> list[float | None]:
    return [float(f"{value:.{digits}g}") if np.isfinite(value) else None for value in values]
