"""What the page says, and the data that its script draws."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from hushcube.cube import Array, Floats, Raster
from hushcube.estimation import Survey
from hushcube.flags import Flag
from hushcube.report import display
from hushcube.report.change import MASKED, NONE_AFTER, NONE_BEFORE, Change, Samples
from hushcube.report.encoding import Scale, encode_parts, listed
from hushcube.report.evidence import Evidence, gather_evidence
from hushcube.report.known import KnownFaults
from hushcube.report.parts import Part, read_overview, read_parts
from hushcube.report.residual import ratio
from hushcube.report.spectra import Spectra, learn_spectra
from hushcube.report.verdict import Finding, Level, estimate_gain, judge
from hushcube.scene.naming import short_units

_MOST_COMPONENTS = 40
_AVERAGED_SAMPLES = 500_000
# A component of less variance is weak: its signal is at most three times the noise.
_WEAK_VARIANCE = 10


def page_content(
    change: Change,
    survey: Survey,
    notes: Sequence[str],
    flags: Raster | None,
    uncertainty: Raster | None,
) -> dict[str, Any]:
    usable = change.numbers
    if not len(usable):
        nothing = Finding(Level.DO_NOT_USE, "No band holds usable data, so nothing was changed.")
        return {"findings": [nothing], "notes": _story(change, survey, notes, filled=False)}
    overview = read_overview(change)
    scale = Scale.of(overview.samples, survey.measured_sigma)
    noise = np.where(survey.measured_sigma > 0, survey.measured_sigma, scale.unit)[usable]
    spectra = learn_spectra(overview.samples, usable, scale.origins[0, usable], noise)
    faults = KnownFaults.of(survey, usable)
    evidence = gather_evidence(change, spectra, faults)
    parts = read_parts(change, overview, evidence.pieces, flags, uncertainty)
    gain = estimate_gain(evidence, spectra, faults, _mean_variance(parts, spectra))
    findings = judge(evidence, spectra, faults, gain)
    rebuilt = _rebuilt(overview.samples, survey.bad_bands)
    packed, key = encode_parts(parts, scale)
    # The band that changed most for its contrast.
    first = usable[np.argmax(evidence.removed / spectra.contrast)]
    return {
        "findings": findings,
        "notes": _story(change, survey, notes, filled=bool(rebuilt)),
        "sigma": np.median(noise),
        "given": _given_sigma(survey, usable),
        "snr": np.median(np.abs(survey.mean[usable]) / noise),
        "gain": gain,
        "packed": packed,
        "data": {
            "shape": change.shape,
            "corner": change.corner,
            "first": int(next((f.bands[0] for f in findings if f.level and f.bands), first)),
            "flags": {flag.name: flag.value for flag in Flag},
            "states": {"MASKED": MASKED, "NONE_BEFORE": NONE_BEFORE, "NONE_AFTER": NONE_AFTER},
            "diverging": [list(bytes.fromhex(colour[1:])) for colour in display.DIVERGING],
            **_bands(change, rebuilt),
            **_curves(change, survey, evidence, spectra),
            **key,
        },
    }


def _story(change: Change, survey: Survey, notes: Sequence[str], filled: bool) -> dict[str, str]:
    """Each sentence, and the same with every band named."""
    in_full = dict(zip(survey.notes(filled), survey.notes(filled, in_full=True), strict=True))
    story = [*in_full, *notes]
    if absent := change.validity.absent_pixels - change.validity.fill_pixels:
        if change.caller_masked:
            story.append(f"{absent:,} pixels are masked or empty, and were left alone.")
        else:
            story.append(f"{absent:,} pixels hold no data. They are drawn hatched.")
    if not notes and (filtered := len(change.numbers)):
        story.append(f"The noise of {filtered:,} bands was measured and then filtered.")
    return {note: in_full.get(note, note) for note in story}


def _rebuilt(samples: Samples, bad_bands: list[int]) -> list[int]:
    """The bad bands that did not come back as they were."""
    before, after, state = (layer[..., bad_bands] for layer in samples)
    # Storing floats as integers rounds them.
    rounded = before.dtype.kind == "f" and after.dtype.kind != "f"
    with np.errstate(invalid="ignore", over="ignore"):
        same = np.isclose(before, after, rtol=1e-6, atol=1 if rounded else 0)
    changed = (state == NONE_BEFORE) | ((state == 0) & ~same)
    return list(compress(bad_bands, changed.any((0, 1))))


def _given_sigma(survey: Survey, usable: Array) -> float | None:
    given = not np.array_equal(survey.sigma, survey.measured_sigma)
    return float(np.median(survey.sigma[usable])) if given else None


def _mean_variance(parts: list[Part], spectra: Spectra) -> Floats | None:
    """Of the uncertainty in each usable band, in units of the noise."""
    held = [
        (part.uncertainty, part.samples.state) for part in parts if part.uncertainty is not None
    ]
    if not held:
        return None
    totals = np.zeros((2, len(spectra.bands)))
    for layers in held:
        uncertainty, state = (
            layer[:: 1 + layer.size // _AVERAGED_SAMPLES][..., spectra.bands] for layer in layers
        )
        known = (state == 0) & np.isfinite(uncertainty)
        totals += [
            np.sum((uncertainty / spectra.noise) ** 2, (0, 1), where=known),
            known.sum((0, 1)),
        ]
    return ratio(*totals)


def _bands(change: Change, rebuilt: list[int]) -> dict[str, Any]:
    cube, bad = change.before, change.validity.bad_bands
    numbers, wavelengths = range(cube.shape[2]), cube.wavelengths
    known = wavelengths is not None and np.isfinite(wavelengths).all() and np.ptp(wavelengths) > 0
    colours, true_colour = cube.colour_bands(change.numbers)
    return {
        "labels": [display.band_label(cube, band) for band in numbers],
        "wavelengths": listed(np.asarray(wavelengths), 7) if known else None,
        "wavelengthUnits": short_units(cube),
        "bad": {
            band: f"{'rebuilt from other bands' if band in rebuilt else 'left unchanged'} ({why})"
            for band, why in bad.items()
        },
        "rebuilt": rebuilt,
        "colour": {"bands": colours, "true": true_colour},
    }


def _curves(change: Change, survey: Survey, evidence: Evidence, spectra: Spectra) -> dict[str, Any]:
    def every_band(values: Floats, digits: int = 4) -> list[float | None]:
        full = np.full(change.shape[2], np.nan)
        full[spectra.bands] = values
        return listed(full, digits)

    variances = spectra.variances[:_MOST_COMPONENTS]
    return {
        "sigma": every_band(spectra.noise),
        "snr": every_band(np.abs(survey.mean[spectra.bands]) / spectra.noise),
        "removed": every_band(evidence.removed * spectra.noise),
        "neighbours": [every_band(values, 3) for values in evidence.neighbours],
        "components": [
            every_band(weights / spectra.noise, 6)
            for weights in spectra.components.T[:_MOST_COMPONENTS]
        ],
        "weakComponent": min(int(np.sum(variances > _WEAK_VARIANCE)), len(variances) - 1),
    }
