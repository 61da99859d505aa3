"""``nonlocal``: groups of similar patches of the eigen-images, filtered from coarse to fine."""

from functools import partial

from hushcube.cube import Floats
from hushcube.methods.contract import Plan
from hushcube.methods.subspace.basis import Basis
from hushcube.methods.subspace.groups import GroupPass, filter_groups
from hushcube.methods.subspace.plan import SubspacePlan, basis_of, repays_effort
from hushcube.methods.subspace.pyramid import shrink_pyramid
from hushcube.stats.statistics import Statistics

# The passes at full size, then after each halving. Each is the next one's pilot, and as the pilot
# improves, smaller groups serve better.
Passes = tuple[tuple[GroupPass, ...], ...]
THOROUGH: Passes = (
    (GroupPass(64, 4, 0.8), GroupPass(40, 3, 0.8), GroupPass(16, 2, 1.0)),
    *[(GroupPass(40, 3, 0.6), GroupPass(16, 3, 0.6))] * 3,
)
# Far above the noise, these few groups lose only 0.04 dB against the next.
LIGHT: Passes = ((GroupPass(32, 6, 1.0),), *[(GroupPass(32, 8, 0.7),)] * 2)
DENSE_LIGHT: Passes = ((GroupPass(32, 4, 1.0),), *[(GroupPass(32, 4, 0.6),)] * 2)
# Groups for the later components too would gain 0.2 dB on real cubes, in nearly twice the time.
_GROUPED = 42


def plan(statistics: Statistics) -> Plan:
    """Filter the scene's eigen-images by their self-similarity. It needs no training."""
    basis = basis_of(statistics)
    return nonlocal_plan(statistics, basis, thorough=repays_effort(statistics, basis))


def nonlocal_plan(statistics: Statistics, basis: Basis | None, *, thorough: bool) -> Plan:
    passes, path = (THOROUGH, "thorough") if thorough else (LIGHT, "light")
    return SubspacePlan.of(statistics, basis, partial(clean_nonlocally, passes=passes), path)


def clean_nonlocally(images: Floats, passes: Passes) -> Floats:
    def refine(noisy: Floats, estimate: Floats, level: int) -> Floats:
        for settings in passes[level] if level < len(passes) else ():
            estimate[:_GROUPED] = filter_groups(noisy[:_GROUPED], estimate[:_GROUPED], settings)
        return estimate

    return shrink_pyramid(images, refine=refine)
