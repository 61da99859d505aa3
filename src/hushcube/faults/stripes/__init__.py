"""Stripes: an offset and a gain for each line of the detector, at any angle across the image."""

from hushcube.faults.stripes.correction import Stripes, detect_along, detect_oblique

__all__ = ["Stripes", "detect_along", "detect_oblique"]
