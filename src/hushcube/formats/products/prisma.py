"""PRISMA: the two detectors of an HE5 product as one cube, short wavelengths first."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hushcube.cube import Array, Cube, Georeference
from hushcube.errors import InputError
from hushcube.formats import cf, georeferencing
from hushcube.formats.contract import Request
from hushcube.formats.drivers import hdf5
from hushcube.formats.rasters import BIL, Flagged, Joined
from hushcube.formats.variables import Axes, VariableRaster, text_of

_SWATHS = [f"HDFEOS/SWATHS/PRS_{level}_HCO/Data Fields" for level in ("L1", "L2B", "L2C", "L2D")]
_DETECTORS = ("Vnir", "Swir")
_PIXEL_METRES = 30.0
# The codes of samples that hold no measurement: at level 1 a defective element or not a number, at
# level 2 invalid since level 1. The others mark a value that is clipped, or less certain.
_MISSING_CODES = {"SAT": (1, 4), "L2": (1,)}


def recognises(path: Path) -> bool:
    return hdf5.holds(path, *(f"{swath}/VNIR_Cube" for swath in _SWATHS))


def read(request: Request) -> Cube:
    path = request.path
    found, root = hdf5.contents(path)
    named = {one.name: one for one in found}
    swath = next(swath for swath in _SWATHS if f"{swath}/VNIR_Cube" in named)
    for key in (f"List_Cw_{detector}" for detector in _DETECTORS):
        if key not in root:
            raise InputError(f"{path.name} lacks the wavelengths in '{key}': download it again")

    def of_both(what: str) -> list[VariableRaster]:
        names = (f"{swath}/{detector.upper()}_{what}" for detector in _DETECTORS)
        return [VariableRaster(path, named[name], Axes(BIL)) for name in names if name in named]

    parts = of_both("Cube")
    for part in parts:
        hdf5.check_storage(part.variable)
    bands = [
        _used_bands(path, root[f"List_Cw_{d}"], p.shape[2])
        for d, p in zip(_DETECTORS, parts, strict=True)
    ]
    data = Joined(path, parts, bands)

    def per_band(pattern: str) -> Array | None:
        keys = [pattern.format(detector) for detector in _DETECTORS]
        if not all(key in root for key in keys):
            return None
        values = [np.ravel(root[key]).astype(float) for key in keys]
        return np.concatenate([v[used % len(v)] for v, used in zip(values, bands, strict=True)])

    gains, offsets = None, None
    if (low := per_band("L2Scale{}Min")) is not None and (
        high := per_band("L2Scale{}Max")
    ) is not None:
        gains, offsets = (high - low) / 65535, low
    elif (factor := per_band("ScaleFactor_{}")) is not None:
        offset = per_band("Offset_{}")
        gains, offsets = 1 / factor, None if offset is None else -offset
    tests: list[Any] = [(data, _is_outside)] if "_L2D_" in swath else []
    for kind, missing in _MISSING_CODES.items():
        if len(codes := of_both(f"PIXEL_{kind}_ERR_MATRIX")) == len(parts):
            tests.append((Joined(path, codes, bands), partial(np.isin, test_elements=missing)))
    mask = Flagged(path, tests) if tests else None
    details = {"parts": list(zip(parts, bands, strict=True)), "other arrays": True}
    return Cube(
        data,
        wavelengths=per_band("List_Cw_{}"),
        wavelength_units="Nanometers",
        fwhm=per_band("List_Fwhm_{}"),
        good_bands=per_band("List_Cw_{}_Flags"),
        mask=mask,
        history=tuple(text_of(root.pop(cf.HISTORY, "")).splitlines()),
        gains=gains,
        offsets=offsets,
        georeference=_georeference(root) if "_L2D_" in swath else None,
        interleave="bil",
        attributes={k: text_of(v) for k, v in root.items() if np.size(v) == 1},
        source=request.source(mask=mask, details=details),
    )


def _used_bands(path: Path, centres: Array, count: int) -> Array:
    if len(centres) != count:
        raise InputError(
            f"{path.name} lists {len(centres)} wavelengths for {count} bands: download it again"
        )
    ascending = np.argsort(centres, kind="stable")
    return np.asarray(ascending[centres[ascending] > 0])


def _is_outside(block: Array) -> Array:
    return np.asarray(~block.any(2, keepdims=True))


def _georeference(root: dict[str, Any]) -> Georeference | None:
    keys = ("Epsg_Code", "Product_ULcorner_easting", "Product_ULcorner_northing")
    if not all(key in root for key in keys):
        return None
    code, east, north = (float(np.ravel(root[key])[0]) for key in keys)
    size = _PIXEL_METRES
    transform = (size, 0.0, east - size / 2, 0.0, -size, north + size / 2)
    return Georeference(transform, georeferencing.with_code(f"EPSG:{code:.0f}"))
