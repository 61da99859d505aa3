"""``restore`` and ``denoise``: survey the scene once, then correct, filter and guard each tile."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from os import PathLike
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from hushcube.containers import Dress, is_lazy, unwrap
from hushcube.cube import Array, Cube
from hushcube.estimation import Survey
from hushcube.filtering import Piece
from hushcube.layers import Layer, layer_like
from hushcube.run import (
    Lent,
    Recipe,
    Repair,
    Run,
    Sigma,
    Signatures,
    calibrated,
    prepare,
    survey_cube,
)
from hushcube.sharing import share
from hushcube.tiling.engine import lazy_tiles
from hushcube.tiling.layout import memory_budget
from hushcube.tiling.windows import Window

if TYPE_CHECKING:
    from dask.array import Array as DaskArray
    from xarray import DataArray

Masked = np.ma.MaskedArray[Any, np.dtype[Any]]
# A result is of its input's kind.
Kind = TypeVar("Kind", Cube, Masked, Array, "DataArray", "DaskArray")
Held = TypeVar("Held")
Reference = Cube | ArrayLike | str | PathLike[str]


def survey(
    cube: Cube | ArrayLike,
    *,
    repair: Repair = True,
    stripes: str | float | None = None,
    dark: Reference | None = None,
    white: Reference | None = None,
    band_axis: int | None = None,
    memory: int | str | None = None,
) -> Survey:
    """Diagnose a scene: noise per band, bad bands, stripes and other faults.

    Args:
        cube: Anything that ``denoise`` takes.
        repair: Look for sensor faults, and measure the noise left once they are repaired.
        stripes: As for ``denoise``.
        dark: As for ``denoise``.
        white: As for ``denoise``. The survey is then of the reflectance.
        band_axis: Which axis of an array holds the bands, if not the last.
        memory: The most memory to use, in bytes or like ``"1GB"``.

    Example:
        >>> import numpy as np, hushcube as hc
        >>> noise = np.random.default_rng(0).normal(0, 2, (64, 64, 30))
        >>> round(float(np.median(hc.survey(noise).sigma)), 1)
        2.0
    """
    source, camera = calibrated(unwrap(cube, band_axis)[0], dark, white, band_axis)
    return survey_cube(source, memory_budget(memory), repair, stripes, camera=camera).survey


def shared_survey(
    cubes: Iterable[Cube | ArrayLike],
    *,
    repair: Repair = True,
    stripes: str | float | None = None,
    dark: Reference | None = None,
    white: Reference | None = None,
    band_axis: int | None = None,
    memory: int | str | None = None,
) -> Survey:
    """Fit one noise model and one spectral basis to many captures from one sensor.

    Whatever is denoised with the result as its ``survey`` lies in the same subspace. The captures
    are read one at a time. The other arguments are those of ``survey``.

    Example:
        >>> import numpy as np, hushcube as hc
        >>> rng = np.random.default_rng(0)
        >>> spectra = rng.random((2, 30))
        >>> captures = rng.random((2, 40, 40, 1)) * spectra[:, None, None]
        >>> captures += rng.normal(0, 0.02, captures.shape)
        >>> hc.shared_survey(captures).basis.shape
        (2, 30)
    """
    budget = memory_budget(memory)
    sources = (calibrated(unwrap(cube, band_axis)[0], dark, white, band_axis) for cube in cubes)
    return share(
        survey_cube(source, budget, repair, stripes, camera=camera, spectra=True)
        for source, camera in sources
    )


@overload
def denoise(
    cube: Kind,
    method: str = "auto",
    *,
    survey: Lent | None = None,
    sigma: Sigma | None = None,
    strength: float | None = None,
    repair: Repair | None = None,
    stripes: str | float | None = None,
    dark: Reference | None = None,
    white: Reference | None = None,
    fill: bool = False,
    keep: Signatures | None = None,
    dtype: DTypeLike | None = None,
    band_axis: int | None = None,
    memory: int | str | None = None,
    **options: Any,
) -> Kind: ...
@overload
def denoise(cube: ArrayLike, method: str = ..., **settings: Any) -> Array: ...
def denoise(
    cube: Any,
    method: str = "auto",
    *,
    survey: Lent | None = None,
    sigma: Sigma | None = None,
    strength: float | None = None,
    repair: Repair | None = None,
    stripes: str | float | None = None,
    dark: Reference | None = None,
    white: Reference | None = None,
    fill: bool = False,
    keep: Signatures | None = None,
    dtype: DTypeLike | None = None,
    band_axis: int | None = None,
    memory: int | str | None = None,
    **options: Any,
) -> Any:
    """Remove the noise from a cube, and return the same kind of object.

    Missing samples and bad bands are left out of every statistic and come back as they were.

    Args:
        cube: A (rows, cols, bands) NumPy, masked or Dask array, a ``Cube``, or an xarray
            ``DataArray`` with a dimension named like ``band``. Dask input gives a lazy result.
        method: A name from ``hushcube methods``.
        survey: The diagnosis of other scenes from the same sensor, to treat all alike: what
            ``survey`` or ``shared_survey`` returned, or the path that it was saved to.
        sigma: The noise's standard deviation in the cube's units, in place of the estimate: one
            number, one for each band, or the path of a table of those. Higher removes more.
        strength: The share of the estimated noise that the filter removes, from 0 to 1. Repairs
            apply even at 0. By default just under 1, so that detectors can invert the covariance.
        stripes: ``"columns"``, ``"rows"`` or degrees anticlockwise from the columns, if you know
            that the cube has stripes there. They then go even where they could be the scene.
        repair: Whether to repair sensor faults first, or which: any of ``"stripes"``, ``"dead"``,
            ``"impulses"`` and ``"noise"`` (its level, growth, clipping and correlation).
            On for ``auto``, ``nonlocal`` and ``eigennet``; off for the published methods.
        dark: The dark frames of a line-scan camera, as a path or a cube with the scene's columns
            and bands, or their mean as (columns, bands). They are subtracted, in float32.
        white: Its white frames, likewise. The result is then reflectance, as are ``sigma`` and
            ``keep``. Elements that are saturated in them, or no brighter than the dark, are NaN.
        fill: Rebuild missing samples and bad bands from the pixel's other bands.
        keep: Target signatures, as (n, bands) or a CSV file or ENVI spectral library, whose
            matched-filter responses pass unchanged.
        dtype: The result's type. By default floats keep theirs, and an array of integers becomes
            float32. So does a ``Cube`` of integers whose noise is under one count.
        band_axis: Which axis of an array holds the bands, if not the last.
        memory: The most memory to use besides the input and the result, like ``"1GB"``.
        **options: The method's own options.

    Example:
        >>> import numpy as np, hushcube as hc
        >>> clean = np.linspace(0, 1, 40 * 40).reshape(40, 40, 1) * np.linspace(1, 2, 30)
        >>> noisy = clean + np.random.default_rng(0).normal(0, 0.1, clean.shape)
        >>> bool(np.std(hc.denoise(noisy) - clean) < 0.02)
        True
    """
    recipe = Recipe(
        method,
        options,
        survey,
        sigma,
        strength,
        repair,
        stripes,
        fill,
        keep,
        dtype,
        memory,
        dark,
        white,
    )
    return _restore(cube, band_axis, recipe, ()).denoised


@overload
def restore(cube: Kind, method: str = ..., **settings: Any) -> "Restoration[Kind]": ...
@overload
def restore(cube: ArrayLike, method: str = ..., **settings: Any) -> "Restoration[Array]": ...
def restore(
    cube: Any, method: str = "auto", *, band_axis: int | None = None, **settings: Any
) -> "Restoration[Any]":
    """Like ``denoise``, whose arguments it takes, but also say what was done to each sample.

    Example:
        >>> import numpy as np, hushcube as hc
        >>> noisy = np.random.default_rng(0).normal(1, 0.1, (40, 40, 30))
        >>> noisy[5, 7, 9] = 50
        >>> np.argwhere(hc.restore(noisy).flags & hc.Flag.REPLACED).tolist()
        [[5, 7, 9]]
    """
    return _restore(cube, band_axis, Recipe.of(method, **settings), ("flags",))


@dataclass(frozen=True, eq=False)
class Restoration(Generic[Held]):
    """The result of ``restore``. Its arrays are of the input's kind, and lazy if that is.

    Attributes:
        denoised: What ``denoise`` returns.
        survey: The diagnosis of the input.
        notes: What was found and done, in plain words.
    """

    denoised: Held
    survey: Survey
    notes: list[str]
    _run: Run = field(repr=False)
    _dress: Dress = field(repr=False)
    _flags: Array | None = field(repr=False)

    @cached_property
    def noisy(self) -> Held:
        """What was filtered: the input, calibrated if references were given."""
        cube = self._run.job.scene.cube
        held: Held = self._dress(
            cube if is_lazy(cube.data) else replace(cube, data=np.asarray(cube.data))
        )
        return held

    @cached_property
    def flags(self) -> Any:
        """For each sample, the bits of ``Flag`` as a uint8."""
        return self._layer("flags", self._flags)

    @cached_property
    def uncertainty(self) -> Any:
        """The standard deviation of each sample's error, in the cube's units; NaN where missing.

        It is computed when first asked for, from the input, which must not have changed by then.
        """
        return self._layer("uncertainty", None)

    def _layer(self, name: str, data: Any) -> Any:
        like = layer_like(self._run.like, name)
        if is_lazy(self._run.job.scene.cube.data):
            data = _lazy(self._run, name, like.data.dtype)
        elif data is None:
            data = np.asarray(Layer(self._run.job, name))
        dressed = self._dress(replace(like, data=data, mask=self._run.like.mask))
        return dressed.data if isinstance(dressed, Cube) else dressed


def _restore(
    cube: Any, band_axis: int | None, recipe: Recipe, layers: tuple[str, ...]
) -> Restoration[Any]:
    source, dress = unwrap(cube, band_axis)
    source, camera = calibrated(source, recipe.dark, recipe.white, band_axis)
    run = prepare(source, recipe, camera, bare=not isinstance(cube, Cube))
    arrays: dict[str, Any] = {}

    def gather(window: Window, piece: Piece) -> None:
        for name in ("values", *layers):
            part = getattr(piece, name)
            if part.shape == source.shape:
                arrays[name] = part
            else:
                arrays.setdefault(name, np.empty(source.shape, part.dtype))[window.slices] = part

    if is_lazy(source.data):
        arrays["values"] = _lazy(run, "values", run.job.dtype)
        run.conclude(None)
    else:
        run.stream(gather, layers)
    denoised = dress(replace(run.like, data=arrays["values"]))
    return Restoration(denoised, run.survey, run.notes, run, dress, arrays.get("flags"))


def _lazy(run: Run, name: str, dtype: np.dtype[Any]) -> Any:
    job = run.job.without_data()
    mix = job.mix if name == "values" else lambda earlier, later, weight: earlier
    return lazy_tiles(job.layout, partial(job.layer, name), mix, run.job.scene.cube.data, dtype)
