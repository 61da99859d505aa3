"""Several denoisers on the same noisy cubes."""

from hushcube.studies.comparison.results import Comparison
from hushcube.studies.comparison.run import compare

__all__ = ["Comparison", "compare"]
