"""How the cubes of a comparison are prepared and scored, and the words that say so."""

from collections.abc import Sequence
from dataclasses import dataclass

from hushcube._version import __version__
from hushcube.errors import OptionError
from hushcube.tiling.threads import thread_count

SCALES = {
    "peak": "Each cube is divided by its peak (in the JSON)",
    "range": "Each cube is scaled so that its clean values span 0 to 1",
    "bands": "Each band is scaled so that its clean values span 0 to 1",
}


@dataclass(frozen=True)
class Protocol:
    scale: str = "peak"
    noises: tuple[str, ...] = ()
    # Clean cubes get a quarter turn anticlockwise, and then only a central square of this side.
    turned_crop: int | None = None
    clips_estimates: bool = False

    def describe(self, seeds: Sequence[int], scored: bool) -> list[str]:
        lines = []
        if self.turned_crop:
            lines.append(
                "Each cube is turned anticlockwise by a right angle and cut to its central "
                f"{self.turned_crop}x{self.turned_crop} pixels, if it is larger."
            )
        if scored:
            clipped = "are clipped to 0..1" if self.clips_estimates else "are not clipped"
            lines.append(f"{SCALES[self.scale]}. Estimates {clipped}.")
            lines.append(
                "Scores are means over bands at a peak of 1, then over cubes and seeds. SSIM has "
                "the Gaussian window. ERGAS is Wald's; ERGAS (paper) leaves the band mean "
                "unsquared."
            )
        else:
            lines.append(
                "There is no reference, so the residual is measured, as medians over bands: its "
                "size over the estimated noise (1 is ideal), and its correlation between "
                "neighbouring pixels (0 for white noise; lost detail raises it)."
            )
        if seeds:
            spread = " ± is the standard deviation between seeds." if len(seeds) > 1 else ""
            lines.append(f"Seeds: {', '.join(map(str, seeds))}.{spread}")
        lines.append(
            "Every method gets the same noisy cube and is not told the noise. Seconds are wall "
            "time for one cube, noise estimate included "
            f"(hushcube {__version__}, threads: {thread_count()})."
        )
        return lines


PROTOCOLS = {
    # The evaluation of QRNN3D (Wei, Fu and Huang 2020), as its MATLAB scripts have it.
    "icvl": Protocol(
        scale="range",
        noises=(
            *(f"gaussian:{sigma}/255" for sigma in (30, 50, 70)),
            "blind",
            *(f"case{number}" for number in range(1, 6)),
        ),
        turned_crop=512,
        clips_estimates=True,
    ),
}


def find_protocol(name: str | None) -> Protocol:
    if name is None:
        return Protocol()
    if name.strip().lower() not in PROTOCOLS:
        raise OptionError(f"unknown protocol {name!r}: choose {' or '.join(PROTOCOLS)}")
    return PROTOCOLS[name.strip().lower()]
