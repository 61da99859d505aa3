"""Any image that GDAL opens, on this machine or at a web address."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hushcube.cube import Array, Cube, Georeference, Raster
from hushcube.errors import InputError
from hushcube.formats import georeferencing
from hushcube.formats.checks import read_text
from hushcube.formats.contract import Request
from hushcube.formats.drivers import envi, envi_header
from hushcube.formats.georeferencing import gdal_settings
from hushcube.formats.paths import beside
from hushcube.formats.rasters import BIP, BSQ, Box, Flagged, LazyRaster, extent
from hushcube.formats.unpacking import BlockRaster
from hushcube.tiling.threads import thread_count

HISTORY = "hushcube_history"
BAND_TAGS = {"wavelength": "wavelengths", "fwhm": "fwhm", "bbl": "good_bands"}
# GDAL's own place for a band's centre and width, in micrometres.
IMAGERY = ("CENTRAL_WAVELENGTH_UM", "FWHM_UM")
RPC_SCALARS = [
    f"{axis}_{kind}"
    for kind in ("off", "scale")
    for axis in ("line", "samp", "lat", "long", "height")
]
RPC_LISTS = [f"{axis}_{part}_coeff" for axis in ("line", "samp") for part in ("num", "den")]
_DERIVED_DOMAINS = re.compile(
    r"IMAGE_STRUCTURE|(DERIVED_)?SUBDATASETS|RPC|ENVI|(xml|json):.*|.*_sources"
)
# What is fetched is always kept, and a window fetches little beyond itself.
_DOWNLOADING = {"keep_above": 0, "unit_bytes": 1_000_000}
# GDAL takes the first axis of an array in such a file for the bands, whatever it holds.
_GUESSING_DRIVERS = ("HDF5", "HDF5Image", "netCDF", "Zarr")


@dataclass(frozen=True)
class _Place:
    """What GDAL is given to open."""

    name: str
    driver: str | None
    is_remote: bool

    @contextmanager
    def open(self, **options: Any) -> Iterator[Any]:
        import rasterio

        # Each file that GDAL looks for beside a remote one would cost a request.
        alone = {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR"} if self.is_remote else {}
        with (
            gdal_settings(**alone, **options),
            rasterio.open(self.name, driver=self.driver) as image,
        ):
            yield image


class GdalRaster(BlockRaster):
    def __init__(self, path: Path, place: _Place, image: Any) -> None:
        self.place = place
        self.by_pixel = image.profile.get("interleave") == "pixel"
        block = (*image.block_shapes[0], image.count if self.by_pixel else 1)
        # Plain strips can be read in any window, so there is nothing to unpack.
        is_plain = image.driver == "GTiff" and not image.compression and not image.profile["tiled"]
        self.direct = is_plain and not place.is_remote
        super().__init__(
            path,
            (image.height, image.width, image.count),
            image.dtypes[0],
            BIP if self.by_pixel else BSQ,
            None if self.direct else block,
            **(_DOWNLOADING if place.is_remote else {}),
        )

    def decode(self, box: Box) -> Array:
        rows, cols, bands = extent(box)
        if self.by_pixel:
            planes = np.empty((rows, cols, bands), self.dtype).transpose(BSQ)
        else:
            planes = np.empty((bands, rows, cols), self.dtype)
        with self.place.open(**({"GTIFF_DIRECT_IO": "YES"} if self.direct else threads())) as image:
            indexes = list(range(box[2].start + 1, box[2].stop + 1))
            image.read(indexes, planes, window_of(box[0], box[1]))
        return planes.transpose(1, 2, 0)


class GdalMask(BlockRaster):
    def __init__(self, path: Path, place: _Place, image: Any) -> None:
        super().__init__(path, (image.height, image.width, 1), bool, BIP, None)
        self.place = place

    def decode(self, box: Box) -> Array:
        with self.place.open() as image:
            return np.atleast_3d(image.read_masks(1, window=window_of(box[0], box[1])) == 0)


def threads() -> dict[str, int]:
    # With two or more, GDAL also decodes all bands of a block at once, past its per-band cache.
    return {"GDAL_NUM_THREADS": max(thread_count(), 2)}


def window_of(rows: slice, cols: slice) -> tuple[tuple[int, int], ...]:
    return (rows.start, rows.stop), (cols.start, cols.stop)


def read(request: Request) -> Cube:
    from rasterio.errors import RasterioIOError

    path = request.path
    if not request.address and (label := label_of(path)):
        _check_pointer(label)
        request = replace(request, path=label)
    try:
        return read_image(request)
    except RasterioIOError as error:
        if request.address:
            cause = " ".join(str(error).replace(f"/vsicurl/{request.address}", path.name).split())
            raise InputError(
                f"cannot open {path.name} at its address ({cause[:200]}): "
                "check the address, or download the file"
            ) from error
        if "not recognized" not in str(error):
            raise
    if (header := envi.header_of(path)) and envi_header.is_esri(header):
        raise InputError(f"{header.name} is an ESRI header that GDAL cannot read: correct it")
    if path.suffix.lower() in ("", *envi.DATA_SUFFIXES):
        raise InputError(f"{path.name} has no ENVI header: put {path.stem}.hdr beside it")
    raise InputError(
        f"{path.name} is not a kind of file that holds a cube: give an ENVI, TIFF, .mat, .npy, "
        "HDF5, NetCDF or Zarr file, an image that GDAL opens, or a folder of one image per band"
    )


def label_of(path: Path) -> Path | None:
    """The PDS label that is this file, or describes it."""
    is_described = path.suffix.lower() in (".lbl", ".qub", *envi.DATA_SUFFIXES)
    return next(iter(beside(path, path.stem, [".lbl"])), None) if is_described else None


def _check_pointer(label: Path) -> None:
    # GDAL would take the label's own text for the samples.
    if re.search(r"^\s*\^(IMAGE|(SPECTRAL_)?QUBE)\s*=\s*[A-Za-z_]", read_text(label), re.MULTILINE):
        raise InputError(f'{label.name} names its image without quotes: put " around the name')


def read_image(request: Request, driver: str | None = None, header: Path | None = None) -> Cube:
    """``header`` is an ENVI header that describes the image."""
    path, address = request.path, request.address
    place = _Place(f"/vsicurl/{address}" if address else str(path), driver, bool(address))
    with place.open() as image:
        _check_is_one_image(request, image)
        place = replace(place, driver=image.driver)
        data = GdalRaster(path, place, image)
        mask = _mask_of(data, image)
        metadata = _metadata(image, path, header)
        details = {"gdal": _form_of(image, metadata["attributes"].pop("AREA_OR_POINT", None))}
        # The query may hold a key.
        files = [address.partition("?")[0]] if address else [path, *image.files[1:]]
    interleave = metadata["attributes"].pop("hushcube_interleave", None)
    interleave = "bip" if data.by_pixel else "bil" if interleave == "bil" else "bsq"
    source = request.source(
        map(Path, [*files, *filter(None, [header])]), mask=mask, details=details
    )
    return Cube(data, mask=mask, interleave=interleave, source=source, **metadata)


def _check_is_one_image(request: Request, image: Any) -> None:
    name = request.path.name
    pages = image.driver == "GTiff" and image.count == 1 and image.subdatasets
    if request.address and (image.driver in _GUESSING_DRIVERS or pages):
        raise InputError(f"{name} cannot be read at an address, as a GeoTIFF can: download it")
    if not image.count:
        raise InputError(f"{name} holds several images: take one out with gdal_translate")
    if len(set(image.dtypes)) > 1:
        raise InputError(f"the bands of {name} differ in type: give them one with gdal_translate")


def _mask_of(data: GdalRaster, image: Any) -> Raster | None:
    from rasterio.enums import MaskFlags

    if MaskFlags.per_dataset in image.mask_flag_enums[0]:
        return GdalMask(data.path, data.place, image)
    return fill_mask(data, image.nodatavals)


def common_nodata(fills: Sequence[float | None]) -> float | None:
    return None if _differ(fills) else fills[0]


def fill_mask(data: LazyRaster, fills: Sequence[float | None]) -> Raster | None:
    """For bands that differ in their nodata value."""
    if not _differ(fills):
        return None
    values = np.array(fills, data.dtype if data.dtype.kind == "f" else float)
    return Flagged(data.path, [(data, partial(np.equal, values))])


def _differ(fills: Sequence[float | None]) -> bool:
    # As text, since NaN does not equal itself.
    return len(set(map(str, fills))) > 1


def _form_of(image: Any, area_or_point: str | None) -> dict[str, Any]:
    """What a GeoTIFF needs to come back as it was."""

    def domains(band: int) -> dict[str, dict[str, str]]:
        names = [
            name for name in image.tag_namespaces(band) if not _DERIVED_DOMAINS.fullmatch(name)
        ]
        return {name: image.tags(band, name) for name in names if name}

    return {
        "profile": {key: value for key, value in image.profile.items() if key != "crs"},
        "structure": image.tags(ns="IMAGE_STRUCTURE"),
        "colours": [colour.name for colour in image.colorinterp],
        "overviews": image.overviews(1) if image.driver == "GTiff" else [],
        "area_or_point": area_or_point,
        # Those of the image, then those of each band.
        "domains": [domains(band) for band in (0, *image.indexes)],
        "spelling": {key.lower(): key for key in image.tags(1)},
    }


def _metadata(image: Any, path: Path, header: Path | None) -> dict[str, Any]:
    tags = image.tags()
    fields = envi.with_plain_keys(
        {key.replace("_", " "): value for key, value in image.tags(ns="ENVI").items()}
    )
    fields = (envi.read_fields(header) if header else {}) | fields
    found = envi.metadata_of(fields, image.count, (header or path).name)
    found["history"] = tuple(tags.pop(HISTORY, "").splitlines()) or found["history"]
    found["attributes"] |= tags
    if (nodata := common_nodata(image.nodatavals)) is not None:
        found["nodata"] = nodata
    found["georeference"] = _georeference(image, found["georeference"])
    per_band = [image.tags(band) for band in image.indexes]
    columns = {
        key: tuple(band.get(key, "") for band in per_band)
        for key in dict.fromkeys(key for band in per_band for key in band)
        # These describe samples that are about to change.
        if not key.startswith("STATISTICS_")
    }
    for key in list(columns):
        if key.lower() in BAND_TAGS and (values := _floats(columns[key])) is not None:
            found[BAND_TAGS[key.lower()]] = values
            del columns[key]
        elif key.lower() == "wavelength_units":
            found["wavelength_units"] = columns.pop(key)[0]
    units = found["attributes"].pop("wavelength_units", None)
    found["wavelength_units"] = found["wavelength_units"] or units
    if any(image.units):
        columns["unit"] = tuple(unit or "" for unit in image.units)
    if any(image.descriptions):
        found["band_names"] = tuple(name or "" for name in image.descriptions)
    if found["wavelengths"] is None:
        found |= envi.wavelengths_in(found.get("band_names"))
    found |= _from_imagery(image, found)
    if set(image.scales) != {1} or set(image.offsets) != {0}:
        found["gains"], found["offsets"] = image.scales, image.offsets
    colours = np.array([colour.name != "alpha" for colour in image.colorinterp])
    if found["good_bands"] is None and not colours.all():
        found["good_bands"] = colours
    return found | {"band_attributes": found["band_attributes"] | columns}


def _floats(texts: Iterable[Any]) -> Array | None:
    try:
        return np.array([float(text) for text in texts])
    except (TypeError, ValueError):
        return None


def _from_imagery(image: Any, found: Mapping[str, Any]) -> dict[str, Any]:
    """What the other tags lack. GDAL may have rounded these to whole nanometres."""
    tags = [image.tags(band, "IMAGERY") for band in image.indexes]
    centres, widths = (_floats(band.get(key) for band in tags) for key in IMAGERY)
    if centres is None or not centres.all():
        return {}
    if found["wavelengths"] is None:
        return {"wavelengths": centres, "fwhm": widths, "wavelength_units": "Micrometers"}
    if found["fwhm"] is None and widths is not None:
        return {"fwhm": widths * found["wavelengths"] / centres}
    return {}


def _georeference(image: Any, in_words: Georeference | None) -> Georeference | None:
    points, points_crs = image.gcps
    crs = image.crs or points_crs
    rpc = image.rpcs.to_dict() if image.rpcs else {}
    place = Georeference(
        transform=None if image.transform.is_identity else tuple(image.transform)[:6],
        crs=crs.to_wkt() if crs else None,
        control_points=tuple((p.col, p.row, p.x, p.y, p.z or 0.0) for p in points),
        rpc=tuple(np.hstack([rpc[key] for key in RPC_SCALARS + RPC_LISTS]).tolist() if rpc else ()),
    )
    if place == Georeference():
        return in_words
    # Another program may have reprojected the image and left the old words in its tags.
    stated = in_words and georeferencing.crs_of(in_words)
    if in_words and (crs == crs.from_user_input(stated) if crs and stated else not crs):
        place = replace(place, envi=in_words.envi)
    return place
