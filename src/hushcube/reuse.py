"""Treat a scene like another one, whose survey is at hand."""

from dataclasses import replace

import numpy as np

from hushcube.cube import Cube
from hushcube.diagnosis.faults import Faults
from hushcube.diagnosis.inspection import find_faults
from hushcube.errors import InputError
from hushcube.estimation import Survey, measure_scene, survey_scene
from hushcube.scene.tiles import Scene
from hushcube.scene.validity import find_validity
from hushcube.stats.moments import Moments
from hushcube.stats.statistics import Statistics


def reuse_survey(found: Survey, cube: Cube, room: int, *, repair: bool) -> Survey:
    """``found``'s model of the noise, the spectra of both scenes, and ``cube``'s own faults."""
    if len(found.sigma) != cube.shape[2]:
        raise InputError(
            f"the survey is of {len(found.sigma)} bands but this cube has {cube.shape[2]}: "
            "survey a cube from the same sensor, or leave survey= out"
        )
    validity = find_validity(cube)
    if found.statistics is None or not np.array_equal(validity.usable, found.scene.validity.usable):
        # The sums cover other bands, so only the noise levels carry over.
        own = survey_scene(Scene(cube, validity, room=room), repair=repair)
        sigma = np.where(found.sigma > 0, found.sigma, own.sigma)
        return survey_scene(own.scene, repair=repair, sigma=sigma)
    scene = Scene(cube, validity, found.scene.units, room)
    if found.faults and not repair:
        return survey_scene(scene, repair=False)
    faults = find_faults(scene, like=found.faults) if repair else Faults()
    own = measure_scene(scene, faults, found.sigma[validity.usable])
    assert own.statistics
    return replace(own, statistics=_joined(found.statistics, own.statistics))


def _joined(first: Statistics, own: Statistics) -> Statistics:
    """Both scenes as one, since a basis from the first alone would erase what is new in this."""
    if first.pixels == own.pixels and np.array_equal(first.mean, own.mean):
        return first
    both = Moments.pooled(Moments(part.pixels, part.mean, part.covariance) for part in (first, own))
    return replace(
        own,
        pixels=both.pixels,
        mean=both.mean,
        covariance=both.covariance,
        sigma=first.sigma,
        sample=own.sample + first.sample,
        absent=own.absent + first.absent,
    )
