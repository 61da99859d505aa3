"""A scene's faults as numbers for JSON, and in plain words."""

from typing import Any

import numpy as np

from hushcube.diagnosis.faults import Faults
from hushcube.scene.naming import name_bands
from hushcube.scene.tiles import Scene

_LINES = ("columns", "rows")


def fault_findings(faults: Faults, scene: Scene) -> dict[str, Any]:
    """With the cube's own band numbers and units."""
    usable, units = scene.validity.usable, scene.units

    def every_band(values: Any) -> list[float]:
        full = np.zeros(scene.cube.shape[2])
        full[usable] = values
        return [float(value) for value in full]

    share = sum((spikes.share for spikes in faults.spikes), np.zeros(len(usable)))
    if faults.rounds and (law := faults.rounds[-1].law):
        share[law.bands] += law.share
    growth = None
    if shot := faults.shot:
        gain = shot.gain * units.scale
        offset = shot.variance * units.scale**2 - gain * units.to_stored(shot.level)
        growth = {"gain": every_band(gain), "offset": every_band(offset)}
    return {
        "stripes": [
            {
                "along": along,
                "bands": usable[np.unique(np.concatenate([s.bands for s in found]))].tolist(),
                "gain": any(stripes.gain.any() for stripes in found),
            }
            for axis, along in enumerate(_LINES)
            if (
                found := [
                    s
                    for s in (*faults.shared, *faults.stripes, *faults.touch_ups)
                    if s.axis == axis
                ]
            )
        ],
        "oblique_stripes": faults.streaks
        and {
            "angle": faults.streaks.angle,
            "bands": usable[faults.streaks.patterns.any(axis=0)].tolist(),
        },
        "dead_lines": [
            {
                "along": _LINES[lines.axis],
                "band": int(usable[band]),
                "lines": np.flatnonzero(lines.dead[:, band]).tolist(),
            }
            for lines in faults.dead
            for band in np.flatnonzero(lines.dead.any(axis=0))
        ],
        "dead_pixel_share": faults.pixels.share if faults.pixels else 0.0,
        "impulse_share": every_band(share),
        "signal_dependent_noise": growth,
        "pixel_correlation": faults.spatial
        and dict(zip(_LINES, faults.spatial.correlation, strict=True)),
        "band_correlation": faults.spectral and faults.spectral.correlation,
    }


def fault_notes(faults: Faults, scene: Scene) -> list[str]:
    """What was found and what is done about it."""
    found, notes = fault_findings(faults, scene), []
    for stripes in found["stripes"]:
        kind = "Offset and gain stripes" if stripes["gain"] else "Stripes"
        notes.append(
            f"{kind} along the {stripes['along']}, removed: {name_bands(stripes['bands'])}."
        )
    if streaks := found["oblique_stripes"]:
        angle, bands = streaks["angle"], name_bands(streaks["bands"])
        notes.append(f"Stripes at {angle:.0f} degrees to the rows, removed: {bands}.")
    for along in _LINES:
        if dead := [lines for lines in found["dead_lines"] if lines["along"] == along]:
            count = sum(len(lines["lines"]) for lines in dead)
            bands = name_bands(lines["band"] for lines in dead)
            notes.append(f"Dead or stuck {along}, rebuilt ({count:,} in all): {bands}.")
    if dead_share := found["dead_pixel_share"]:
        notes.append(
            f"Dead pixels, rebuilt from their neighbours: {100 * dead_share:.2g} % of all."
        )
    if faults.fence:
        notes.append(
            "Some samples lie absurdly far out: those that no adjacent band shares are replaced."
        )
    if any(share := found["impulse_share"]):
        most = f"{100 * max(share):.2g} %"
        notes.append(
            f"Impulses, replaced (up to {most} of a band): {name_bands(np.flatnonzero(share))}."
        )
    if found["signal_dependent_noise"]:
        notes.append("The noise grows with the signal: its variance is evened out for filtering.")
    if pixels := found["pixel_correlation"]:
        notes.append(
            f"Adjacent pixels share noise (correlation {pixels['columns']:.2f} along columns, "
            f"{pixels['rows']:.2f} along rows): whitened for filtering."
        )
    if adjacent := found["band_correlation"]:
        notes.append(
            f"Adjacent bands share noise (correlation {adjacent:.2f}): whitened for filtering."
        )
    return notes
