"""The faults that the survey found: they explain a residual that is not plain noise."""

from dataclasses import dataclass

import numpy as np

from hushcube.cube import Array, Flags
from hushcube.estimation import Survey
from hushcube.scene.lines import LINES

# Impulses in more of a band's samples than this shift the mean of its residual.
_DENSE_IMPULSES = 0.01
_OVERSTATED = 2


@dataclass(frozen=True, eq=False)
class KnownFaults:
    """Per usable band."""

    any_kind: Flags
    # (columns or rows, band): whole lines were meant to change.
    lines: Flags
    oblique: Flags
    # The repair itself leaves patches of one sign in the residual.
    patchy: Flags
    # The correlation of the noise between neighbouring pixels.
    correlation: float

    @classmethod
    def of(cls, survey: Survey, bands: Array) -> "KnownFaults":
        found = survey.as_dict()
        lines = np.zeros((2, len(bands)), bool)
        impulses = np.asarray(found["impulse_share"])[bands]
        oblique = np.isin(bands, (found["oblique_stripes"] or {}).get("bands", []))
        patchy = oblique | (impulses > _DENSE_IMPULSES)
        for stripes in found["stripes"]:
            lines[LINES.index(stripes["along"])] |= (struck := np.isin(bands, stripes["bands"]))
            patchy |= struck & stripes["gain"]
        if printed := found["reference_error"]:
            lines[LINES.index(printed["along"])] = True
        for dead in found["dead_lines"]:
            lines[LINES.index(dead["along"])] |= (struck := bands == dead["band"])
            patchy |= struck
        correlation = min((found["pixel_correlation"] or {}).values(), default=0)
        any_kind = lines.any(0) | oblique | (impulses > 0)
        # Where the filter was told of more noise than there is, stripes are no excuse.
        oblique &= (survey.sigma <= _OVERSTATED * survey.measured_sigma)[bands]
        return cls(any_kind, lines, oblique, patchy, max(correlation, 0))
