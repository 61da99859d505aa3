"""The table of faults, in the order of their repair. It feeds the survey and the contract test."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hushcube.errors import OptionError
from hushcube.faults import (
    band_correlation,
    clipping,
    dead,
    impulses,
    reference_error,
    references,
    spikes,
    uneven_noise,
)
from hushcube.faults.contract import Correction, Finding
from hushcube.faults.evidence import Evidence

# Too small a scene cannot tell its faults from its content.
_FEWEST_PIXELS = 200
_FEWEST_BANDS = 3
# Below this share of the scene's standard deviation, noise is the rounding of float32.
_NOISELESS = 1e-4
# The repairs that judge a sample by the other bands.
_BY_OTHER_BANDS = ("noise",)


class Fault(NamedTuple):
    name: str
    # What ``--repairs`` calls it.
    repair: str
    detect: Callable[[Evidence], Correction | None]


FAULTS = (
    Fault("references", "noise", references.detect_saturation),
    Fault("references", "dead", references.detect_bad_elements),
    Fault("dead columns", "dead", partial(dead.detect_lines, axis=0)),
    Fault("dead rows", "dead", partial(dead.detect_lines, axis=1)),
    Fault("dead pixels", "dead", dead.detect_pixels),
    Fault("impulses", "impulses", impulses.detect),
    Fault("clipping", "noise", clipping.detect),
    Fault("spikes", "impulses", spikes.detect),
    Fault("references", "stripes", reference_error.detect),
    Fault("oblique stripes", "stripes", references.detect_oblique),
    Fault("column stripes", "stripes", partial(references.detect_along, axis=0)),
    Fault("row stripes", "stripes", partial(references.detect_along, axis=1)),
    Fault("dead columns", "dead", partial(dead.predict_again, axis=0)),
    Fault("dead rows", "dead", partial(dead.predict_again, axis=1)),
    Fault("shot noise", "noise", references.detect_growth),
    Fault("references", "noise", references.detect_level),
    Fault("uneven noise", "noise", uneven_noise.detect),
    # Stripes and uneven noise hide the smaller ones.
    Fault("spikes", "impulses", spikes.detect_again),
    Fault("pixel correlation", "noise", references.detect_correlation),
    Fault("band correlation", "noise", band_correlation.detect),
)
REPAIRS = frozenset(fault.repair for fault in FAULTS)


def check_repairs(names: str | Iterable[str]) -> frozenset[str]:
    """From a list of names, or one text with commas."""
    listed = names.replace(";", ",").replace(",", " ").split() if isinstance(names, str) else names
    chosen = frozenset(str(name).strip().lower() for name in listed)
    if unknown := sorted(chosen - REPAIRS):
        raise OptionError(
            f"unknown repair {unknown[0]!r}: choose from {', '.join(sorted(REPAIRS))}"
        )
    return chosen


def find_faults(evidence: Evidence, repairs: frozenset[str]) -> Evidence:
    """Try each fault in turn, on the sample rid of those before it."""
    if not repairs or evidence.pixels < _FEWEST_PIXELS or evidence.bands < _FEWEST_BANDS:
        return evidence
    evidence = replace(evidence, searched=True)
    if np.median(evidence.model.sigma / (evidence.glance.std(axis=0) + 1e-30)) < _NOISELESS:
        return evidence
    for fault in FAULTS:
        blind = fault.repair in _BY_OTHER_BANDS and not evidence.residuals_are_noise
        if fault.repair in repairs and not blind and (correction := fault.detect(evidence)):
            evidence = evidence.after(correction)
    return evidence


def summarise(findings: Iterable[Finding], bands: int) -> dict[str, Any]:
    """Every key, found or not, in plain lists and numbers."""
    data: dict[str, Any] = {
        **{key: [] for key in ("stripes", "dead_lines", "clipped_bands", "left_alone")},
        **dict.fromkeys(("oblique_stripes", "signal_dependent_noise", "uneven_noise")),
        **dict.fromkeys(("pixel_correlation", "band_correlation")),
        "dead_pixel_share": 0.0,
        "impulse_share": np.zeros(bands),
    }
    for key, found, *_ in findings:
        data[key] = found if data.get(key) is None else data[key] + found
    return data | {"impulse_share": data["impulse_share"].tolist()}
