"""A run: check what the user gave, settle whatever needs the whole scene, then stream the tiles."""

import logging
import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from hushcube._version import __version__
from hushcube.band_axis import warn_if_misplaced
from hushcube.calibration.camera import Camera
from hushcube.cube import Array, Cube
from hushcube.errors import InputError, OptionError
from hushcube.estimation import Estimate, Survey, estimate
from hushcube.faults.evidence import Hints
from hushcube.faults.table import REPAIRS, check_repairs
from hushcube.filtering import Filter, Piece
from hushcube.formats.casting import parse_dtype
from hushcube.job import Job
from hushcube.methods.contract import Footprint
from hushcube.methods.options import check_options
from hushcube.methods.table import find_method
from hushcube.options import spell
from hushcube.scene.validity import Validity
from hushcube.targets import protect_targets
from hushcube.tiling.engine import run_tiles
from hushcube.tiling.layout import (
    BASE_BYTES,
    Layout,
    lay_out,
    memory_budget,
    streaming_threads,
    survey_room,
)
from hushcube.tiling.threads import at_most, single_threaded_blas
from hushcube.tiling.windows import Window

log = logging.getLogger(__name__)

Signatures = ArrayLike | str | PathLike[str]
Sigma = ArrayLike | str | PathLike[str]
Lent = Survey | str | PathLike[str]
Repair = bool | str | Iterable[str]

# By default the noise that is left in adds this share to the squared error, or 0.06 dB. It keeps
# the bands' covariance invertible, which detectors need.
_LEFTOVER_COST = 0.014
# A cube whose error stays above this share of its noise's variance is nearly clean. Faint targets
# then matter more than decibels, and up to this share of the noise is left in.
_NEARLY_CLEAN, _MOST_LEFTOVER = 0.12, 0.15
# In steps of an integer type: with less noise, rounding the result would erase signal.
_LEAST_ROUNDED_NOISE = 1.0
# The corrections' reaches fade long before their ends.
_WIDEST_HALO = 24
# What the survey's matrices hold for each pair of bands.
_BAND_PAIR_BYTES = 110
_UNCERTAINTY_COPIES = 6
_DIRECTIONS = {"columns": 0.0, "rows": 90.0}


@dataclass(frozen=True, eq=False)
class Recipe:
    """The arguments of ``restore`` besides the cube."""

    method: str = "auto"
    options: dict[str, Any] = field(default_factory=dict)
    survey: Lent | None = None
    sigma: Sigma | None = None
    strength: float | None = None
    repair: Repair | None = None
    stripes: str | float | None = None
    fill: bool = False
    keep: Signatures | None = None
    dtype: DTypeLike | None = None
    memory: int | str | None = None
    dark: Any = None
    white: Any = None

    @classmethod
    def of(cls, method: str, **settings: Any) -> "Recipe":
        """Sort keyword arguments into those of ``denoise`` itself and those of the method."""
        own = {field.name for field in fields(cls)} - {"method", "options"}
        options = {key: value for key, value in settings.items() if key not in own}
        return cls(method, options, **{key: settings[key] for key in own & set(settings)})


@dataclass(frozen=True, eq=False)
class Run:
    """A scene that has been surveyed and planned, and waits for its tiles to be filtered."""

    survey: Survey
    job: Job
    # The result's metadata.
    like: Cube
    # What was found and done, in plain words. Streaming adds to them.
    notes: list[str]

    def stream(
        self,
        emit: Callable[[Window, Piece], None],
        layers: tuple[str, ...] = (),
        client: Any = None,
    ) -> None:
        job, given_back, removed = self.job, set[int](), []

        def take(window: Window, piece: Any) -> None:
            if job.layout.blends:
                piece = (job(window, None, layers) if layers else Piece(piece))._replace(
                    values=piece
                )
            if piece.removed is not None:
                given_back.update(job.scene.validity.usable[piece.given_back].tolist())
                removed.append(np.median(piece.removed))
            emit(window, piece)

        work = partial(job.layer, "values") if job.layout.blends else partial(job, layers=layers)
        run_tiles(job.layout, work, job.mix, take, client)
        if given_back:
            where = " in some tiles" * (len(job.layout.windows) > 1)
            bands = self.survey.names(given_back)
            self.say(f"Given back unfiltered{where}, to avoid harm: {bands}.")
        self.conclude(float(np.mean(removed)) if removed else None)

    def say(self, note: str) -> None:
        self.notes.append(note)
        log.info(note)

    def conclude(self, removed: float | None) -> None:
        """Sum the run up. ``removed`` is the typical share of the noise's variance that went."""
        if (how := self.job.filter) is None or self.survey.typical is None:
            return
        noise, ratio = self.survey.typical
        line = f"Noise {noise:.3g} (SNR {ratio:.3g}) in the median band"
        error = how.plan.expected_error()
        if removed is not None and removed < 0.1:
            line += "; the filter changed next to nothing"
        elif error is not None or removed is not None:
            error = (
                abs(1 - (removed or 0)) if error is None else error + (1 - error) * how.leftover**2
            )
            line += f"; estimated gain in SNR {-10 * np.log10(np.clip(error, 1e-3, 1)):.1f} dB"
        self.say(f"{line}; repairs: {', '.join(self.survey.repairs) or 'none'}.")


def calibrated(
    cube: Cube, dark: Any, white: Any, band_axis: int | None = None
) -> tuple[Cube, Camera | None]:
    """The cube that a run starts from, and what the references say if there are any."""
    camera = Camera.of(cube, dark, white, band_axis)
    return cube if camera is None else camera.calibrate(cube), camera


def prepare(
    cube: Cube,
    recipe: Recipe,
    camera: Camera | None = None,
    bare: bool = False,
    uncertain: bool = False,
) -> Run:
    """``cube`` and ``camera`` are what ``calibrated`` gave for the recipe's references.

    ``bare`` says that the cube is only an array, whose integers are no file's storage.
    ``uncertain`` leaves each tile the memory for its uncertainty.
    """
    method, fill, strength = find_method(recipe.method), recipe.fill, recipe.strength
    options = check_options(method, recipe.options)
    repair = method.repairs if recipe.repair is None else recipe.repair
    budget, signatures = memory_budget(recipe.memory), _load(recipe.keep, cube)
    asked_type = None if recipe.dtype is None else parse_dtype(recipe.dtype)
    if strength is not None and not (
        isinstance(strength, int | float | np.number) and 0 <= strength <= 1
    ):
        raise OptionError(f"strength must lie between 0 and 1, not {strength!r}")
    if cube.shape[2] == 1:
        raise InputError("this is a 2-D image of one band: hushcube needs a cube of several bands")
    sigma, like = _sigma(recipe.sigma, cube), recipe.survey
    like = Survey.load(like) if isinstance(like, str | PathLike) else like
    found = survey_cube(cube, budget, repair, recipe.stripes, sigma, like, camera)
    # Any noise that is left in lies outside a shared basis.
    if strength is None and like is not None and like.basis is not None:
        strength = 1
    notes, how, footprint = found.survey.notes(fill), None, method.footprint
    if found.statistics is None or found.values is None:
        notes.append("No band varies, so there is nothing to denoise.")
    else:
        targets = None if signatures is None else protect_targets(signatures, found)
        plan = method.plan(found.statistics, **options)
        options, footprint = options | plan.settings(), plan.footprint() or footprint
        if strength is None and (error := plan.expected_error()) is not None:
            strength = _default_strength(error)
        leftover = 0.0 if strength is None else 1 - float(strength)
        how = Filter(
            plan,
            found.statistics.sigma,
            found.values,
            targets,
            leftover,
            method.repairs,
            found.photon_counts,
        )
    extra_copies = 3 * (signatures is not None) + fill + _UNCERTAINTY_COPIES * uncertain
    layout = _layout(found, footprint, budget, extra_copies)
    if layout.blends:
        notes.append(
            f"{method.name} cannot take the whole scene within the memory limit: "
            f"it ran on {len(layout.windows)} tiles, blended where they overlap."
        )
    dtype = asked_type or _default_type(cube, found, bare)
    if not (asked_type or bare) and dtype.kind != cube.data.dtype.kind:
        notes.append(
            f"Stored as {dtype}: the noise is under one count, so rounding would erase signal. "
            f"Give --dtype {cube.data.dtype.name} to round."
        )
    _warn_of_loss(found.scene.validity, cube.data.dtype, dtype)
    chosen: dict[str, Any] = {
        "repair": bool(repair),
        "repaired": tuple(found.survey.repairs) or None,
    }
    chosen |= {"sigma": sigma, "strength": strength, "stripes": recipe.stripes}
    chosen |= {
        "fill": fill or None,
        **options,
        "keep": None if signatures is None else len(signatures),
    }
    record = " ".join(f"{key}={spell(value)}" for key, value in chosen.items() if value is not None)
    job = Job(found.scene, found.chain, how, layout, dtype, fill)
    run = Run(found.survey, job, job.like(f"hushcube {__version__} {method.name} {record}"), [])
    for note in notes:
        run.say(note)
    return run


def survey_cube(
    cube: Cube,
    budget: int,
    repair: Repair,
    stripes: str | float | None = None,
    sigma: ArrayLike | None = None,
    like: Survey | None = None,
    camera: Camera | None = None,
    spectra: bool = False,
) -> Estimate:
    if not isinstance(like, Survey | None):
        raise OptionError("survey must be what hushcube.survey() returned, or a saved survey")
    named = check_repairs(repair) if isinstance(repair, Iterable) else frozenset[str]()
    repairs = named if isinstance(repair, Iterable) or not repair else REPAIRS
    if stripes is not None and "stripes" not in repairs:
        raise OptionError("stripes has no effect unless they are repaired: add them to --repairs")
    hints = Hints(None if stripes is None else _direction(stripes), named, camera)
    if (lacking := BASE_BYTES + _BAND_PAIR_BYTES * cube.shape[2] ** 2 - budget) > 0:
        raise OptionError(
            f"the memory limit is too low for {cube.shape[2]} bands: "
            f"raise it by {-(-lacking // 1_000_000)}MB or more"
        )
    warn_if_misplaced(cube)
    with single_threaded_blas(), at_most(streaming_threads(budget)):
        return estimate(cube, survey_room(budget), repairs, hints, sigma, like, spectra)


def _default_strength(error: float) -> float:
    cost = _LEFTOVER_COST * max(error / _NEARLY_CLEAN, 1) ** 2
    return round(1 - min(math.sqrt(cost * error), _MOST_LEFTOVER), 3)


def _direction(stripes: str | float) -> float:
    text = str(stripes).strip().lower()
    try:
        if np.isfinite(degrees := _DIRECTIONS[text] if text in _DIRECTIONS else float(text)):
            return degrees
    except ValueError:
        pass
    raise OptionError(f"stripes must be columns, rows or an angle in degrees, not {stripes!r}")


def _sigma(given: Sigma | None, cube: Cube) -> ArrayLike | None:
    """Text is a number if it reads as one, and else the path of a table."""
    if not isinstance(given, str | PathLike):
        return given
    with suppress(ValueError):
        return float(str(given))
    if not Path(given).expanduser().exists():
        raise OptionError(f"sigma is {given}: give a number like 0.5, or a table's path")
    from hushcube.formats.band_values import read_sigma

    return read_sigma(given, cube)


def _default_type(cube: Cube, found: Estimate, bare: bool) -> np.dtype[Any]:
    """The input's, unless that would round signal away; then the least float that holds it."""
    own, validity = parse_dtype(cube.data.dtype), found.scene.validity
    if own.kind == "f":
        return own
    sigma = found.survey.sigma[validity.usable]
    if not bare and (not len(sigma) or np.median(sigma) >= _LEAST_ROUNDED_NOISE):
        return own
    # float32 has 24 bits, of which the noise should get four.
    coarse = np.maximum(abs(validity.low), abs(validity.high)) > 2**20 * np.maximum(sigma, 1)
    return np.dtype(np.float64 if coarse.any() else np.float32)


def _warn_of_loss(validity: Validity, source: np.dtype[Any], target: np.dtype[Any]) -> None:
    if target == source or target.kind == "f" or not len(validity.usable):
        return
    low, high, limits = validity.low.min(), validity.high.max(), np.iinfo(target)
    if low < limits.min or high > limits.max or (source.kind == "f" and high - low < 16):
        log.warning(
            "The samples run from %g to %g and are not rescaled: %s clips or rounds away much "
            "of that, where float32 would not.",
            low,
            high,
            target,
        )


def _load(keep: Signatures | None, cube: Cube) -> Array | None:
    if keep is None:
        return None
    if isinstance(keep, str | PathLike):
        from hushcube.formats.spectra import read_spectra

        return read_spectra(keep, cube)
    signatures = np.atleast_2d(np.asarray(keep, float))
    if signatures.ndim != 2 or signatures.shape[1] != cube.shape[2] or not len(signatures):
        raise OptionError(f"keep must have shape (n, {cube.shape[2]}), not {signatures.shape}")
    return signatures


def _layout(found: Estimate, footprint: Footprint, budget: int, extra_copies: int) -> Layout:
    cube, faults = found.scene.cube, found.chain
    # The stored tile, a finished one that waits its turn, the masks, and the corrected tile.
    copies = footprint.copies + extra_copies + cube.data.dtype.itemsize / 2
    copies += 0.5 * found.scene.validity.has_gaps + 5 * bool(faults)
    return lay_out(
        cube.shape,
        budget=budget - footprint.fixed_bytes,
        pixel_bytes=4 * cube.shape[2] * copies + footprint.pixel_bytes,
        halo=None
        if footprint.halo is None
        else max(footprint.halo, min(faults.halo, _WIDEST_HALO)),
        align=footprint.align,
    )
