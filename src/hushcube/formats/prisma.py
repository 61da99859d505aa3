"""PRISMA: the two detectors of an HE5 product as one cube, short wavelengths first."""

from pathlib import Path
from typing import Any

import numpy as np

from hushcube.cube import Array, Cube, Georeference, Source
from hushcube.errors import InputError
from hushcube.formats import hdf5, variables
from hushcube.formats.casting import to_stored
from hushcube.formats.rasters import BIL, Flagged, Joined, non_zero
from hushcube.formats.unpacking import block_boxes

_DETECTORS = ("Vnir", "Swir")
_PIXEL_METRES = 30.0


def swath_of(file: Any) -> str | None:
    """The group that holds the co-registered cubes, if this is a PRISMA product."""
    groups = (f"HDFEOS/SWATHS/PRS_{level}_HCO/Data Fields" for level in ("L1", "L2B", "L2C", "L2D"))
    return next((group for group in groups if f"{group}/VNIR_Cube" in file), None)


def read(path: Path, file: Any, swath: str) -> Cube:
    root = hdf5.attributes_of(file)
    for key in (f"List_Cw_{detector}" for detector in _DETECTORS):
        if key not in root:
            raise InputError(f"{path.name} lacks the wavelengths in '{key}': download it again")
    names = [f"{swath}/{detector.upper()}_Cube" for detector in _DETECTORS]
    parts = [hdf5.DatasetRaster(path, file[name], BIL) for name in names]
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
    for kind in ("SAT", "L2"):
        faults = [f"{swath}/{detector.upper()}_PIXEL_{kind}_ERR_MATRIX" for detector in _DETECTORS]
        if all(name in file for name in faults):
            codes = [hdf5.DatasetRaster(path, file[name], BIL) for name in faults]
            tests.append((Joined(path, codes, bands), non_zero))
    mask = Flagged(path, tests) if tests else None
    cube = Cube(
        data,
        wavelengths=per_band("List_Cw_{}"),
        wavelength_units="Nanometers",
        fwhm=per_band("List_Fwhm_{}"),
        good_bands=per_band("List_Cw_{}_Flags"),
        mask=mask,
        history=tuple(variables.text_of(root.pop(variables.HISTORY, "")).splitlines()),
        gains=gains,
        offsets=offsets,
        georeference=_georeference(root) if "_L2D_" in swath else None,
        interleave="bil",
        attributes={k: variables.text_of(v) for k, v in root.items() if np.size(v) == 1},
        source=Source(
            path,
            "PRISMA",
            (path,),
            mask=mask,
            details={"cubes": dict(zip(names, bands, strict=True))},
        ),
    )
    return variables.with_fingerprint(cube)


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
    from rasterio.crs import CRS

    keys = ("Epsg_Code", "Product_ULcorner_easting", "Product_ULcorner_northing")
    if not all(key in root for key in keys):
        return None
    code, east, north = (float(np.ravel(root[key])[0]) for key in keys)
    size = _PIXEL_METRES
    transform = (size, 0.0, east - size / 2, 0.0, -size, north + size / 2)
    return Georeference(transform, CRS.from_epsg(int(code)).to_wkt())


def save(path: Path, cube: Cube) -> None:
    """A copy of the product with new samples. Its empty bands stay as they are."""
    import h5py

    assert cube.source
    with hdf5.copy_of_input(path, cube) as file, h5py.File(cube.source.path, "r") as original:
        first = 0
        for name, used in cube.source.details["cubes"].items():
            dataset = hdf5.retyped(file[name], cube)
            height = dataset.chunks[0] if dataset.chunks else 1
            for rows, _, _ in block_boxes(cube.shape, dataset.dtype, (height, *cube.shape[1:])):
                block = to_stored(original[name][rows], dataset.dtype, None)
                block[:, used] = cube.data[rows, :, first : first + len(used)].transpose(BIL)
                dataset[rows] = block
            first += len(used)
