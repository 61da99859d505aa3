"""``denoise``: survey the scene once, then mend, filter and put the masks back tile by tile."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from hushcube._version import __version__
from hushcube.band_axis import warn_if_misplaced
from hushcube.containers import as_cube, is_lazy, unwrap
from hushcube.cube import Array, Cube
from hushcube.errors import InputError, OptionError
from hushcube.estimation import Survey, survey_scene
from hushcube.formats.casting import parse_dtype
from hushcube.job import Job
from hushcube.methods.contract import Footprint
from hushcube.methods.options import check_options
from hushcube.methods.table import find_method
from hushcube.options import spell
from hushcube.reuse import reuse_survey
from hushcube.scene.tiles import Scene
from hushcube.scene.validity import Validity, find_validity
from hushcube.targets import protect_targets
from hushcube.tiling.engine import lazy_tiles, run_tiles
from hushcube.tiling.layout import Layout, lay_out, memory_budget, streaming_threads, survey_room
from hushcube.tiling.threads import at_most, single_threaded_blas
from hushcube.tiling.windows import Window

log = logging.getLogger(__name__)

Signatures = ArrayLike | str | PathLike[str]


def survey(cube: Any, *, repair: bool = True, memory: int | str | None = None) -> Survey:
    """Diagnose a scene: noise per band, bad bands, stripes and other faults.

    Args:
        cube: Anything that ``denoise`` takes.
        repair: Look for sensor faults, and measure the noise that is left once they are mended.
        memory: The most memory to use, in bytes or like ``"1GB"``.

    Example:
        >>> import numpy as np, hushcube as hc
        >>> noise = np.random.default_rng(0).normal(0, 2, (64, 64, 30))
        >>> round(float(np.median(hc.survey(noise).sigma)), 1)
        2.0
    """
    return _survey(as_cube(cube), memory_budget(memory), None, repair, None)


def denoise(
    cube: Any,
    method: str = "auto",
    *,
    survey: Survey | None = None,
    sigma: ArrayLike | None = None,
    repair: bool | None = None,
    fill: bool = False,
    keep: Signatures | None = None,
    dtype: DTypeLike | None = None,
    memory: int | str | None = None,
    **options: Any,
) -> Any:
    """Remove the noise from a cube, and return the same kind of object.

    Missing samples and bad bands are left out of every statistic and come back as they were.

    Args:
        cube: A (rows, cols, bands) NumPy, masked or Dask array, a ``Cube``, or an xarray
            ``DataArray`` with a dimension named like ``band``. Dask input gives a lazy result.
        method: A name from ``hushcube methods``.
        survey: The diagnosis of another scene from the same sensor, to treat both alike.
        sigma: The noise's deviation in the cube's units, for all bands or for each, in place of
            the estimate. Higher removes more.
        repair: Mend stripes, dead lines, impulses, and signal-dependent or correlated noise first.
            On for ``auto``, ``nonlocal`` and ``eigennet``; off for the published methods.
        fill: Rebuild missing samples and bad bands from the pixel's other bands.
        keep: Target signatures, as (n, bands) or a CSV file or ENVI spectral library, whose
            matched-filter responses pass unchanged.
        dtype: The result's type. By default a ``Cube`` keeps its own, and so does an array of
            floats; an array of integers becomes float32.
        memory: The most memory to use besides the input and the result, like ``"1GB"``.
        **options: The method's own options.

    Example:
        >>> import numpy as np, hushcube as hc
        >>> clean = np.linspace(0, 1, 40 * 40).reshape(40, 40, 1) * np.linspace(1, 2, 30)
        >>> noisy = clean + np.random.default_rng(0).normal(0, 0.1, clean.shape)
        >>> bool(np.std(hc.denoise(noisy) - clean) < 0.02)
        True
    """
    source, dress = unwrap(cube)
    if dtype is None and not isinstance(cube, Cube) and source.data.dtype.kind != "f":
        dtype = np.float32
    recipe = Recipe(method, options, survey, sigma, repair, fill, keep, dtype, memory)
    run = prepare(source, recipe)
    job = run.job
    if is_lazy(source.data):
        work = job.without_data()
        data = lazy_tiles(job.layout, work, work.mix, source.data, job.dtype)
    elif len(job.layout.windows) == 1:
        data = job(Window.whole(source.shape))
    else:
        data = np.empty(source.shape, job.dtype)
        run.stream(lambda window, block: data.__setitem__(window.slices, block))
    return dress(replace(run.like, data=data))


@dataclass(frozen=True, eq=False)
class Recipe:
    """The arguments of ``denoise`` besides the cube."""

    method: str = "auto"
    options: dict[str, Any] = field(default_factory=dict)
    survey: Survey | None = None
    sigma: ArrayLike | None = None
    repair: bool | None = None
    fill: bool = False
    keep: Signatures | None = None
    dtype: DTypeLike | None = None
    memory: int | str | None = None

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
    # What was found and done, in plain words.
    notes: list[str]

    def stream(self, emit: Callable[[Window, Array], None], client: Any = None) -> None:
        run_tiles(self.job.layout, self.job, self.job.mix, emit, client)


def prepare(cube: Cube, recipe: Recipe) -> Run:
    """Check everything that the user gave, then settle whatever needs the whole scene."""
    method, sigma, fill = find_method(recipe.method), recipe.sigma, recipe.fill
    options = check_options(method, recipe.options)
    repair = method.repairs if recipe.repair is None else recipe.repair
    budget, signatures = memory_budget(recipe.memory), _load(recipe.keep, cube)
    stored_type = parse_dtype(cube.data.dtype if recipe.dtype is None else recipe.dtype)
    if cube.shape[2] == 1:
        raise InputError("this is a 2-D image of one band: hushcube needs a cube of several bands")
    found = _survey(cube, budget, recipe.survey, repair, sigma)
    scene, faults, statistics = found.scene, found.faults, found.statistics
    notes, plan, targets, footprint = found.notes(fill), None, None, method.footprint
    if statistics is None:
        notes.append("No band varies, so there is nothing to denoise.")
    else:
        if signatures is not None:
            targets = protect_targets(signatures, found)
        plan = method.plan(statistics, **options)
        options, footprint = options | plan.settings(), plan.footprint() or footprint
    layout = _layout(found, footprint, budget, extra_copies=2 * (targets is not None) + fill)
    if layout.blends:
        notes.append(
            f"{method.name} cannot take the whole scene within the memory limit: "
            f"it ran on {len(layout.windows)} tiles, blended where they overlap."
        )
    for note in notes:
        log.info(note)
    _warn_of_loss(scene.validity, cube.data.dtype, stored_type)
    chosen = {"repair": repair, "sigma": sigma, "fill": fill or None, **options}
    chosen["keep"] = None if signatures is None else len(signatures)
    record = " ".join(f"{key}={spell(value)}" for key, value in chosen.items() if value is not None)
    job = Job(scene, faults, plan, targets, layout, stored_type, fill)
    return Run(found, job, job.like(f"hushcube {__version__} {method.name} {record}"), notes)


def _survey(
    cube: Cube, budget: int, found: Survey | None, repair: bool, sigma: ArrayLike | None
) -> Survey:
    if not isinstance(found, Survey | None):
        raise OptionError("survey must be what hushcube.survey() returned")
    warn_if_misplaced(cube)
    with single_threaded_blas(), at_most(streaming_threads(budget)):
        room = survey_room(budget)
        if found is None or sigma is not None:
            return survey_scene(
                Scene(cube, find_validity(cube), room=room), repair=repair, sigma=sigma
            )
        return reuse_survey(found, cube, room, repair=repair)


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


def _layout(found: Survey, footprint: Footprint, budget: int, extra_copies: int) -> Layout:
    cube, faults = found.scene.cube, found.faults
    # The stored tile, a finished one that waits its turn, the masks, and the mended tile.
    copies = footprint.copies + extra_copies + cube.data.dtype.itemsize / 2
    copies += 0.5 * found.scene.validity.has_gaps + 2 * bool(faults)
    return lay_out(
        cube.shape,
        budget=budget - footprint.fixed_bytes,
        pixel_bytes=4 * cube.shape[2] * copies + footprint.pixel_bytes,
        # Both reaches fade long before their ends, so they need not be added.
        halo=None if footprint.halo is None else max(footprint.halo, faults.halo),
        align=footprint.align,
    )
