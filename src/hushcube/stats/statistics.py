"""What a method may know about the whole scene."""

from dataclasses import dataclass

from hushcube.cube import Flags, Floats


@dataclass(frozen=True, eq=False)
class Statistics:
    """Sums over the valid pixels, in the bands and units of the tiles that the method gets."""

    # (rows, cols, bands) of the whole scene.
    shape: tuple[int, int, int]
    # Those with data, and how many of them the mean and the covariance are from.
    scene_pixels: int
    pixels: int
    mean: Floats
    # Centred, and divided by ``pixels``.
    covariance: Floats
    # The deviation of the noise in each band; always positive.
    sigma: Floats
    # Finite float32 tiles spread over the scene; the whole cube alone when it is small.
    sample: tuple[Floats, ...]
    # For each sample tile, its pixels that only mirror others; None where all are real.
    absent: tuple[Flags | None, ...]
    wavelengths: Floats | None = None
