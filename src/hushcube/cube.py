"""A cube: its samples as stored, and what the file said about them."""

import base64
import html
import io
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from hushcube.errors import InputError, OptionError

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Flags = NDArray[np.bool_]

_NANOMETRES_PER_UNIT = {
    "a": 0.1,
    "å": 0.1,
    "angstrom": 0.1,
    "nm": 1.0,
    "nanometer": 1.0,
    "um": 1e3,
    "μm": 1e3,
    "micron": 1e3,
    "micrometer": 1e3,
    "mm": 1e6,
    "millimeter": 1e6,
    "cm": 1e7,
    "centimeter": 1e7,
    "m": 1e9,
    "meter": 1e9,
}
# The wavelength in nanometres is this number divided by the value.
_NANOMETRES_TIMES_UNIT = {
    "wavenumber": 1e7,
    "cm-1": 1e7,
    "1/cm": 1e7,
    "ghz": 299_792_458.0,
    "mhz": 299_792_458e3,
}
_THUMBNAIL_SIDE = 192


def as_unicode(text: str) -> str:
    """Header text with the bytes that were not UTF-8, and are carried as they came, as Latin-1."""
    return text.translate({0xDC00 + byte: byte for byte in range(128, 256)})


def _plain_unit(units: str | None) -> str:
    return as_unicode(units or "").strip().casefold().replace("metre", "meter").removesuffix("s")


def is_spectral_unit(units: str | None) -> bool:
    return _plain_unit(units) in _NANOMETRES_PER_UNIT | _NANOMETRES_TIMES_UNIT


def to_nanometres(values: Floats, units: str | None) -> Floats | None:
    """Convert band positions. None if they are not wavelengths, such as band numbers."""
    unit = _plain_unit(units)
    if unit in _NANOMETRES_PER_UNIT:
        return values * _NANOMETRES_PER_UNIT[unit]
    if unit in _NANOMETRES_TIMES_UNIT:
        with np.errstate(divide="ignore"):
            return _NANOMETRES_TIMES_UNIT[unit] / values
    counts = values[0] <= 1 and np.array_equal(values - values[0], np.arange(len(values)))
    # Electronvolts are as often an energy loss as a photon's.
    if unit in ("index", "ev", "kev") or counts:
        return None
    # No imaging spectrometer works below 50 nm or above 50 µm.
    return values * 1e3 if np.max(values) < 50 else values


def checked_band_axis(axis: int | None) -> int | None:
    """As 0, 1 or 2. It may count from the end."""
    if axis is not None and (not isinstance(axis, int | np.integer) or not -3 <= axis < 3):
        raise OptionError(f"the band axis is {axis!r}: give 0, 1 or 2")
    return None if axis is None else int(axis) % 3


class Raster(Protocol):
    """An array, or a picklable handle that reads ``[rows, cols]`` slices on demand."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, key: Any, /) -> Any: ...

    def __array__(self) -> Array: ...


@dataclass(frozen=True)
class Georeference:
    """Where the pixels lie. Pixel coordinates count from the outer corner of the first pixel."""

    # (a, b, c, d, e, f) with x = a col + b row + c and y = d col + e row + f.
    transform: tuple[float, ...] | None = None
    # Well-known text. None for an ENVI header that names its projection only in `map info`.
    crs: str | None = None
    # Ground control points as (col, row, x, y, z).
    control_points: tuple[tuple[float, ...], ...] = ()
    # Rational polynomials: five offsets, five scales, then 4 x 20 coefficients.
    rpc: tuple[float, ...] = ()
    # The ENVI header's own words for the projection, so that they come back unchanged.
    envi: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Source:
    """The file that a cube came from, so that it can go back in the same form."""

    path: Path
    format: str
    # Everything that was read. No output may replace one of these.
    files: tuple[Path, ...]
    variable: str | None = None
    cropped: bool = False
    # The row and column of the file at which a window begins.
    corner: tuple[int, int] = (0, 0)
    # The file's own mask, without the one that the caller added.
    mask: Raster | None = None
    # Known only to the format's reader and writer.
    details: Mapping[str, Any] = field(default_factory=dict)
    # Where the caller said that the bands are.
    band_axis: int | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Cube:
    """Samples in (rows, cols, bands) order, unscaled, with their metadata."""

    data: Raster
    wavelengths: Floats | None = None
    wavelength_units: str | None = None
    fwhm: Floats | None = None
    good_bands: Flags | None = None
    nodata: float | None = None
    # True where missing: (rows, cols, 1) for whole pixels, or the shape of the data.
    mask: Raster | None = None
    # One line for each thing done to the samples, oldest first.
    history: tuple[str, ...] = ()
    band_names: tuple[str, ...] | None = None
    # Physical value = stored x gain + offset. Carried along, never applied.
    gains: Floats | None = None
    offsets: Floats | None = None
    georeference: Georeference | None = None
    # "bsq", "bil" or "bip": how the file orders its samples.
    interleave: str | None = None
    # Every other header key or tag, as text; and the tags that have a value per band.
    attributes: Mapping[str, str] = field(default_factory=dict)
    band_attributes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    source: Source | None = None

    def __post_init__(self) -> None:
        shape = tuple(self.data.shape)
        if len(shape) != 3 or 0 in shape:
            raise InputError(f"a cube needs (rows, cols, bands), but the shape is {shape}")
        if self.data.dtype.kind not in "buif":
            raise InputError(f"a cube needs real numbers, but the type is {self.data.dtype}")
        for name in ("wavelengths", "fwhm", "good_bands", "gains", "offsets", "band_names"):
            if (given := getattr(self, name)) is None:
                continue
            if np.shape(given) != shape[2:]:
                raise InputError(
                    f"{name} has {np.size(given)} values for {shape[2]} bands: give one per band"
                )
            kind = bool if name == "good_bands" else float
            tidy = tuple(given) if name == "band_names" else np.asarray(given, kind)
            object.__setattr__(self, name, tidy)
        if any(len(values) != shape[2] for values in self.band_attributes.values()):
            raise InputError(f"band_attributes needs one value for each of {shape[2]} bands")
        if self.interleave not in (None, "bsq", "bil", "bip"):
            raise InputError(f"the interleave {self.interleave!r} is unknown: use bsq, bil or bip")
        if self.mask is not None and tuple(self.mask.shape) not in (shape, (*shape[:2], 1)):
            raise InputError(
                f"the mask has shape {tuple(self.mask.shape)}: "
                f"give it the shape {shape} or {(*shape[:2], 1)}"
            )

    @property
    def shape(self) -> tuple[int, int, int]:
        rows, cols, bands = self.data.shape
        return rows, cols, bands

    @property
    def nanometres(self) -> Floats | None:
        """The wavelengths in nanometres, whatever unit the file uses."""
        if self.wavelengths is None:
            return None
        return to_nanometres(self.wavelengths, self.wavelength_units)

    @property
    def fwhm_nanometres(self) -> Floats | None:
        """The widths of the bands in nanometres."""
        if self.fwhm is None or self.wavelengths is None or (centres := self.nanometres) is None:
            return None
        known = self.wavelengths > 0
        ratio = np.divide(centres, self.wavelengths, np.zeros(len(centres)), where=known)
        return np.asarray(self.fwhm * ratio)

    def to_xarray(self) -> Any:
        """A lazy ``DataArray`` of (y, x, band) with the stored values, the map and all metadata.

        Masked samples hold its ``_FillValue``. ``hushcube.write`` takes it back.
        """
        from hushcube.formats.labelled import to_xarray

        return to_xarray(self)

    def __repr__(self) -> str:
        return f"<Cube {'; '.join(f'{name}: {text}' for name, text in self.summary().items())}>"

    def _repr_html_(self) -> str:
        rows = "".join(
            f'<tr><th>{name}</th><td style="text-align:left">{html.escape(text)}</td></tr>'
            for name, text in self.summary().items()
        )
        return (
            '<div style="display:flex;flex-wrap:wrap;gap:1em;align-items:center">'
            f'<img alt="Thumbnail" src="data:image/png;base64,{_as_png(self._thumbnail())}" '
            f'style="width:{_THUMBNAIL_SIDE}px;height:{_THUMBNAIL_SIDE}px;object-fit:contain;'
            f'image-rendering:pixelated"><table>{rows}</table></div>'
        )

    def summary(self) -> dict[str, str]:
        rows, cols, bands = self.shape
        lines = {"size": f"{rows} rows x {cols} columns x {bands} bands, {self.data.dtype}"}
        if self.source:
            lines["file"] = self.source.path.name
            lines |= {"array": self.source.variable} if self.source.variable else {}
        if self.wavelengths is not None:
            span = f"{self.wavelengths.min():g} to {self.wavelengths.max():g}"
            lines["wavelengths"] = f"{span} {self.wavelength_units or ''}".strip()
        if self.good_bands is not None and not self.good_bands.all():
            lines["bad bands"] = str(np.count_nonzero(~self.good_bands))
        if self.nodata is not None:
            lines["nodata"] = f"{self.nodata:g}"
        if self.georeference:
            lines["georeferenced"] = "yes"
        if self.history:
            lines["history"] = "; ".join(self.history)
        return {name: as_unicode(text) for name, text in lines.items()}

    def colour_bands(self, usable: Array) -> tuple[list[int], bool]:
        """Which of these bands to show as red, green and blue, and whether that is true colour."""
        if (nanometres := self.nanometres) is not None:
            distance = np.abs(nanometres[usable, None] - [640, 550, 460])
            if distance.min(0).max() < 40:
                return usable[distance.argmin(0)].tolist(), True
        return [int(usable[int(share * len(usable))]) for share in (0.8, 0.45, 0.15)], False

    def _thumbnail(self) -> Array:
        """RGBA: true colour where the bands cover it, and clear where the pixel is missing."""
        step = -(-max(self.shape[:2]) // _THUMBNAIL_SIDE)
        stored = self.data[::step, ::step]
        samples = np.asarray(stored)
        valid = np.isfinite(samples) & ~np.ma.getmask(stored)
        if self.nodata is not None:
            with np.errstate(over="ignore"):
                valid &= samples != self.nodata
        if self.mask is not None:
            valid &= ~np.asarray(self.mask[::step, ::step], bool)
        usable = valid.any((0, 1)) & (True if self.good_bands is None else self.good_bands)
        chosen, _ = self.colour_bands(np.flatnonzero(usable) if usable.any() else np.arange(1))
        shown = valid[..., chosen].all(2)
        picture = np.zeros((*shown.shape, 4), np.uint8)
        if shown.any():
            colours = samples[shown][:, chosen].astype(float)
            low, high = np.percentile(colours, [2, 98], axis=0)
            level = np.clip((colours - low) / np.where(high > low, high - low, 1), 0, 1)
            picture[shown] = np.column_stack([255 * level, np.full(len(level), 255)])
        return picture


def _as_png(picture: Array) -> str:
    from PIL import Image

    encoded = io.BytesIO()
    Image.fromarray(picture).save(encoded, "png")
    return base64.b64encode(encoded.getvalue()).decode()
